"""Walks many stacks together, one frame at a time, so that Python's steps follow their depth."""

from typing import NamedTuple

import numpy as np

from jitinject.arrays import Array, Ints, Mask
from jitinject.unwinding import rules
from jitinject.unwinding.process_code import ProcessCode
from jitinject.unwinding.rules import (
    CFA,
    PRESERVED,
    R13,
    RBP,
    RIP,
    RSP,
    WORD,
    Contribution,
    Ending,
    Stop,
)

DEEPEST = 4096
"""The largest copy holds so many of the smallest frames."""
LARGEST_FRAME = 1 << 20
"""A frame that seems to reach further beyond the copy is taken for a mistake, not for a cut."""
PAGE = 4096
_RESTORED = [RIP, *PRESERVED]


class Copies(NamedTuple):
    """Samples of one process. Each has `sizes` words of its stack in `words`, from `firsts` on."""

    words: Array
    firsts: Ints
    sizes: Ints
    is_full: Mask
    """Whether the stack goes on beyond the copy."""
    registers: Ints
    """A row for each sample, by the numbers of `rules`."""
    times: Ints


class WalkedFrames(NamedTuple):
    """One row for each frame; those of one sample come from the innermost outwards."""

    samples: Ints
    addresses: Ints
    is_interpreted: Mask
    methods: Ints
    bytecodes: Ints
    """Of an interpreted frame: its `Method`, and the bytecode pointer that the frame holds."""
    live_bytecodes: Ints
    """Of an interrupted frame: the register that mostly has a newer bytecode pointer."""

    def where(self, rows: Ints | Mask) -> "WalkedFrames":
        return WalkedFrames._make(column[rows] for column in self)


class Walked(NamedTuple):
    frames: WalkedFrames
    endings: Ints
    in_agent_hook: Mask


def walk(copies: Copies, code: ProcessCode) -> Walked:
    """Returns the frames of the samples, and why each of their stacks ends."""
    walker = _Walker(copies, code)
    for depth in range(DEEPEST):
        if not walker.step(is_innermost=not depth):
            break
    frames = WalkedFrames(*map(np.concatenate, zip(*walker.levels, strict=True)))
    return Walked(frames, walker.endings, walker.in_agent_hook)


class _Step(NamedTuple):
    """Where the rules lead, for each of the stacks that were asked about."""

    registers: Ints
    stops: Ints
    rules: Ints
    endings: Ints


