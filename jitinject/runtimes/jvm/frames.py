"""The rules for HotSpot's compiled methods and stubs, from what our agent says of their frames.

    a compiled method's frame     rsp -> | locals ... | saved rbp | return address |

The size of that frame is fixed, except in the prologue, in the epilogue, and around calls into the
JVM. There the instructions are traced to the next point at which the frame is regular.
"""

import re
from typing import NamedTuple

from jitinject.machines import rules
from jitinject.machines.rules import WORD, Contribution, Ending, Rule, Stop, Value
from jitinject.machines.x86_64 import tracing
from jitinject.machines.x86_64.instructions import Does, decode
from jitinject.machines.x86_64.registers import R11, R13, RBP, RDX, RSP
from jitinject.machines.x86_64.tracing import Trace

TRACED_IN_METHOD = 150
TRACED_IN_STUB = 3000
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
_ADAPTER = re.compile(rb"I2C/C2I adapters|_linkTo|_invokeBasic|MethodHandles adapters")
_PASSES_EXCEPTION = re.compile(rb"(unwind|forward).exception|ExceptionBlob|rethrow")
_RESUMES_VIRTUAL_THREAD = re.compile(rb"cont_(returnBarrier|thaw)|Cont thaw", re.IGNORECASE)


class FrameLayout(NamedTuple):
    """A `jvm_frame` record, from its kind on. jitdump/layouts.py explains the fields."""

    kind: int
    level: int
    frame_size: int
    complete_at: int
    stubs_at: int
    deopt_at: int
    method_handle_deopt_at: int
    slot: int


def regular_rule(layout: FrameLayout, offset: int) -> Rule:
    """The rule for a return address in a method that has called another Java method."""
    if offset in (layout.deopt_at, layout.method_handle_deopt_at):
        original = rules.word_at(RSP, layout.slot)
        return Rule(Value(RSP), original, shows=Contribution.NOTHING, caller=Stop.CALLED_METHOD)
    return _fixed_frame(layout.frame_size)._replace(caller=Stop.CALLED_METHOD)


def method_rule(
    layout: FrameLayout, code: bytes, offset: int, stop: Stop, thorough: bool = False
) -> Rule:
    """The rule for any other address in a compiled method."""
    if stop != Stop.INTERRUPTED and offset in (layout.deopt_at, layout.method_handle_deopt_at):
        return regular_rule(layout, offset)
    if 0 <= layout.stubs_at <= offset:
        starts = (offset, offset - LOAD_METHOD_SIZE)
        if any(code.startswith(LOAD_METHOD, start) for start in starts):
            # The stub has the name of the method that called it, so the two make one frame.
            return _fixed_frame(WORD + layout.frame_size)._replace(caller=Stop.CALLED_METHOD)
    nearby = code[max(offset - STRING_SEARCH_SIZE, 0) : offset + STRING_SEARCH_SIZE]
    if (thorough or _COMPARES_STRINGS.search(nearby)) and (rule := _by_any_path(code, offset)):
        return rule._replace(caller=Stop.CALLED_METHOD, is_guess=True)
    trace = Trace(offset)
    if not _reaches_exit(trace, code, layout.complete_at):
        trace.registers[RSP] = trace.plus(RSP, layout.frame_size - 2 * WORD)
        trace.pop(RBP)
    return (trace.returning() or rules.UNKNOWN)._replace(caller=Stop.CALLED_METHOD, is_guess=True)


def _by_any_path(code: bytes, offset: int) -> Rule | None:
    """Some intrinsics keep words on the stack around a loop. A path to the exit takes them off."""
    for trace, last in tracing.Paths(code, offset, TRACED_IN_STUB):
        leaves = last.does is Does.JUMP and code.endswith(POP_RBP, 0, trace.at)
        if (last.does is Does.RETURN or leaves) and (rule := trace.returning()):
            return rule
    return None


def _reaches_exit(trace: Trace, code: bytes, complete_at: int) -> bool:
    """Runs up to the method's exit, or else to the next jump, at which the frame is regular."""
    for _ in range(TRACED_IN_METHOD):
        instruction = decode(code, trace.at)
        does = instruction.does
        in_prologue = trace.at < complete_at
        if does in tracing.EXITS:
            return does is Does.RETURN or in_prologue or code.endswith(POP_RBP, 0, trace.at)
        is_poll_before_return = code.startswith(RETURN, instruction.end)
        if does is Does.HALT or (
            does is Does.BRANCH and not (in_prologue or is_poll_before_return)
        ):
            break
        trace.run(instruction)
    return False


def stub_rule(layout: FrameLayout, name: bytes, code: bytes, offset: int, stop: Stop) -> Rule:
    """The rule for code that the JVM has generated for its own use."""
    if _RESUMES_VIRTUAL_THREAD.search(name):
        # A return to this stub stands in for the callers, which are still in the heap.
        is_barrier = not offset and stop != Stop.INTERRUPTED
        shows = Contribution.NOTHING if is_barrier else Contribution.ADDRESS
        return Rule(shows=shows, ending=Ending.VIRTUAL_THREAD)
    if _ADAPTER.match(name):
        if stop != Stop.INTERRUPTED:  # It has called the JVM, and keeps its own `rsp` in `r13`.
            return Rule(Value(R13, WORD), rules.word_at(R13), caller=Stop.CALLED_METHOD)
        return _adapter_rule(code, offset) or rules.UNKNOWN
    # At a safepoint, the "return address" is the instruction that polled.
    caller = Stop.INTERRUPTED if b"SafepointBlob" in name else Stop.CALLED_OTHER
    rule = tracing.rule_by_return(code, offset, TRACED_IN_STUB)
    if not rule and layout.frame_size > 0 and stop != Stop.INTERRUPTED:
        rule = _fixed_frame(layout.frame_size)
    if not rule and code.startswith(PUSH_FRAME):
        rule = tracing.rule_by_frame_pointer(code, offset, TRACED_IN_PROLOGUE)
    if not rule and _PASSES_EXCEPTION.search(name):
        rule = _exception_rule(code, offset)
    elif not rule:
        rule = tracing.rule_by_any_exit(code, offset, TRACED_IN_STUB)
    return (rule or rules.UNKNOWN)._replace(caller=caller, is_guess=True)


def _exception_rule(code: bytes, offset: int) -> Rule | None:
    """Such a stub jumps to the caller's handler, with the return address in `rdx`."""
    for trace, last in tracing.Paths(code, offset, TRACED_IN_STUB):
        if last.does is Does.JUMP_INDIRECTLY:
            return trace.rule(trace.registers[RSP], trace.registers[RDX])
    return None


def _adapter_rule(code: bytes, offset: int) -> Rule | None:
    """An adapter moves the arguments, and gives the interpreter the caller's `rsp` in `r13`."""
    for trace, last in tracing.Paths(code, offset, TRACED_IN_STUB):
        # The jump through r11 enters compiled code, whose caller is found by `rbp` alone.
        stack_pointer = Value(RSP) if last.source == R11 else trace.registers[R13]
        if last.does is Does.JUMP_INDIRECTLY and (rule := trace.returning(stack_pointer)):
            return rule._replace(caller=Stop.CALLED_METHOD)
    return None


def _fixed_frame(size: int) -> Rule:
    saved = (rules.word_at(RSP, size - 2 * WORD),)
    return Rule(Value(RSP, size), rules.word_at(RSP, size - WORD), saved)
