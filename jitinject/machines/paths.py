"""Follows machine code along its jumps, without running it. Each machine has a kind of trace.

A trace keeps each register as a `Value` in terms of the registers at its start. So where the code
returns, the trace holds the way to the return address.
"""

from collections.abc import Callable, Container, Iterator
from copy import copy
from enum import Enum, auto
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

from jitinject.machines.architecture import Reach, Text
from jitinject.machines.rules import Value

TRACED = 20_000
"""Instructions."""


class Does(Enum):
    OTHER = auto()
    PUSH = auto()
    """The `source` register, or something else if that is None."""
    POP = auto()
    COPY = auto()
    """target = source + number. A source of None is a value that we do not follow."""
    LOAD = auto()
    """target = the word at source + number."""
    STORE = auto()
    """The word at target + number = source."""
    LEAVE = auto()
    RETURN = auto()
    BRANCH = auto()
    JUMP = auto()
    """To the offset `number`."""
    JUMP_INDIRECTLY = auto()
    """To the address in `source`, or in memory if that is None."""
    CALL = auto()
    """Of the offset `number`."""
    CALL_INDIRECTLY = auto()
    HALT = auto()
    """Also for bytes that are no instruction."""


class Instruction(NamedTuple):
    end: int
    does: Does = Does.OTHER
    target: int | None = None
    source: int | None = None
    number: int = 0


class BaseTrace:
    """One path through the code. A value that is not followed gets a made-up register."""

    START: ClassVar[list[Value]]
    EXITS: ClassVar[tuple[Does, ...]] = (Does.RETURN, Does.JUMP, Does.JUMP_INDIRECTLY)

    def __init__(self, at: int) -> None:
        self.at = at
        self.registers = self.START.copy()
        self.stored: dict[Value, Value] = {}
        self.unknowns = len(self.START)

    @staticmethod
    def decode(code: bytes, start: int) -> Instruction:
        raise NotImplementedError

    def run(self, instruction: Instruction) -> None:
        """Moves on to the next instruction in memory, whatever this one jumps to."""
        raise NotImplementedError

    def fork(self, at: int) -> Self:
        other = copy(self)
        other.at, other.registers, other.stored = at, self.registers.copy(), self.stored.copy()
        return other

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


T = TypeVar("T", bound=BaseTrace)


class Paths(Generic[T]):
    """Each path from where `first` stands that leaves the code, with the instruction that does so.

    No instruction is visited twice, and no more than `budget` in all. A path also ends at one of
    the offsets `goals`, without an instruction. Jumps forwards are tried first, since they mostly
    lead to the exit sooner.
    """

    def __init__(self, code: bytes, first: T, budget: int, goals: Container[int] = ()) -> None:
        self.seen: set[int] = set()
        self._code = code
        self._waiting = [first]
        self._budget = budget
        self._goals = goals

    def __iter__(self) -> Iterator[tuple[T, Instruction]]:
        code, seen = self._code, self.seen
        while self._waiting:
            trace = self._waiting.pop()
            while trace.at not in seen and len(seen) < self._budget:
                seen.add(trace.at)
                if trace.at in self._goals:
                    yield trace, Instruction(trace.at)
                instruction = trace.decode(code, trace.at)
                does = instruction.does
                stays_inside = 0 <= instruction.number < len(code)
                if does is Does.JUMP and stays_inside:
                    trace.at = instruction.number
                elif does in trace.EXITS or does is Does.HALT:
                    if does is not Does.HALT:
                        yield trace, instruction
                    break
                elif does is not Does.BRANCH:
                    trace.run(instruction)
                elif stays_inside:
                    trace.at, later = (
                        max(instruction.end, instruction.number),
                        min(instruction.end, instruction.number),
                    )
                    self._waiting.append(trace.fork(later))
                else:
                    yield trace, instruction
                    trace.at = instruction.end


def reach_of(kind: type[BaseTrace], text: Text, entry: int) -> Reach:
    paths = Paths(text.code, kind(entry - text.start), TRACED)
    jumps = []
    is_open = False
    for _, last in paths:
        if last.does in (Does.JUMP, Does.BRANCH):
            jumps.append(text.start + last.number)
        is_open |= last.does is Does.JUMP_INDIRECTLY
    addresses = {text.start + offset for offset in paths.seen}
    return Reach(addresses, jumps, is_open or len(addresses) >= TRACED)


def reach_of_function(
    kind: type[BaseTrace], text: Text, function: range, has_frame: Callable[[int], bool]
) -> Reach:
    """The same where its extent is known. An indirect jump within a frame goes to a case of it."""
    jumps = []
    is_open = not 0 <= function.start - text.start <= function.stop - text.start <= len(text.code)
    at = function.start - text.start
    while not is_open and text.start + at < function.stop:
        found = kind.decode(text.code, at)
        if found.does in (Does.JUMP, Does.BRANCH) and text.start + found.number not in function:
            jumps.append(text.start + found.number)
        is_open = found.does is Does.JUMP_INDIRECTLY and not has_frame(text.start + at)
        at = found.end
    return Reach(function, jumps, is_open)
