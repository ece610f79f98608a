"""Writes walked stacks into their samples as call chains, and counts how they have ended."""

import numpy as np

from jitinject.codemap.discovery.catalog import Catalog
from jitinject.formats.jitdump.code import MADE_UP_CODE, MADE_UP_ENDINGS
from jitinject.formats.jitdump.jvm_methods import SourceLine
from jitinject.formats.perfdata.copied_samples import CopiedSamples, with_chains
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.walk import Window
from jitinject.machines.rules import WORD, Ending
from jitinject.rewriting.synthetic_code import INTERPRETER_LEVEL, UNKNOWN_LEVEL, MadeUpCode
from jitinject.samples.unwinding.interpreted import InterpretedMethods
from jitinject.samples.unwinding.outcome import LAST_FRAMES, EndingCounts
from jitinject.samples.unwinding.unwinder import ProcessStacks, WalkedWindow
from jitinject.samples.unwinding.walking import WalkedFrames
from jitinject.support.arrays import Ints, joined


class ChainWriter:
    def __init__(self, survey: Survey, catalog: Catalog, keeps_ips: bool) -> None:
        self._keeps_ips = keeps_ips
        self.outcome = EndingCounts()
        self._processes = list(survey.processes)
        self._catalog = catalog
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

    def records_of(self, walked: WalkedWindow) -> bytes | memoryview:
        """Returns the window's records with their chains. The window itself is changed."""
        window = walked.window
        if not (samples := walked.samples):
            return window.data.data
        self.outcome.missing_binaries.update(dict.fromkeys(walked.missing_binaries))
        holders = []
        frames = []
        for stacks in walked.stacks:
            process = self._processes[stacks.process]
            self._count(process, stacks, samples)
            ips = stacks.walked.frames.addresses[: len(stacks.rows)].copy()
            numbers, addresses = self._chains(process, stacks)
            if not self._keeps_ips:
                _replace_ips(window, samples.ip_words[stacks.rows], ips, addresses[: len(ips)])
            elif len(moved := np.flatnonzero(ips != addresses[: len(ips)])):
                numbers, addresses = np.append(moved, numbers), np.append(ips[moved], addresses)
            holders.append(stacks.rows[numbers])
            frames.append(addresses)
        holder = joined(holders)
        depths = np.bincount(holder, minlength=len(samples.records))
        by_sample = np.argsort(holder, kind="stable")
        return with_chains(window, samples, joined(frames)[by_sample], depths)

    def _chains(self, process: Process, stacks: ProcessStacks) -> tuple[Ints, Ints]:
        """The sample and the address of each frame. The innermost frames of all come first."""
        frames, endings, *_ = stacks.walked
        if frames.is_interpreted.any():
            self._name_interpreted(process, frames, stacks.times)
        unfinished = np.flatnonzero(endings != Ending.FINISHED)
        if len(unfinished):
            self._unfinished[process] = None
        last_frames = self._last_frames[endings[unfinished]]
        return np.append(frames.walks, unfinished), np.append(frames.addresses, last_frames)

    def _name_interpreted(self, process: Process, frames: WalkedFrames, times: Ints) -> None:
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
        frames.addresses[rows], is_named = self._methods[process].addresses_of(
            interpreted, times[interpreted.walks]
        )
        self.outcome.with_unnamed_interpreted += len(np.unique(interpreted.walks[~is_named]))

    def _count(self, process: Process, stacks: ProcessStacks, samples: CopiedSamples) -> None:
        outcome = self.outcome
        _, endings, in_agent_hook, dead_ends = stacks.walked
        outcome.dead_ends.update(dead_ends)
        outcome.endings += np.bincount(endings, minlength=len(Ending))
        outcome.in_agent_hook += int(np.count_nonzero(in_agent_hook))
        if len(cut := stacks.rows[endings == Ending.CUT]):
            outcome.cut_bytes += WORD * int(samples.copy_sizes[cut].sum())


def _replace_ips(window: Window, ip_words: Ints, old: Ints, new: Ints) -> None:
    """A sample that was taken in the interpreter gets the address of its method."""
    is_users = (ip_words > 0) & (window.words[ip_words] == old)
    window.words[ip_words[is_users]] = new[is_users]
