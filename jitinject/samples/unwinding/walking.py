"""Walks many stacks together, one frame at a time, so that Python's steps follow their depth."""

from typing import NamedTuple

import numpy as np

from jitinject.machines import rules
from jitinject.machines.architecture import Lead
from jitinject.machines.rules import CFA, IP, Contribution, Ending, Stop
from jitinject.samples.unwinding.copies import Copies
from jitinject.samples.unwinding.sampled_code import SampledCode
from jitinject.support.arrays import Array, Ints, Mask

DEEPEST = 4096
"""The largest copy holds so many of the smallest frames."""
LARGEST_FRAME = 1 << 20
"""A frame that seems to reach further beyond the copy is taken for a mistake, not for a cut."""
LIFE_OF_A_MISTAKE = 2
"""A walk that fails within so many frames of a guess is taken to have guessed wrongly."""


class Positions(NamedTuple):
    """One row for each walk: a frame of one of the copies, with the number of its rule."""

    samples: Ints
    registers: Ints
    stops: Ints
    rules: Ints

    def where(self, rows: Ints | Mask) -> "Positions":
        return Positions._make(column[rows] for column in self)


class WalkedFrames(NamedTuple):
    """One row for each frame; those of one walk come from the innermost outwards."""

    walks: Ints
    depths: Array
    addresses: Ints
    stack_pointers: Ints
    is_interpreted: Mask
    methods: Ints
    bytecodes: Ints
    """Of an interpreted frame: its method, and the bytecode pointer that the frame holds."""
    live_bytecodes: Ints
    """Of an interrupted frame: the register that mostly has a newer bytecode pointer."""

    def where(self, rows: Ints | Mask) -> "WalkedFrames":
        return WalkedFrames._make(column[rows] for column in self)

    @classmethod
    def joined(cls, parts: list["WalkedFrames"]) -> "WalkedFrames":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Walks(NamedTuple):
    frames: WalkedFrames
    endings: Ints
    in_agent_hook: Mask
    last_sure: Positions
    last_sure_depths: Ints
    """For a walk that has failed: the last frame that can be trusted."""


def walk(copies: Copies, code: SampledCode, start: Positions) -> Walks:
    walker = _Walker(copies, code, start)
    while walker.step() and walker.depth < DEEPEST:
        pass
    frames = WalkedFrames.joined(walker.levels)
    return Walks(frames, walker.endings, walker.in_agent_hook, walker.sure, walker.sure_depths)


def have_failed(endings: Ints) -> Mask:
    failed: Mask = (endings == Ending.UNKNOWN_CALLER) | (endings == Ending.UNTOUCHED_PAGE)
    return failed


