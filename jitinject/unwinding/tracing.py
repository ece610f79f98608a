"""Finds the rule for code that has no unwind table, by following its instructions to their exit.

The trace keeps each register as a `Value` in terms of the registers at its start. What stands on
top of the stack when the code returns is therefore the way to the return address.

    pop rbx      rbx = [rsp]        rsp = rsp + 8
    leave        rbp = [rbp]        rsp = rbp + 8
    ret          the return address is [rbp + 8], and the caller's stack pointer rbp + 16
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jitinject.unwinding.rules import (
    NOTHING,
    PRESERVED,
    RBP,
    REGISTERS,
    RSP,
    WORD,
    Rule,
    Value,
)
from jitinject.unwinding.x86 import Does, Instruction, decode

EXITS = (Does.RETURN, Does.JUMP, Does.JUMP_INDIRECTLY)
_START = [Value(register) for register in range(16)]


@dataclass(slots=True)
class Trace:
    """One path through the code. A value that is not followed gets a made-up register."""

    at: int
    registers: list[Value] = field(default_factory=_START.copy)
    stored: dict[Value, Value] = field(default_factory=dict)
    unknowns: int = REGISTERS

    def fork(self, at: int) -> "Trace":
        return Trace(at, self.registers.copy(), self.stored.copy(), self.unknowns)

    def run(self, instruction: Instruction) -> None:
        """Moves on to the next instruction in memory, whatever this one jumps to."""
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
            self.registers[target] = self.plus(source, number)
        elif does is Does.LOAD:
            self.registers[target] = self.load(source, number)
        elif does is Does.STORE:
            self.stored[self.plus(target, number)] = self.plus(source, 0)

    def plus(self, register: int | None, number: int) -> Value:
        if register is not None:
            value = self.registers[register]
            if not number:
                return value
            if not value.loaded:
                return Value(value.register, value.offset + number)
        self.unknowns += 1
        return Value(self.unknowns)

    def load(self, register: int | None, number: int) -> Value:
        address = self.plus(register, number)
        if address in self.stored:
            return self.stored[address]
        return self.plus(None, 0) if address.loaded else address._replace(loaded=True)

    def pop(self, register: int | None) -> None:
        value = self.load(RSP, 0)
        self.registers[RSP] = self.plus(RSP, WORD)
        if register is not None:
            self.registers[register] = value

    def leave(self) -> None:
        self.registers[RSP] = self.registers[RBP]
        self.pop(RBP)

    def returning(self, stack_pointer: Value | None = None) -> Rule | None:
        """The rule if the return address is now on top of the stack."""
        return self.rule(stack_pointer or self.plus(RSP, WORD), self.load(RSP, 0))

    def rule(self, stack_pointer: Value, return_address: Value) -> Rule | None:
        """None if the trace has lost track of one of the two."""
        if stack_pointer.register >= REGISTERS or return_address.register >= REGISTERS:
            return None
        values = (self.registers[register] for register in PRESERVED)
        preserved = tuple(one if one.register < REGISTERS else NOTHING for one in values)
        return Rule(stack_pointer, return_address, preserved)


def exits(code: bytes, start: int, budget: int) -> Iterator[tuple[Trace, Instruction]]:
    """Each path from `start` that leaves the code, with the instruction that does so.

    No instruction is visited twice, and no more than `budget` in all.
    """
    seen: set[int] = set()
    waiting = [Trace(start)]
    while waiting:
        trace = waiting.pop()
        while trace.at not in seen and len(seen) < budget:
            seen.add(trace.at)
            instruction = decode(code, trace.at)
            does = instruction.does
            stays_inside = 0 <= instruction.number < len(code)
            if does is Does.JUMP and stays_inside:
                trace.at = instruction.number
                continue
            if does in EXITS:
                yield trace, instruction
            if does in EXITS or does is Does.HALT:
                break
            if does is Does.BRANCH and stays_inside:
                waiting.append(trace.fork(instruction.number))
            trace.run(instruction)


def rule_by_return(code: bytes, start: int, budget: int) -> Rule | None:
    """The rule from the first path that reaches a `ret`."""
    paths = (trace for trace, last in exits(code, start, budget) if last.does is Does.RETURN)
    return next(filter(None, (trace.returning() for trace in paths)), None)


def rule_by_any_exit(code: bytes, start: int, budget: int) -> Rule | None:
    """The rule from a `ret` or, failing that, from a jump away, which is taken for a tail call."""
    by_jump = None
    for trace, last in exits(code, start, budget):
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
        if instruction.does in EXITS or instruction.does is Does.HALT:
            break
        trace.run(instruction)
    trace.leave()
    return trace.returning()
