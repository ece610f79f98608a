"""Rules: how to get from the registers of a frame to those of its caller.

Every source of knowledge (an unwind table, a frame size, the machine code itself) is turned into
the same kind of rule, so that one loop can apply them to all samples at once.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jitinject.support.arrays import Array

IP, CFA, ZERO = -3, -2, -1
"""These follow a machine's own registers, in a row of them. `CFA` is the caller's stack pointer,
which is worked out first, so that other values can build on it."""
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
    CALLED_METHOD = 1
    """Its runtime promises that the frame then has its regular size."""
    CALLED_OTHER = 2
    CALLED_BY_POINTER = 3
    """The same, where its callee's frame pointer does not tell its stack pointer."""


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
    preserved: tuple[Value, ...] = ()
    """The first so many of the machine's preserved registers. The others are unchanged."""
    method: Value = NOTHING
    bytecode: Value = NOTHING
    live_bytecode: Value = NOTHING
    """These three are of an interpreter's frame. The last is newer, if it was interrupted."""
    shows: Contribution = Contribution.ADDRESS
    caller: Stop = Stop.CALLED_OTHER
    ending: Ending = Ending.NOT_YET
    or_frame_pointer: bool = False
    """Whether to follow the frame pointer if the return address is no code."""
    is_guess: bool = False
    """Whether it was worked out from instructions, so that its result must be checked."""
    is_agent_hook: bool = False
    """Whether the code runs only because its runtime has an agent."""


OUTERMOST = Rule(ending=Ending.FINISHED)
UNKNOWN = Rule(ending=Ending.UNKNOWN_CALLER)
NO_CODE = Rule(shows=Contribution.NO_CODE, ending=Ending.UNKNOWN_CALLER)


def from_frame_pointer(rule: Rule, frame_pointer: int) -> Rule:
    """Returns a table's rule in a form that needs no stack pointer, if it has such a form.

    That is so where the function has saved the frame pointer, which then points to that word.
    """
    saved = rule.preserved[0] if rule.preserved else NOTHING
    if saved.loaded and saved.register == CFA and not rule.stack_pointer.expression:
        return rule._replace(stack_pointer=Value(frame_pointer, -saved.offset))
    return rule


INTERPRETER_STATE = slice(0, 3)
STACK_POINTER = slice(3, 4)
CALLERS_REGISTERS = slice(4, None)
"""The columns of a `RuleTable`'s values. The caller's registers are its IP and the preserved."""
_FLAGS = ("shows", "caller", "ending", "or_frame_pointer", "is_guess", "is_agent_hook")


class RuleTable:
    """Numbers the different rules, and keeps them as arrays with a row for each."""

    def __init__(self, preserved: Sequence[int], by_frame_pointer: Rule) -> None:
        self._unchanged = tuple(map(Value, preserved))
        self._numbers: dict[Rule, int] = {}
        self.registers: Array = np.zeros(
            (1, CALLERS_REGISTERS.start + 1 + len(preserved)), np.int64
        )
        self.offsets: Array = np.zeros_like(self.registers)
        self.loaded: Array = np.zeros_like(self.registers, np.bool_)
        self.flags = np.zeros(1, [(name, "i1") for name in _FLAGS])
        self.has_expressions: Array = np.zeros(1, np.bool_)
        self.expressions: dict[int, list[bytes]] = {}
        self.frame_pointer = self.number(by_frame_pointer)
        self.guessed_pointer = self.number(by_frame_pointer._replace(is_guess=True))

    def number(self, rule: Rule) -> int:
        if rule not in self._numbers:
            self._numbers[rule] = self._added(rule)
        return self._numbers[rule]

    def _added(self, rule: Rule) -> int:
        row = len(self._numbers)
        preserved = (*rule.preserved, *self._unchanged[len(rule.preserved) :])
        values = (rule.method, rule.bytecode, rule.live_bytecode, *rule[:2], *preserved)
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
