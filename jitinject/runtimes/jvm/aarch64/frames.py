"""The rules for HotSpot's compiled methods and stubs, where their frames are not regular."""

from jitinject.machines import rules
from jitinject.machines.aarch64.instructions import (
    SIZE,
    Access,
    Setting,
    decode,
    effect_of,
    word_of,
)
from jitinject.machines.aarch64.registers import FP, LR, SP
from jitinject.machines.aarch64.tracing import Trace, Tracer, rules_at_returns
from jitinject.machines.paths import Does, Paths
from jitinject.machines.rules import WORD, Rule, Stop
from jitinject.runtimes.jvm.frame_layout import (
    ADAPTER,
    PASSES_EXCEPTION,
    TRACED_IN_STUB,
    FrameLayout,
    fixed_frame,
    reaches_exit,
)

SENDERS = (13, 19)
"""The interpreter gets its caller's stack pointer in the first, or from Java 20 on the second."""


def method_rule(
    layout: FrameLayout, code: bytes, offset: int, stop: Stop, thorough: bool = False
) -> Rule:
    trace = Trace.from_stop(offset, stop)
    rule = (
        next(rules_at_returns(code, trace.fork(offset), TRACED_IN_STUB), None) if thorough else None
    )
    if not rule:
        has_left = reaches_exit(trace, code, layout.complete_at, _is_freed_before, _returns_at)
        rule = trace.returning() if has_left else trace.leaving(SP, layout.frame_size)
    return (rule or rules.UNKNOWN)._replace(caller=Stop.CALLED_METHOD, is_guess=True)


def _returns_at(code: bytes, at: int) -> bool:
    return decode(code, at).does is Does.RETURN


def _is_freed_before(code: bytes, at: int) -> bool:
    """Whether the frame has just gone, as before an exception is passed on."""
    before, last = (effect_of(word_of(code, one)) for one in (at - 2 * SIZE, at - SIZE))
    is_step = isinstance(last, Setting) and last.target == last.source == SP
    pair = before if is_step else last
    return isinstance(pair, Access) and pair.is_load and pair.registers == (FP, LR)


def stub_rule(layout: FrameLayout, name: bytes, code: bytes, offset: int, stop: Stop) -> Rule:
    """The rule for code that the JVM has generated for its own use."""
    if ADAPTER.match(name):
        return (_adapter_rule(code, offset, stop) or rules.UNKNOWN)._replace(
            caller=Stop.CALLED_METHOD
        )
    exits = (Does.RETURN, Does.JUMP_INDIRECTLY) if PASSES_EXCEPTION.search(name) else (Does.RETURN,)
    paths = Paths(code, Trace.from_stop(offset, stop), TRACED_IN_STUB)
    rule = next(
        filter(_is_usable, (trace.returning() for trace, last in paths if last.does in exits)), None
    )
    if not rule and stop == Stop.INTERRUPTED:
        rule = Tracer(code).by_frame_pointer(offset)
    elif not rule and layout.frame_size > 0:
        rule = fixed_frame(layout.frame_size, SP)
    rule = rule or Trace(offset).leaving(FP, 2 * WORD) or rules.UNKNOWN
    return rule._replace(caller=Stop.CALLED_OTHER, is_guess=True)


def _is_usable(rule: Rule | None) -> bool:
    """A stub that finds an exception's handler returns to that, which only it will know."""
    if not rule or rule.caller == Stop.CALLED_BY_POINTER:
        return False
    return rule.return_address.loaded or rule.return_address.register == LR


def _adapter_rule(code: bytes, offset: int, stop: Stop) -> Rule | None:
    """An adapter moves the arguments, and jumps on with the link register as it came.

    It has a frame only while it calls the JVM.
    """
    if stop != Stop.INTERRUPTED:
        return Trace(offset).leaving(FP, 2 * WORD)
    marks = [Setting(one, SP) for one in SENDERS]
    effects = (effect_of(word_of(code, at)) for at in range(0, len(code), SIZE))
    senders = (one.target for one in effects if isinstance(one, Setting) and one in marks)
    sender = next(senders, SP)
    for trace, last in Paths(code, Trace.from_stop(offset, stop), TRACED_IN_STUB):
        if last.does is Does.JUMP_INDIRECTLY and (rule := trace.returning(LR, sender)):
            return rule
    return Tracer(code).by_frame_pointer(offset)
