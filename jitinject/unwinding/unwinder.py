"""Gives the samples of a window their call chains, process by process."""

import numpy as np

from jitinject import runtimes
from jitinject.arrays import Ints, groups, joined
from jitinject.discovery.catalog import Catalog
from jitinject.jitdump.code import MADE_UP_CODE, MADE_UP_ENDINGS
from jitinject.jitdump.jvm_methods import SourceLine
from jitinject.perfdata.copied_samples import CopiedSamples, copied_samples, with_chains
from jitinject.perfdata.fields import stamps
from jitinject.perfdata.layouts import REGS_ABI_32
from jitinject.perfdata.processes import Process
from jitinject.perfdata.survey import Survey
from jitinject.perfdata.walk import Window
from jitinject.runtimes import jvm
from jitinject.timeline.history import Timeline
from jitinject.unwinding import rules
from jitinject.unwinding.interpreted import InterpretedMethods
from jitinject.unwinding.jit_code import JitCode
from jitinject.unwinding.made_up import INTERPRETER_LEVEL, UNKNOWN_LEVEL, MadeUpCode
from jitinject.unwinding.native_code import Binaries
from jitinject.unwinding.outcome import LAST_FRAMES, Outcome
from jitinject.unwinding.process_code import ProcessCode
from jitinject.unwinding.rules import RIP, WORD, Ending, RuleTable
from jitinject.unwinding.walking import Copies, Frames, Walked, walk

PERF_REGISTERS = {
    **dict(enumerate((rules.RAX, rules.RBX, rules.RCX, rules.RDX, rules.RSI, rules.RDI))),
    6: rules.RBP,
    7: rules.RSP,
    8: RIP,
    **{16 + number: rules.R8 + number for number in range(8)},
}
"""From the bit that perf has for a register, to our number for it."""


