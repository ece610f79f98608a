"""Walks the stacks of a window's samples, process by process. A fork can do this part."""

from typing import NamedTuple

import numpy as np

from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata.copied_samples import CopiedSamples, copied_samples, without_copies
from jitinject.formats.perfdata.fields import stamps
from jitinject.formats.perfdata.layouts import Abi
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.walk import Window
from jitinject.machines import rules
from jitinject.machines.rules import RIP, RuleTable
from jitinject.samples.unwinding.copies import Copies
from jitinject.samples.unwinding.finishing import Stacks, stacks_of
from jitinject.samples.unwinding.jit_code import JitCode
from jitinject.samples.unwinding.native_code import UnwindTables
from jitinject.samples.unwinding.process_code import ProcessCode
from jitinject.support.arrays import Ints, groups
from jitinject.support.source import Source

PERF_REGISTERS = {
    **dict(enumerate((rules.RAX, rules.RBX, rules.RCX, rules.RDX, rules.RSI, rules.RDI))),
    6: rules.RBP,
    7: rules.RSP,
    8: RIP,
    **{16 + number: rules.R8 + number for number in range(8)},
}
"""From the bit that perf has for a register, to our number for it."""


class ProcessStacks(NamedTuple):
    process: int
    """Its place among the survey's processes."""
    rows: Ints
    """Its samples, among the window's `CopiedSamples`."""
    times: Ints
    walked: Stacks


class WalkedWindow(NamedTuple):
    window: Window
    """Without registers and copies, and so small enough to be sent to another process."""
    payload: Source
    samples: CopiedSamples | None
    stacks: list[ProcessStacks]
    missing_binaries: list[str]


class Unwinder:
    def __init__(
        self,
        survey: Survey,
        catalog: Catalog,
        timeline: Timeline,
        binaries: UnwindTables,
        pids: frozenset[int] | None,
    ) -> None:
        self._survey = survey
        self._timeline = timeline
        self._binaries = binaries
        self._pids = pids
        self._numbers = {process: number for number, process in enumerate(survey.processes)}
        self._table = RuleTable()
        self._jit_code = [JitCode(file) for file in catalog.files]
        self._code: dict[Process, ProcessCode] = {}

    def walked(self, window: Window) -> WalkedWindow:
        recording = self._survey.recording
        data_size = len(window.data)
        payload = recording.stream.part(window.offset + data_size, window.size - data_size)
        if not (samples := copied_samples(window, recording.events)):
            return WalkedWindow(window, payload, None, [], [])
        asked = np.flatnonzero(samples.abis)
        pids, times = (one[samples.records[asked]] for one in stamps(window, recording.events))
        stacks = []
        for process, own in self._survey.processes.sort(pids, times):
            if self._pids is None or process.pid in self._pids:
                rows = asked[own]
                walked = stacks_of(
                    _copies(window, samples, rows, times[own]), self._code_of(process)
                )
                stacks.append(ProcessStacks(self._numbers[process], rows, times[own], walked))
        window, samples = without_copies(window, samples)
        return WalkedWindow(window, payload, samples, stacks, self._binaries.missing)

    def _code_of(self, process: Process) -> ProcessCode:
        if process not in self._code:
            space = self._timeline.space(process)
            self._code[process] = ProcessCode(space, self._jit_code, self._binaries, self._table)
        return self._code[process]


def _copies(window: Window, samples: CopiedSamples, rows: Ints, times: Ints) -> Copies:
    """A 32-bit process has frames of another form, so its copies count as empty."""
    registers = np.zeros((len(rows), rules.REGISTERS), np.int64)
    for mask, own in groups(samples.register_masks[rows]):
        firsts = samples.state_starts[rows[own]] + 1
        for bit, register in PERF_REGISTERS.items():
            if mask >> bit & 1:
                before = (mask & (1 << bit) - 1).bit_count()
                registers[own, register] = window.words[firsts + before]
    is_wide = samples.abis[rows] != Abi.BITS_32
    sizes = samples.copy_sizes[rows] * is_wide
    is_full = samples.is_full[rows] & is_wide
    return Copies(window.words, samples.copy_starts[rows], sizes, is_full, registers, times)