class _Walker:
    def __init__(self, copies: Copies, code: SampledCode, start: Positions) -> None:
        count = len(start.samples)
        self._copies = copies
        self._code = code
        self._sp, self._fp = copies.machine.stack_pointer, copies.machine.frame_pointer
        self._restored = [IP, *copies.machine.preserved]
        self._endings_beyond_copy = copies.endings_beyond()
        self.depth = 0
        self.levels: list[WalkedFrames] = []
        self.endings = np.full(count, Ending.CUT)
        self.in_agent_hook = np.zeros(count, np.bool_)
        self.sure = Positions._make(column.copy() for column in start)
        self.sure_depths = np.zeros(count, np.int64)
        self._guessed_at = np.full(count, -1 - LIFE_OF_A_MISTAKE)
        # These have a row for each walk that has not ended.
        self._walks = np.arange(count)
        self._at = start
        self._has_moved = np.ones(count, np.bool_)
        self._is_in_chain = np.zeros(count, np.bool_)

    def step(self) -> bool:
        """Notes the current frames and moves on to their callers. Returns whether there are any."""
        table = self._code.table
        at = self._at
        flags = table.flags[at.rules]
        self._note_frames(flags)
        callers, endings = self._callers(at, self._has_moved)
        if len(again := np.flatnonzero(have_failed(endings) & (flags["or_frame_pointer"] != 0))):
            retried = at.where(again)._replace(rules=np.full(len(again), table.guessed_pointer))
            found, endings[again] = self._callers(retried, self._has_moved[again])
            for column, new in zip(callers, found, strict=True):
                column[again] = new
        by_pointer = (at.rules == table.frame_pointer) | (at.rules == table.guessed_pointer)
        endings[by_pointer & self._is_in_chain & (at.registers[:, self._fp] == 0)] = Ending.FINISHED
        self._note_doubts(flags["is_guess"] != 0, endings)

        going_on = endings == Ending.NOT_YET
        self.endings[self._walks[~going_on]] = endings[~going_on]
        self._has_moved = (callers.registers[:, self._sp] > at.registers[:, self._sp])[going_on]
        self._is_in_chain = by_pointer[going_on]
        self._walks = self._walks[going_on]
        self._at = callers if going_on.all() else callers.where(going_on)
        self.depth += 1
        return len(self._walks) > 0

    def _note_frames(self, flags: Array) -> None:
        at = self._at
        self.in_agent_hook[self._walks[flags["is_agent_hook"] != 0]] = True
        is_interpreted = flags["shows"] == Contribution.INTERPRETED_METHOD
        state = np.zeros((len(flags), 3), np.int64)
        shown = flags["shows"] < Contribution.NOTHING
        if len(rows := np.flatnonzero(is_interpreted)):
            state[rows], excess = self._values(at.where(rows), rules.INTERPRETER_STATE)
            shown[rows] = excess[:, 0] <= 0  # Otherwise its method lies beyond the copy.
        live = state[:, 2] * (at.stops == Stop.INTERRUPTED)
        depths = np.full(len(flags), self.depth, np.int16)
        level = WalkedFrames(
            self._walks,
            depths,
            at.registers[:, IP],
            at.registers[:, self._sp],
            is_interpreted,
            state[:, 0],
            state[:, 1],
            live,
        )
        self.levels.append(level.where(shown | (self.depth == 0)))

    def _note_doubts(self, guesses: Mask, endings: Ints) -> None:
        """A guess is the last sure frame for a while, and otherwise the one at which it fails."""
        is_forgotten = self.depth - self._guessed_at[self._walks] > LIFE_OF_A_MISTAKE
        is_forgotten |= endings == Ending.UNTOUCHED_PAGE
        if len(rows := np.flatnonzero(guesses | (have_failed(endings) & is_forgotten))):
            walks = self._walks[rows]
            self._guessed_at[walks] = self.sure_depths[walks] = self.depth
            for column, new in zip(self.sure, self._at.where(rows), strict=True):
                column[walks] = new

    def _callers(self, at: Positions, has_moved: Mask) -> tuple[Positions, Ints]:
        """Applies the rules. Returns where they lead, and why a stack ends here."""
        table = self._code.table
        flags = table.flags[at.rules]
        registers = at.registers.copy()
        at = at._replace(registers=registers)
        callees, pointers = registers[:, IP].copy(), registers[:, self._fp].copy()

        base, base_excess = self._values(at, rules.STACK_POINTER)
        registers[:, CFA] = base[:, 0]
        restored, excess = self._values(at, rules.CALLERS_REGISTERS)
        growth = registers[:, CFA] - registers[:, self._sp]
        # What lies below the stack pointer is not in the copy, but has been restored already.
        registers[:, self._restored] = np.where(excess < 0, registers[:, self._restored], restored)
        registers[:, self._sp] = registers[:, CFA]
        registers[:, IP] &= self._copies.address_mask

        lacking = np.where(base_excess[:, 0], base_excess[:, 0], excess[:, 0])
        is_beyond = (lacking > 0) & (lacking < LARGEST_FRAME)
        may_overlap = (registers[:, self._fp] > pointers) | (at.stops == Stop.INTERRUPTED)
        may_overlap &= flags["caller"] == Stop.CALLED_METHOD
        may_overlap &= abs(growth) < self._copies.machine.largest_overlap
        is_sound = (lacking == 0) & ((growth > 0) | ((growth == 0) & has_moved) | may_overlap)
        # Of several reasons to end, the last one counts.
        endings = np.where(is_sound, Ending.NOT_YET, Ending.UNKNOWN_CALLER)
        endings[is_beyond] = self._endings_beyond_copy[at.samples[is_beyond]]
        np.copyto(endings, flags["ending"], where=flags["ending"] != Ending.NOT_YET)

        stops = flags["caller"].astype(np.int64)
        callers = np.zeros_like(at.rules)
        alive = np.flatnonzero(endings == Ending.NOT_YET)
        callers[alive] = self._code.rules_at(registers[alive, IP], at.samples[alive], stops[alive])
        is_no_code = table.flags["shows"][callers[alive]] == Contribution.NO_CODE
        endings[alive[is_no_code]] = Ending.UNKNOWN_CALLER

        # A guess must have found a call that can lead here, unless none is needed there.
        in_doubt = (flags["is_guess"] != 0) & (endings == 0) & (stops >= Stop.CALLED_OTHER)
        if len(rows := np.flatnonzero(in_doubt)):
            theirs = table.flags[callers[rows]]
            is_plain = theirs["shows"] == Contribution.ADDRESS
            rows = rows[is_plain & (theirs["caller"] != Stop.INTERRUPTED)]
            leads = self._code.leads(registers[rows, IP], callees[rows], at.samples[rows])
            endings[rows[leads < Lead.PERHAPS]] = Ending.UNKNOWN_CALLER
        return Positions(at.samples, registers, stops, callers), endings

    def _values(self, at: Positions, columns: slice) -> tuple[Ints, Ints]:
        return self._copies.values(self._code.table, at.samples, at.registers, at.rules, columns)
