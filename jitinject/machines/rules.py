"""Rules: how to get from the registers of a frame to those of its caller.

Every source of knowledge (an unwind table, a frame size, the machine code itself) is turned into
the same kind of rule, so that one loop can apply them to all samples at once.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jitinject.support.arrays import Array

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(16)
"""As the processor numbers them."""
RIP = 16
CFA = 17
"""The caller's stack pointer. It is worked out first, so that other values can build on it."""
ZERO = 18
REGISTERS = 19
PRESERVED = (RBP, RBX, R12, R13, R14, R15)
"""The registers that a native function gives back to its caller unchanged."""
FROM_DWARF = dict(enumerate([RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, *range(R8, RIP + 1)]))
WORD = 8
LARGEST_OFFSET = 1 << 40


class Value(NamedTuple):
    """A register plus an offset; or, if `loaded`, the word of the stack at that address."""

    register: int
    offset: int = 0
    loaded: bool = False
    expression: bytes = b""
    """One of DWARF's, which takes the place of all that."""


def word_at(register: int, offset: int = 0) -> Value:
    return Value(register, offset, loaded=True)


NOTHING = Value(ZERO)
FRAMELESS = Value(RSP, WORD)
"""The caller's stack pointer, in a function that has only its return address on the stack."""
UNCHANGED = tuple(map(Value, PRESERVED))


class Ending(IntEnum):
    """Why a stack ends."""

    NOT_YET = 0
    FINISHED = 1
    CUT = 2
    UNKNOWN_CALLER = 3
    VIRTUAL_THREAD = 4
    NO_BINARY = 5
    UNTOUCHED_PAGE = 6
    """The kernel stops copying at a page that is not in memory, as those of a large buffer are."""


class Stop(IntEnum):
    """How a frame came to stand where it does."""

    INTERRUPTED = 0
    """At any instruction, by the sample or by a signal."""
    CALLED_JAVA = 1
    """The JVM promises that the frame then has its regular size."""
    CALLED_OTHER = 2


class Contribution(IntEnum):
    """What a frame adds to the call chain."""

    ADDRESS = 0
    INTERPRETED_METHOD = 1
    NOTHING = 2
    NO_CODE = 3
    """Nothing, since the address turned out to be no return address."""


class Rule(NamedTuple):
    stack_pointer: Value = NOTHING
    return_address: Value = NOTHING
    preserved: tuple[Value, ...] = UNCHANGED
    method: Value = NOTHING
    bytecode: Value = NOTHING
    """These two are of a frame of the JVM's interpreter."""
    shows: Contribution = Contribution.ADDRESS
    caller: Stop = Stop.CALLED_OTHER
    ending: Ending = Ending.NOT_YET
    or_frame_pointer: bool = False
    """Whether to follow the frame pointer if the return address is no code."""
    is_guess: bool = False
    """Whether it was worked out from instructions, so that its result must be checked."""
    is_agent_hook: bool = False
    """Whether the code runs only because the JVM has an agent."""


def with_frame_pointer(saved: Value) -> tuple[Value, ...]:
    """The preserved registers of a frame that has saved only `rbp`."""
    return (saved, *UNCHANGED[1:])


FRAME_POINTER = Rule(Value(RBP, 2 * WORD), word_at(RBP, WORD), with_frame_pointer(word_at(RBP)))
GUESSED_POINTER = FRAME_POINTER._replace(is_guess=True)
OUTERMOST = Rule(ending=Ending.FINISHED)
UNKNOWN = Rule(ending=Ending.UNKNOWN_CALLER)
NO_CODE = Rule(shows=Contribution.NO_CODE, ending=Ending.UNKNOWN_CALLER)

STACK_POINTER = slice(0, 1)
CALLERS_REGISTERS = slice(1, 2 + len(PRESERVED))
INTERPRETER_STATE = slice(2 + len(PRESERVED), 4 + len(PRESERVED))
"""The columns of a `RuleTable`'s values. The caller's registers are `rip` and the preserved."""
_FLAGS = ("shows", "caller", "ending", "or_frame_pointer", "is_guess", "is_agent_hook")


class RuleTable:
    """Numbers the different rules, and keeps them as arrays with a row for each."""

    def __init__(self) -> None:
        self._numbers: dict[Rule, int] = {}
        self.registers: Array = np.zeros((1, INTERPRETER_STATE.stop), np.int64)
        self.offsets: Array = np.zeros_like(self.registers)
        self.loaded: Array = np.zeros_like(self.registers, np.bool_)
        self.flags = np.zeros(1, [(name, "i1") for name in _FLAGS])
        self.has_expressions: Array = np.zeros(1, np.bool_)
        self.expressions: dict[int, list[bytes]] = {}
        self.frame_pointer = self.number(FRAME_POINTER)
        self.guessed_pointer = self.number(GUESSED_POINTER)

    def number(self, rule: Rule) -> int:
        if rule not in self._numbers:
            self._numbers[rule] = self._added(rule)
        return self._numbers[rule]

    def _added(self, rule: Rule) -> int:
        row = len(self._numbers)
        values = (*rule[:2], *rule.preserved, rule.method, rule.bytecode)
        if any(abs(value.offset) > LARGEST_OFFSET for value in values):
            return self.number(UNKNOWN)
        if row >= len(self.flags):
            for name in ("registers", "offsets", "loaded", "flags", "has_expressions"):
                setattr(self, name, np.concatenate([getattr(self, name)] * 2))
        *columns, expressions = zip(*values, strict=True)
        self.registers[row], self.offsets[row], self.loaded[row] = columns
        self.has_expressions[row] = any(expressions)
        if any(expressions):
            self.expressions[row] = list(expressions)
        self.flags[row] = tuple(getattr(rule, name) for name in _FLAGS)
        return row
