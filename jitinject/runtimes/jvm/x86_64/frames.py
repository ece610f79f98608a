"""The rules for HotSpot's compiled methods and stubs, where their frames are not regular."""

import re

from jitinject.machines import rules
from jitinject.machines.paths import Does, Paths
from jitinject.machines.rules import WORD, Rule, Stop, Value
from jitinject.machines.x86_64 import tracing
from jitinject.machines.x86_64.registers import R11, R13, RBP, RDX, RSP
from jitinject.machines.x86_64.tracing import Trace
from jitinject.runtimes.jvm.frame_layout import (
    ADAPTER,
    PASSES_EXCEPTION,
    TRACED_IN_STUB,
    FrameLayout,
    fixed_frame,
    reaches_exit,
)

TRACED_IN_PROLOGUE = 2
PUSH_FRAME = b"\x55\x48\x8b\xec"
"""push rbp; mov rbp, rsp"""
POP_RBP = b"\x5d"
RETURN = b"\xc3"
LOAD_METHOD = b"\x48\xbb"
LOAD_METHOD_SIZE = 10
"""mov rbx, METHOD: how the stub begins through which compiled code calls the interpreter."""

STRING_SEARCH_SIZE = 400
_COMPARES_STRINGS = re.compile(rb"\x0f\x3a\x61|\xc4[\x43\x63\xc3\xe3]\x79\x61")
"""pcmpestri, around which `indexOf` moves the stack pointer by up to four words."""


def method_rule(
    layout: FrameLayout, code: bytes, offset: int, stop: Stop, thorough: bool = False
) -> Rule:
    if 0 <= layout.stubs_at <= offset:
        starts = (offset, offset - LOAD_METHOD_SIZE)
        if any(code.startswith(LOAD_METHOD, start) for start in starts):
            # The stub has the name of the method that called it, so the two make one frame.
            return fixed_frame(WORD + layout.frame_size, RSP)._replace(caller=Stop.CALLED_METHOD)
    nearby = code[max(offset - STRING_SEARCH_SIZE, 0) : offset + STRING_SEARCH_SIZE]
    if (thorough or _COMPARES_STRINGS.search(nearby)) and (rule := _by_any_path(code, offset)):
        return rule._replace(caller=Stop.CALLED_METHOD, is_guess=True)
    trace = Trace(offset)
    if not reaches_exit(trace, code, layout.complete_at, _is_freed_before, _returns_at):
        trace.registers[RSP] = trace.plus(RSP, layout.frame_size - 2 * WORD)
        trace.pop(RBP)
    return (trace.returning() or rules.UNKNOWN)._replace(caller=Stop.CALLED_METHOD, is_guess=True)


def _by_any_path(code: bytes, offset: int) -> Rule | None:
    """Some intrinsics keep words on the stack around a loop. A path to the exit takes them off."""
    for trace, last in Paths(code, Trace(offset), TRACED_IN_STUB):
        leaves = last.does is Does.JUMP and code.endswith(POP_RBP, 0, trace.at)
        if (last.does is Does.RETURN or leaves) and (rule := trace.returning()):
            return rule
    return None


def _returns_at(code: bytes, at: int) -> bool:
    return code.startswith(RETURN, at)


def _is_freed_before(code: bytes, at: int) -> bool:
    return code.endswith(POP_RBP, 0, at)


def stub_rule(layout: FrameLayout, name: bytes, code: bytes, offset: int, stop: Stop) -> Rule:
    """The rule for code that the JVM has generated for its own use."""
    if ADAPTER.match(name):
        if stop != Stop.INTERRUPTED:  # It has called the JVM, and keeps its own `rsp` in `r13`.
            return Rule(Value(R13, WORD), rules.word_at(R13), caller=Stop.CALLED_METHOD)
        return _adapter_rule(code, offset) or rules.UNKNOWN
    rule = tracing.rule_by_return(code, offset, TRACED_IN_STUB)
    if not rule and layout.frame_size > 0 and stop != Stop.INTERRUPTED:
        rule = fixed_frame(layout.frame_size, RSP)
    if not rule and code.startswith(PUSH_FRAME):
        rule = tracing.rule_by_frame_pointer(code, offset, TRACED_IN_PROLOGUE)
    if not rule and PASSES_EXCEPTION.search(name):
        rule = _exception_rule(code, offset)
    elif not rule:
        rule = tracing.rule_by_any_exit(code, offset, TRACED_IN_STUB)
    return (rule or rules.UNKNOWN)._replace(is_guess=True)


def _exception_rule(code: bytes, offset: int) -> Rule | None:
    """Such a stub jumps to the caller's handler, with the return address in `rdx`."""
    for trace, last in Paths(code, Trace(offset), TRACED_IN_STUB):
        if last.does is Does.JUMP_INDIRECTLY:
            return trace.rule(trace.registers[RSP], trace.registers[RDX])
    return None


def _adapter_rule(code: bytes, offset: int) -> Rule | None:
    """An adapter moves the arguments, and gives the interpreter the caller's `rsp` in `r13`."""
    for trace, last in Paths(code, Trace(offset), TRACED_IN_STUB):
        # The jump through r11 enters compiled code, whose caller is found by `rbp` alone.
        stack_pointer = Value(RSP) if last.source == R11 else trace.registers[R13]
        if last.does is Does.JUMP_INDIRECTLY and (rule := trace.returning(stack_pointer)):
            return rule._replace(caller=Stop.CALLED_METHOD)
    return None
