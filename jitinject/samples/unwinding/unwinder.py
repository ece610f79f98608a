"""Turns the copied stacks of one process at a time into frames.

unwinder ─► finishing ─► walking ─► process_code ─► native_code (unwind tables), jit_code (dumps)
    └─► the runtime, for the lines of interpreted frames
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from jitinject import runtimes
from jitinject.codemap.code_map import CodeMap
from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.perfdata.copied_samples import CopiedSamples, machine_of
from jitinject.formats.perfdata.layouts import Abi
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.walk import Window
from jitinject.machines.architecture import Architecture
from jitinject.machines.rules import IP, WORD, Ending, RuleTable
from jitinject.runtimes.runtime import Interpreted
from jitinject.samples.unwinding.copies import Copies
from jitinject.samples.unwinding.finishing import Stacks, stacks_of
from jitinject.samples.unwinding.jit_code import JitCode
from jitinject.samples.unwinding.native_code import UnwindTables
from jitinject.samples.unwinding.outcome import EndingCounts
from jitinject.samples.unwinding.process_code import ProcessCode
from jitinject.samples.unwinding.walking import WalkedFrames
from jitinject.support.arrays import Ints, groups
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.run import Run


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
        self._binaries = UnwindTables(code.survey.recording, run.files, run.caches, machine)
        self._table = RuleTable(machine.preserved, machine.by_frame_pointer)
        self._jit_code = [JitCode(file, machine) for file in code.catalog.files]
        self._code_of = cache(self._read_code)
        self._interpreted_in = cache(self._read_interpreted)

    def stacks(
        self, process: Process, window: Window, samples: CopiedSamples, times: Ints
    ) -> UnwoundStacks:
        found = stacks_of(_copies(self._machine, window, samples, times), self._code_of(process))
        self._count(found, samples)
        frames = found.frames
        lines = self._lines_of(process, frames, times)
        return UnwoundStacks(frames.walks, frames.addresses, lines, found.endings)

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
        outcome.missing_binaries.update(dict.fromkeys(self._binaries.missing))

    def _read_code(self, process: Process) -> ProcessCode:
        space = self._code.timeline.space(process)
        return ProcessCode(space, self._jit_code, self._binaries, self._table)

    def _read_interpreted(self, process: Process) -> Interpreted | None:
        """By the latest dump that describes frames, of the process or of one that it came from."""
        lineage = [one for one, _ in process.lineage()]
        uses = [use for use in self._code.catalog.dumps if use.process in lineage]
        for use in sorted(uses, key=lambda use: use.dump.time, reverse=True):
            if frames := runtimes.own_frames(use.dump):
                return frames.interpreted(use.clock.convert)
        return None


def _copies(machine: Architecture, window: Window, samples: CopiedSamples, times: Ints) -> Copies:
    """A 32-bit process has frames of another form, so its copies count as empty."""
    registers = np.zeros((len(times), machine.registers - IP), np.int64)
    for mask, own in groups(samples.register_masks):
        firsts = samples.state_starts[own] + 1
        for bit, register in machine.from_perf.items():
            if mask >> bit & 1:
                before = (mask & (1 << bit) - 1).bit_count()
                registers[own, register] = window.words[firsts + before]
    is_wide = samples.abis != Abi.BITS_32
    sizes = samples.copy_sizes * is_wide
    is_full = samples.is_full & is_wide
    return Copies(machine, window.words, samples.copy_starts, sizes, is_full, registers, times)