class _Walker:
    def __init__(self, copies: Copies, code: ProcessCode) -> None:
        count = len(copies.times)
        self._copies = copies
        self._code = code
        self._bottoms = copies.registers[:, RSP].copy()
        ends_at_page = ((self._bottoms + WORD * copies.sizes) % PAGE == 0) & (copies.sizes > 0)
        self._endings_beyond_copy = np.select(
            [copies.is_full, ends_at_page],
            [Ending.CUT, Ending.UNTOUCHED_PAGE],
            Ending.UNKNOWN_CALLER,
        )
        self.levels: list[WalkedFrames] = []
        self.endings = np.full(count, Ending.CUT)
        self.in_agent_hook = np.zeros(count, np.bool_)
        # These have a row for each stack that has not ended.
        self._samples = np.arange(count)
        self._registers = copies.registers
        self._stops = np.full(count, Stop.INTERRUPTED)
        self._rules = code.rules_at(self._registers[:, RIP], copies.times, self._stops)
        self._has_moved = np.ones(count, np.bool_)

    def step(self, is_innermost: bool) -> bool:
        """Notes the current frames and moves on to their callers. Returns whether there are any."""
        table = self._code.table
        flags = table.flags[self._rules]
        self._note_frames(flags, is_innermost)
        step = self._apply(np.arange(len(flags)), self._rules)
        failed = (step.endings == Ending.UNKNOWN_CALLER) | (step.endings == Ending.UNTOUCHED_PAGE)
        if len(again := np.flatnonzero(failed & (flags["or_frame_pointer"] != 0))):
            retried = self._apply(again, np.full(len(again), table.frame_pointer))
            for column, new in zip(step, retried, strict=True):
                column[again] = new
        going_on = step.endings == Ending.NOT_YET
        self.endings[self._samples[~going_on]] = step.endings[~going_on]
        self._has_moved = (step.registers[:, RSP] > self._registers[:, RSP])[going_on]
        self._samples = self._samples[going_on]
        self._registers = step.registers[going_on]
        self._stops = step.stops[going_on]
        self._rules = step.rules[going_on]
        return len(self._samples) > 0

    def _note_frames(self, flags: Array, is_innermost: bool) -> None:
        self.in_agent_hook[self._samples[flags["is_agent_hook"] != 0]] = True
        is_interpreted = flags["shows"] == Contribution.INTERPRETED_METHOD
        state = np.zeros((len(flags), 2), np.int64)
        shown = flags["shows"] < Contribution.NOTHING
        if len(rows := np.flatnonzero(is_interpreted)):
            asked = self._samples[rows], self._registers[rows], self._rules[rows]
            state[rows], excess = self._values(*asked, rules.INTERPRETER_STATE)
            shown[rows] = excess[:, 0] <= 0  # Otherwise its method lies beyond the copy.
        live = self._registers[:, R13] * (self._stops == Stop.INTERRUPTED)
        addresses = self._registers[:, RIP]
        level = WalkedFrames(
            self._samples, addresses, is_interpreted, state[:, 0], state[:, 1], live
        )
        self.levels.append(level.where(shown | is_innermost))

    def _apply(self, rows: Ints, numbers: Ints) -> _Step:
        """Applies the rules `numbers` to some of the stacks that have not ended."""
        table = self._code.table
        samples = self._samples[rows]
        registers = self._registers[rows]
        flags = table.flags[numbers]
        is_last_in_chain = (numbers == table.frame_pointer) & (registers[:, RBP] == 0)

        base, base_excess = self._values(samples, registers, numbers, rules.STACK_POINTER)
        registers[:, CFA] = base[:, 0]
        restored, excess = self._values(samples, registers, numbers, rules.CALLERS_REGISTERS)
        growth = registers[:, CFA] - registers[:, RSP]
        # What lies below the stack pointer is not in the copy, but has been restored already.
        registers[:, _RESTORED] = np.where(excess < 0, registers[:, _RESTORED], restored)
        registers[:, RSP] = registers[:, CFA]

        lacking = np.where(base_excess[:, 0], base_excess[:, 0], excess[:, 0])
        is_beyond = (lacking > 0) & (lacking < LARGEST_FRAME)
        is_sound = (lacking == 0) & ((growth > 0) | ((growth == 0) & self._has_moved[rows]))
        # Of several reasons to end, the last one counts.
        endings = np.where(is_sound, Ending.NOT_YET, Ending.UNKNOWN_CALLER)
        endings[is_beyond] = self._endings_beyond_copy[samples[is_beyond]]
        endings[is_last_in_chain] = Ending.FINISHED
        np.copyto(endings, flags["ending"], where=flags["ending"] != Ending.NOT_YET)
        stops = flags["caller"].astype(np.int64)
        callers = np.zeros_like(numbers)
        alive = np.flatnonzero(endings == Ending.NOT_YET)
        times = self._copies.times[samples[alive]]
        callers[alive] = self._code.rules_at(registers[alive, RIP], times, stops[alive])
        endings[alive[table.flags["shows"][callers[alive]] == Contribution.NO_CODE]] = (
            Ending.UNKNOWN_CALLER
        )
        return _Step(registers, stops, callers, endings)

    def _values(
        self, samples: Ints, registers: Ints, numbers: Ints, columns: slice
    ) -> tuple[Ints, Ints]:
        """Some values of the rules; and by how many bytes each lies above the copy, or -1 below."""
        table = self._code.table
        values = np.take_along_axis(registers, table.registers[numbers, columns], axis=1)
        values += table.offsets[numbers, columns]
        excess = np.zeros_like(values)
        loaded = np.flatnonzero(table.loaded[numbers, columns])
        readers = samples[loaded // values.shape[1]]
        distances = values.flat[loaded] - self._bottoms[readers]
        above = np.maximum(distances + WORD - WORD * self._copies.sizes[readers], 0)
        above[(distances < 0) | (distances % WORD != 0)] = -1
        words = self._copies.words.take(
            self._copies.firsts[readers] + distances // WORD, mode="clip"
        )
        np.put(values, loaded, words * (above == 0))
        np.put(excess, loaded, above)
        return values, excess
