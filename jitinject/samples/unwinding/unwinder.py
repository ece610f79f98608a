"""Turns copied stacks into frames.

unwinder ─► finishing ─► walking ─► sampled_code ─► pieces ─► native_code, jit_code
    └─► the runtime, for the lines of interpreted frames
    └─► weaving, for the frames that `record` has read
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from jitinject import runtimes
from jitinject.codemap.binaries.finder import BinaryFinder
from jitinject.codemap.code_map import CodeMap
from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.perfdata.copied_samples import CopiedSamples, machine_of
from jitinject.formats.perfdata.layouts import Abi
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.walk import Window
from jitinject.machines.architecture import Architecture
from jitinject.machines.rules import IP, WORD, Ending
from jitinject.runtimes.runtime import Interpreted
from jitinject.samples.unwinding.copies import Copies
from jitinject.samples.unwinding.finishing import Stacks, stacks_of
from jitinject.samples.unwinding.jit_code import JitCode
from jitinject.samples.unwinding.outcome import EndingCounts
from jitinject.samples.unwinding.pieces import Pieces
from jitinject.samples.unwinding.sampled_code import MOST_PROCESSES, SampledCode
from jitinject.samples.unwinding.walking import WalkedFrames
from jitinject.samples.unwinding.weaving import Frames, Weaver
from jitinject.support.arrays import Ints, groups, joined
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.run import Run

Share = tuple[Process, Ints, Ints, Ints]
"""A process, the rows of its samples among the copied ones, their times and their tids."""


class UnwoundStacks(NamedTuple):
    """A row for each frame. Those of a sample come from the innermost outwards."""

    samples: Ints
    addresses: Ints
    lines: Ints
    """Of an interpreted frame, its line's number in `Unwinder.lines`; else `NOBODY`."""
    endings: Ints
    """One for each sample. The first so many rows are the samples' innermost frames."""


class Unwinder:
    def __init__(self, code: CodeMap, run: Run) -> None:
        machine = machine_of(code.survey.recording)
        assert machine
        self.lines = Numbering[SourceLine]()
        self.outcome = EndingCounts()
        self._code = code
        self._machine = machine
        ends = (one.end for process in code.survey.processes for one in process.mappings)
        self._address_mask = machine.address_mask(max(ends, default=1) - 1)
        binaries = BinaryFinder(code.survey.recording, run.files, run.caches)
        self._pieces = Pieces(
            [JitCode(one, machine) for one in code.catalog.files], binaries, machine
        )
        read = code.catalog.read_frames
        self._weaver = Weaver(read, self.lines) if read else None
        self._interpreted_in = cache(self._read_interpreted)

    def stacks(
        self, window: Window, samples: CopiedSamples, shares: Sequence[Share]
    ) -> Iterator[UnwoundStacks]:
        """Yields those of each share. All are walked together, since a step costs the same."""
        for first in range(0, len(shares), MOST_PROCESSES):
            some = shares[first : first + MOST_PROCESSES]
            processes, rows, times, tids = map(list, zip(*some, strict=True))
            own = samples.where(joined(rows))
            code = SampledCode(self._pieces, [*map(self._code.timeline.space, processes)], times)
            found = stacks_of(_copies(self._machine, window, own, self._address_mask), code)
            if weaver := self._weaver:
                read = weaver.rows_of(joined(times), joined(tids))
                found.endings[weaver.are_whole(read)] = Ending.FINISHED
            self._count(found, own)
            done = 0
            for number, walked in groups(code.processes[found.frames.walks]):
                frames = found.frames.where(walked)
                frames.walks[:] -= done
                lines = self._lines_of(processes[number], frames, times[number])
                stacks = Frames(frames.walks, frames.addresses, lines)
                its = slice(done, done := done + len(times[number]))
                if weaver:
                    stacks = weaver.woven(read[its], stacks, frames.stack_pointers)
                yield UnwoundStacks(*stacks, found.endings[its])

    def _lines_of(self, process: Process, frames: WalkedFrames, times: Ints) -> Ints:
        lines = np.full(len(frames.walks), NOBODY)
        rows = np.flatnonzero(frames.is_interpreted)
        if len(rows) and (interpreted := self._interpreted_in(process)):
            own = frames.where(rows)
            lines[rows] = interpreted.lines_of(
                own.methods, own.bytecodes, own.live_bytecodes, times[own.walks], self.lines
            )
            unnamed = own.walks[lines[rows] == NOBODY]
            self.outcome.with_unnamed_interpreted += len(np.unique(unnamed))
        return lines

    def _count(self, found: Stacks, samples: CopiedSamples) -> None:
        outcome = self.outcome
        outcome.dead_ends.update(found.dead_ends)
        outcome.endings += np.bincount(found.endings, minlength=len(Ending))
        outcome.in_agent_hook += int(np.count_nonzero(found.in_agent_hook))
        outcome.cut_bytes += WORD * int(samples.copy_sizes[found.endings == Ending.CUT].sum())
        outcome.missing_binaries.update(dict.fromkeys(self._pieces.missing_binaries()))

    def _read_interpreted(self, process: Process) -> Interpreted | None:
        """By the latest dump that describes frames, of the process or of one that it came from."""
        lineage = [one for one, _ in process.lineage()]
        uses = [use for use in self._code.catalog.dumps if use.process in lineage]
        for use in sorted(uses, key=lambda use: use.dump.time, reverse=True):
            if frames := runtimes.own_frames(use.dump):
                return frames.interpreted(use.clock.convert)
        return None


def _copies(
    machine: Architecture, window: Window, samples: CopiedSamples, address_mask: int
) -> Copies:
    """A 32-bit process has frames of another form, so its copies count as empty."""
    registers = np.zeros((len(samples.abis), machine.registers - IP), np.int64)
    for mask, own in groups(samples.register_masks):
        firsts = samples.state_starts[own] + 1
        for bit, register in machine.from_perf.items():
            if mask >> bit & 1:
                before = (mask & (1 << bit) - 1).bit_count()
                registers[own, register] = window.words[firsts + before]
    is_wide = samples.abis != Abi.BITS_32
    sizes = samples.copy_sizes * is_wide
    is_full = samples.is_full & is_wide
    return Copies(
        machine, window.words, samples.copy_starts, sizes, is_full, registers, address_mask
    )
