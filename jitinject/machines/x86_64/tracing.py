"""Finds the rule for code that has no unwind table, by following its instructions to their exit.

What stands on top of the stack when the code returns is the way to the return address.

    pop rbx      rbx = [rsp]        rsp = rsp + 8
    leave        rbp = [rbp]        rsp = rbp + 8
    ret          the return address is [rbp + 8], and the caller's stack pointer rbp + 16
"""

import re

from jitinject.machines import expressions, rules
from jitinject.machines.paths import BaseTrace, Does, Instruction, Paths
from jitinject.machines.rules import CFA, NOTHING, WORD, Rule, Stop, Value
from jitinject.machines.x86_64.instructions import decode
from jitinject.machines.x86_64.registers import (
    FROM_DWARF,
    GUESSED_POINTER,
    PRESERVED,
    RBP,
    REGISTERS,
    RSP,
)

USUAL_BUDGET = 200
THOROUGH_BUDGET = 20_000
SHORT_BUDGET = 24
"""In instructions. The last is enough to get through a prologue or an epilogue."""
PUSH_RBP = b"\x55"
_STARTS_A_STACK = re.compile(rb"(\x31|\x33|\x48\x31)\xed.{2,30}\Z", re.DOTALL)
"""xor ebp, ebp: how the ABI has the outermost frame begin. musl has no table that would say so."""
_IN_START = re.compile(rb"\x48\x83\xe4\xf0|\x0f\x05")
"""Such code also aligns the stack, or has just made the system call for a new thread."""
_START = [Value(register) for register in range(REGISTERS)]
_TO_DWARF = {ours: number for number, ours in FROM_DWARF.items()}


class Trace(BaseTrace):
    START = _START
    decode = staticmethod(decode)

    def __init__(self, at: int) -> None:
        super().__init__(at)
        self.bases: dict[int, Value] = {}
        """The made-up registers that stand for a word of the stack, as a saved stack pointer."""

    def run(self, instruction: Instruction) -> None:
        self.at, does, target, source, number = instruction
        if does is Does.OTHER:
            return
        if does is Does.PUSH:
            value = self.plus(source, 0)
            self.registers[RSP] = self.plus(RSP, -WORD)
            self.stored[self.registers[RSP]] = value
        elif does is Does.POP:
            self.pop(target)
        elif does is Does.LEAVE:
            self.leave()
        elif target is None:
            return
        elif does is Does.COPY:
            self._set(target, self.plus(source, number))
        elif does is Does.LOAD:
            self._set(target, self.load(source, number))
        elif does is Does.STORE:
            self.stored[self.plus(target, number)] = self.plus(source, 0)

    def pop(self, register: int | None) -> None:
        value = self.load(RSP, 0)
        self.registers[RSP] = self.plus(RSP, WORD)
        if register is not None:
            self._set(register, value)

    def _set(self, register: int, value: Value) -> None:
        if register == RSP and value.loaded:
            base, value = value, self.plus(None, 0)
            self.bases = {**self.bases, value.register: base}  # A fork may share the old ones.
        self.registers[register] = value

    def leave(self) -> None:
        self._set(RSP, self.registers[RBP])
        self.pop(RBP)

    def returning(self, stack_pointer: Value | None = None) -> Rule | None:
        """The rule if the return address is now on top of the stack."""
        return self.rule(stack_pointer or self.plus(RSP, WORD), self.load(RSP, 0))

    def rule(self, stack_pointer: Value, return_address: Value) -> Rule | None:
        """None if the trace has lost track of one of the two."""
        values = [return_address, *(self.registers[register] for register in PRESERVED)]
        base = self.bases.get(stack_pointer.register)
        if base and base.register in _TO_DWARF and not stack_pointer.loaded:
            values = [
                Value(CFA, one.offset - stack_pointer.offset, one.loaded)
                if one.register == stack_pointer.register
                else one
                for one in values
            ]
            stack_pointer = _word_plus(base, stack_pointer.offset)
        if stack_pointer.register >= REGISTERS or values[0].register >= REGISTERS:
            return None
        preserved = tuple(one if one.register < REGISTERS else NOTHING for one in values[1:])
        return Rule(stack_pointer, values[0], preserved)

    def is_neutral_to(self, rule: Rule) -> bool:
        """Whether a rule for where the trace stands also holds at its start."""
        values = (*rule[:2], *rule.preserved)
        used = {one.register for one in values if 0 <= one.register < REGISTERS} | {RSP}
        read = {one._replace(loaded=False) for one in values if one.loaded}
        is_plain = read.isdisjoint(self.stored) and not any(one.expression for one in values)
        return is_plain and all(self.registers[one] == _START[one] for one in used)