class Unwinder:
    def __init__(
        self,
        survey: Survey,
        catalog: Catalog,
        timeline: Timeline,
        binaries: Binaries,
        pids: frozenset[int] | None,
    ) -> None:
        self.outcome = Outcome()
        self._survey = survey
        self._catalog = catalog
        self._timeline = timeline
        self._binaries = binaries
        self._pids = pids
        self._table = RuleTable()
        self._jit_code = [JitCode(file) for file in catalog.files]
        self._code: dict[Process, ProcessCode] = {}
        self._methods: dict[Process, InterpretedMethods] = {}

        self._interpreted = MadeUpCode("the interpreted methods", MADE_UP_CODE, INTERPRETER_LEVEL)
        self._interpreted.address_of(SourceLine(b"Interpreter", None, 0))  # marks it as a JVM's
        self._endings = MadeUpCode("the ends of stacks", MADE_UP_ENDINGS, UNKNOWN_LEVEL)
        self._last_frames = np.zeros(len(Ending), np.int64)
        for ending, name in LAST_FRAMES.items():
            self._last_frames[ending] = self._endings.address_of(SourceLine(name, None, 0))
        self._unfinished: dict[Process, None] = {}

    def made_up_code(self) -> list[tuple[MadeUpCode, list[Process]]]:
        """Each kind of made-up code, with the processes whose chains hold it."""
        return [(self._interpreted, [*self._methods]), (self._endings, [*self._unfinished])]

    @property
    def relied_on_jvm_frame_pointers(self) -> bool:
        """Whether a JVM's dump lacks the sizes of frames, as those of other agents do."""
        uses = self._catalog.dumps
        lacking = (use.dump for use in uses if not self._jit_code[use.file].has_frame_sizes)
        return any(runtimes.writer_of(dump) is jvm.RUNTIME for dump in lacking)

    def unwound(self, window: Window) -> bytes | memoryview:
        """The window's records, with chains in place of copies. The window itself is changed."""
        events = self._survey.recording.events
        if not (samples := copied_samples(window, events)):
            return window.data.data
        asked = np.flatnonzero(samples.abis)
        pids, times = (column[samples.records[asked]] for column in stamps(window, events))
        holders = []
        frames = []
        for process, own in self._survey.processes.sort(pids, times):
            if self._pids is None or process.pid in self._pids:
                rows = asked[own]
                copies = _copies(window, samples, rows, times[own])
                numbers, addresses = self._chains(process, copies)
                _point_ips(window, samples.ip_words[rows], copies, addresses[: len(rows)])
                holders.append(rows[numbers])
                frames.append(addresses)
        holder = joined(holders)
        depths = np.bincount(holder, minlength=len(samples.records))
        return with_chains(
            window, samples, joined(frames)[np.argsort(holder, kind="stable")], depths
        )

    def _chains(self, process: Process, copies: Copies) -> tuple[Ints, Ints]:
        """The sample and the address of each frame. The innermost frames of all come first."""
        if process not in self._code:
            space = self._timeline.space(process)
            self._code[process] = ProcessCode(space, self._jit_code, self._binaries, self._table)
        walked = walk(copies, self._code[process])
        frames = walked.frames
        if frames.is_interpreted.any():
            self._name_interpreted(process, frames, copies.times)
        self._count(process, copies, walked)
        unfinished = np.flatnonzero(walked.endings != Ending.FINISHED)
        if len(unfinished):
            self._unfinished[process] = None
        last_frames = self._last_frames[walked.endings[unfinished]]
        return np.append(frames.samples, unfinished), np.append(frames.addresses, last_frames)

    def _name_interpreted(self, process: Process, frames: Frames, times: Ints) -> None:
        """Replaces the addresses of the interpreted frames."""
        if process not in self._methods:
            lineage = [one for one, _ in process.lineage()]
            uses = [use for use in self._catalog.dumps if use.process in lineage]
            if not uses:
                return
            use = max(uses, key=lambda use: (len(use.dump.index.jvm_methods) > 0, use.dump.time))
            self._methods[process] = InterpretedMethods(use, self._interpreted)
        rows = np.flatnonzero(frames.is_interpreted)
        interpreted = frames.where(rows)
        methods = self._methods[process]
        frames.addresses[rows], is_named = methods.addresses_of(
            interpreted, times[interpreted.samples]
        )
        self.outcome.with_unnamed_interpreted += len(np.unique(interpreted.samples[~is_named]))

    def _count(self, process: Process, copies: Copies, walked: Walked) -> None:
        outcome = self.outcome
        outcome.endings += np.bincount(walked.endings, minlength=len(Ending))
        outcome.in_agent_hook += int(np.count_nonzero(walked.in_agent_hook))
        if (is_cut := walked.endings == Ending.CUT).any():
            outcome.cut_bytes += WORD * int(copies.sizes[is_cut].sum())
            if runtime := runtimes.running_in(one.path for one in process.memory()):
                outcome.cut_runtimes.add(runtime)


def _copies(window: Window, samples: CopiedSamples, rows: Ints, times: Ints) -> Copies:
    """A 32-bit process has frames of another form, so its copies count as empty."""
    registers = np.zeros((len(rows), rules.REGISTERS), np.int64)
    for mask, own in groups(samples.register_masks[rows]):
        firsts = samples.state_starts[rows[own]] + 1
        for bit, register in PERF_REGISTERS.items():
            if mask >> bit & 1:
                registers[own, register] = window.words[
                    firsts + (mask & (1 << bit) - 1).bit_count()
                ]
    is_wide = samples.abis[rows] != REGS_ABI_32
    sizes = samples.copy_sizes[rows] * is_wide
    is_full = samples.is_full[rows] & is_wide
    return Copies(window.words, samples.copy_starts[rows], sizes, is_full, registers, times)


def _point_ips(window: Window, ip_words: Ints, copies: Copies, innermost: Ints) -> None:
    """A sample that was taken in the interpreter gets the address of its method."""
    is_users = (ip_words > 0) & (window.words[ip_words] == copies.registers[:, RIP])
    window.words[ip_words[is_users]] = innermost[is_users]
