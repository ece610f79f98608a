"""Finds the rule for code that has no unwind table, by following its instructions.

    mov sp, x29                 sp = x29
    ldp x29, x30, [sp], #16     x29 = [x29]     x30 = [x29 + 8]     sp = x29 + 16
    ret                         the return address is [x29 + 8], and the caller's sp is x29 + 16

Code that reaches its exit without loading `x30` has no frame, or has not yet built it.
"""

from collections.abc import Iterator

from jitinject.machines.aarch64.instructions import (
    SIZE,
    UNNAMED,
    Access,
    Setting,
    decode,
    effect_of,
    word_of,
)
from jitinject.machines.aarch64.registers import FP, GUESSED_POINTER, LR, PRESERVED, REGISTERS, SP
from jitinject.machines.paths import BaseTrace, Does, Instruction, Paths
from jitinject.machines.rules import NOTHING, WORD, Rule, Stop, Value, word_at

USUAL_BUDGET = 400
THOROUGH_BUDGET = 20_000
SHORT_BUDGET = 24
"""In instructions. The last is enough to get through a prologue or an epilogue."""
CALLS = (Does.CALL, Does.CALL_INDIRECTLY)
_CLEARS_FP = (0xD280_001D, 0xAA1F_03FD)
"""mov x29, 0: how the ABI has the outermost frame begin."""
START_SIZE = 96
_RETURNS_FROM_SIGNAL = (0xD280_1168, 0xD400_0001)
"""mov x8, 139; svc 0. The kernel's library has no table for it."""
_SIGNALLED = 312
"""Where the kernel's frame for a signal has the registers, in their order."""
AFTER_A_SIGNAL = Rule(
    word_at(SP, _SIGNALLED + WORD * SP),
    word_at(SP, _SIGNALLED + WORD * REGISTERS),
    tuple(word_at(SP, _SIGNALLED + WORD * one) for one in PRESERVED),
    caller=Stop.INTERRUPTED,
)


class Trace(BaseTrace):
    START = [Value(register) for register in range(REGISTERS)]  # noqa: RUF012
    decode = staticmethod(decode)
    last_known_sp = Value(SP)

    @classmethod
    def from_stop(cls, at: int, stop: Stop) -> "Trace":
        """After a call, the link register no longer leads to the caller."""
        trace = cls(at)
        if stop != Stop.INTERRUPTED:
            trace.registers[LR] = trace.plus(None, 0)
        return trace

    def run(self, instruction: Instruction) -> None:
        self.at = instruction.end
        effect = effect_of(instruction.number) if instruction.does is Does.OTHER else None
        if instruction.does in CALLS:
            self.registers[LR] = self.plus(None, 0)
        elif isinstance(effect, Setting):
            self.registers[effect.target] = self.plus(effect.source, effect.number)
        elif effect:
            self._access(effect)
        if self.registers[SP].register < REGISTERS:
            self.last_known_sp = self.registers[SP]

    def _access(self, access: Access) -> None:
        is_load, registers, size, base, offset, step = access
        places = [(one, offset + size * number) for number, one in enumerate(registers)]
        moved = self.plus(None if step is None else base, step or 0)
        if is_load:
            words = [self.load(base if size == WORD else None, place) for _, place in places]
        else:
            for one, place in places:
                is_followed = size == WORD and one != UNNAMED
                self.stored[self.plus(base, place)] = self.plus(one if is_followed else None, 0)
        self.registers[base] = moved
        for one, word in zip(registers, words, strict=True) if is_load else ():
            if one != UNNAMED:
                self.registers[one] = word

    def returning(self, link: int | None = LR, stack_pointer: int = SP) -> Rule | None:
        """The rule if the code now returns to the address in `link`; None if that is lost.

        Code that takes a varying number of arguments off the stack loses the stack pointer.
        """
        address, base = self.registers[link or LR], self.registers[stack_pointer]
        kept = (self.registers[one] for one in PRESERVED[:-1])
        preserved = tuple(one if one.register < REGISTERS else NOTHING for one in kept)
        if address.register >= REGISTERS:
            return None
        if base.register >= REGISTERS:
            return Rule(self.last_known_sp, address, preserved, caller=Stop.CALLED_BY_POINTER)
        return Rule(base, address, preserved)

    def leaving(self, base: int, size: int) -> Rule | None:
        """The rule if the saved registers now lie just below `base` + `size`."""
        self.registers[SP] = self.plus(base, size)
        self.registers[FP], self.registers[LR] = self.load(SP, -2 * WORD), self.load(SP, -WORD)
        return self.returning() if self.registers[SP].register < REGISTERS else None


class _UpToACall(Trace):
    EXITS = (*Trace.EXITS, *CALLS)


class Tracer:
    """Guesses the rules of one piece of code."""

    def __init__(self, code: bytes) -> None:
        self.code = code

    def by_return(self, offset: int) -> Rule | None:
        return next(rules_at_returns(self.code, _UpToACall(offset), SHORT_BUDGET), None)

    def by_frame_pointer(self, offset: int) -> Rule | None:
        """By a return without a call; else by a call, which needs a frame; else by a jump away."""
        by_call = by_jump = None
        for trace, last in Paths(self.code, _UpToACall(offset), USUAL_BUDGET):
            if last.does is Does.RETURN and (rule := trace.returning(last.source)):
                return rule
            if last.does in CALLS:
                by_call = by_call or trace.leaving(FP, 2 * WORD)
            else:
                by_jump = by_jump or trace.returning()
        return by_call._replace(caller=Stop.CALLED_BY_POINTER) if by_call else by_jump

    def starts_a_stack(self, offset: int) -> bool:
        before = (word_of(self.code, at) for at in range(offset - SIZE, offset - START_SIZE, -SIZE))
        return any(word in _CLEARS_FP for word in before)

    def guess(self, offset: int, stop: Stop, thorough: bool) -> Rule:
        if (word_of(self.code, offset), word_of(self.code, offset + SIZE)) == _RETURNS_FROM_SIGNAL:
            return AFTER_A_SIGNAL
        rule = None
        if thorough or stop != Stop.INTERRUPTED:
            first = Trace.from_stop(offset, stop)
            rule = next(rules_at_returns(self.code, first, THOROUGH_BUDGET), None)
        if not rule and stop == Stop.INTERRUPTED:
            rule = self.by_frame_pointer(offset)
        return rule._replace(is_guess=True, or_frame_pointer=True) if rule else GUESSED_POINTER


def rules_at_returns(code: bytes, first: Trace, budget: int) -> Iterator[Rule]:
    for trace, last in Paths(code, first, budget):
        if last.does is Does.RETURN and (rule := trace.returning(last.source)):
            yield rule