def _word_plus(word: Value, added: int) -> Value:
    def constant(number: int) -> bytes:
        return b"\x0f" + (number % 2**64).to_bytes(8, "little") + b"\x22"  # const8s; plus

    register = bytes([expressions.BREG0 + _TO_DWARF[word.register], 0])
    steps = register + constant(word.offset) + bytes([expressions.DEREF]) + constant(added)
    return Value(rules.ZERO, expression=steps)


class Tracer:
    """Guesses the rules of one piece of code. A trace ends where an earlier one began."""

    def __init__(self, code: bytes) -> None:
        self.code = code
        self._rules: dict[int, Rule] = {}

    def by_return(self, offset: int) -> Rule | None:
        return rule_by_return(self.code, offset, SHORT_BUDGET)

    def by_frame_pointer(self, offset: int) -> Rule | None:
        is_framed = self.code.startswith(PUSH_RBP)
        return rule_by_frame_pointer(self.code, offset, SHORT_BUDGET) if is_framed else None

    def starts_a_stack(self, offset: int) -> bool:
        before = self.code[max(offset - 48, 0) : offset]
        return bool(_STARTS_A_STACK.search(before) and _IN_START.search(before))

    def guess(self, offset: int, stop: Stop, thorough: bool) -> Rule:
        """By a `ret`; else by a jump away, which is taken for a tail call; else by `rbp`."""
        by_jump = None
        budget = THOROUGH_BUDGET if thorough else USUAL_BUDGET
        paths = Paths(self.code, Trace(offset), budget, self._rules)
        for trace, last in paths:
            if last.does is Does.OTHER:
                known = self._rules[trace.at]
                rule = known if trace.is_neutral_to(known) else None
            else:
                rule = trace.returning()
            if rule and last.does in (Does.RETURN, Does.OTHER):
                self._rules[offset] = rule
                return rule._replace(is_guess=True, or_frame_pointer=thorough)
            by_jump = by_jump or rule
        if len(paths.seen) >= budget and not thorough:
            return self.guess(offset, stop, thorough=True)
        if by_jump and stop == Stop.INTERRUPTED:
            return by_jump._replace(is_guess=True, or_frame_pointer=True)
        return GUESSED_POINTER


def rule_by_return(code: bytes, start: int, budget: int) -> Rule | None:
    """The rule from the first path that reaches a `ret`."""
    paths = (trace for trace, last in Paths(code, Trace(start), budget) if last.does is Does.RETURN)
    return next(filter(None, (trace.returning() for trace in paths)), None)


def rule_by_any_exit(code: bytes, start: int, budget: int) -> Rule | None:
    """The rule from a `ret` or, failing that, from a jump away, which is taken for a tail call."""
    by_jump = None
    for trace, last in Paths(code, Trace(start), budget):
        if (rule := trace.returning()) and last.does is Does.RETURN:
            return rule
        by_jump = by_jump or rule
    return by_jump


def rule_by_frame_pointer(code: bytes, start: int, budget: int) -> Rule | None:
    """The rule for code with a frame pointer, which it may be just about to set or to give up."""
    trace = Trace(start)
    for _ in range(budget):
        instruction = decode(code, trace.at)
        if instruction.does is Does.RETURN:
            return trace.returning()
        if instruction.does in Trace.EXITS or instruction.does is Does.HALT:
            break
        trace.run(instruction)
    trace.leave()
    return trace.returning()
