"""Builds a profile from a recording: first its stacks, and then their names."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from jitinject.codemap.code_map import CodeMap
from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.survey import Survey
from jitinject.profile.metadata import metadata_of, setting_of, shown_name
from jitinject.profile.profile import Profile
from jitinject.samples.locations import Content
from jitinject.samples.perf_script import PerfScript
from jitinject.samples.printed import read_printed
from jitinject.samples.quality import StackCounts, judge_stacks
from jitinject.samples.table import SampleTable, StackTable
from jitinject.samples.threads import Thread, thread_names
from jitinject.samples.trace import Trace
from jitinject.support.arrays import Array
from jitinject.support.arrays.tree import DEPTH, Outline, Tree, merged_in_turns
from jitinject.support.errors import JitinjectError
from jitinject.support.heap import give_back_free_memory
from jitinject.support.report import Kind, Notices
from jitinject.support.run import Run
from jitinject.symbols.binaries import Binaries
from jitinject.symbols.elf_files import ElfFiles
from jitinject.symbols.frames import ResolvedFrames
from jitinject.symbols.jit_code import JitSymbols
from jitinject.symbols.native.symbolizer import Symbolizer
from jitinject.symbols.resolver import Resolver

MOST_INLINED_PER_NODE = 32
ALWAYS_ALLOWED = 1 << 22
"""Real programs have two or three frames for each address. A dump may claim a thousand."""


class Builder:
    def __init__(self, survey: Survey, name: str, file: Path, folder: Path, run: Run) -> None:
        """`file` holds the recording that the user knows as `name`. `folder` is an empty one."""
        self._survey = survey
        self._name = name
        self._file = file
        self._run = run
        mappings = [record for record in survey.side_band if isinstance(record, Mapping)]
        binaries = Binaries(folder / "binaries", survey.recording, mappings, run.files)
        elf_files = ElfFiles(mappings, binaries)
        binaries.link_moved(elf_files.bases, Path(f"{file}.elf"))
        binaries.link_caches(run.caches)
        _require_some(elf_files.bases, binaries, shown_name(name))
        self._resolver = Resolver(binaries, elf_files)
        self._binaries = binaries

    def from_trace(
        self, trace: Trace, code: CodeMap, symbols: JitSymbols, with_all_lines: bool
    ) -> Profile:
        """The usual way. It uses the trace up."""
        survey = self._survey
        run = self._run
        if not trace.parts:
            raise _no_samples(self._name)
        caches = [*run.caches, self._binaries.folder]
        symbolizer = Symbolizer(survey, run.files, caches, with_all_lines)
        resolved = self._resolver.resolve_trace(trace, code, symbols, symbolizer, run.workers)
        give_back_free_memory()
        if not trace.is_unwound:  # The unwinder knows better what its stacks lack.
            _judge_callers(trace, code, run.notices)
        names = features.event_names(survey.recording.features, survey.recording.order)
        numbers = range(len(survey.recording.events.all))
        events = [names[n] if n < len(names) else f"event {n + 1}" for n in numbers]
        return self._profile(trace.parts, resolved, trace.threads, events, trace.is_unwound)

    def from_perf_script(self, program: str) -> Profile:
        """Has perf print every sample. The recording must be a rewritten one."""
        if not self._survey.samples:
            raise _no_samples(self._name)
        threads = thread_names(self._survey)
        perf = PerfScript(program, self._binaries.folder, self._binaries.options_for_symfs())
        found = read_printed(self._survey, self._file, threads, perf, self._run.progress)
        if not found.parts:
            raise _no_samples(self._name)
        resolved = self._resolver.resolve_printed(found.addresses)
        return self._profile(found.parts, resolved, found.threads, found.events)

    def _profile(
        self,
        parts: list[StackTable],
        resolved: ResolvedFrames,
        threads: list[Thread],
        events: list[str],
        is_unwound: bool = False,
    ) -> Profile:
        tree, samples = _with_frames(parts, resolved, self._run.notices)
        return Profile(
            metadata=metadata_of(self._survey, self._name, int(samples.time.min()), is_unwound),
            frames=resolved.table,
            tree=tree,
            samples=samples,
            threads=threads,
            events=events,
            gaps=self._resolver.gaps,
            setting=setting_of(self._survey, self._name, self._resolver.built),
        )


def _with_frames(
    parts: list[StackTable], resolved: ResolvedFrames, notices: Notices
) -> tuple[Tree, SampleTable]:
    """Puts each label's frames in its place, and makes one table of the parts, which it uses up."""
    _, numbers, counts = resolved
    if _are_too_deep([part.tree for part in parts], counts.astype(np.int32)):
        detail = "the stacks are too deep with all their inlined frames"
        advice = "Inlined methods count as part of their callers."
        notices.add(Kind.SHORTENED_CHAINS, detail, advice)
        numbers = numbers[(np.cumsum(counts) - counts)[counts > 0]]
        counts = np.minimum(counts, 1)
    tables = [part.samples for part in parts]

    def expanded() -> Iterator[tuple[Outline, Array]]:
        while parts:
            tree, samples, _ = parts.pop(0)
            outline, last_nodes = tree.expanded(numbers, counts)
            yield outline, last_nodes[samples.node]

    tree, nodes = merged_in_turns(expanded())
    give_back_free_memory()
    samples = SampleTable.joined(tables)._replace(node=nodes)
    tables.clear()
    give_back_free_memory()
    return tree, samples


def _are_too_deep(trees: Sequence[Tree], frames_of_label: Array) -> bool:
    allowed = ALWAYS_ALLOWED + MOST_INLINED_PER_NODE * sum(map(len, trees))
    for tree in trees:
        frames = frames_of_label[tree.labels]
        allowed -= int(frames.sum(dtype=np.int64))
        if allowed < 0 or tree.path_sums(frames).max() > np.iinfo(DEPTH).max // 4:
            return True
    return False


def _judge_callers(found: Trace, code: CodeMap, notices: Notices) -> None:
    """Warns as the rewrite does of a process whose stacks seldom reach its JIT frames."""
    is_jit_label = np.repeat(found.locations["content"] == Content.JIT_CODE, 2)
    all_samples = np.zeros(len(found.threads), np.int64)
    with_callers = np.zeros(len(found.threads), np.int64)
    for tree, samples, _ in found.parts:
        is_jit = is_jit_label[tree.labels]
        has_jit_callers = ((tree.path_sums(is_jit) > 1) & ~is_jit)[samples.node]
        all_samples += np.bincount(samples.thread, minlength=len(found.threads))
        with_callers += np.bincount(samples.thread[has_jit_callers], minlength=len(found.threads))
    pids = np.array([thread.pid for thread in found.threads])
    counts = []
    for process in code.timeline.layers:
        own = slice(*pids.searchsorted([process.pid, process.pid + 1]))
        total = StackCounts(
            int(all_samples[own].sum()), with_jit_caller=int(with_callers[own].sum())
        )
        counts.append((code.timeline.space(process), total))
    judge_stacks(counts, code.catalog.files, notices)


def _no_samples(name: str) -> JitinjectError:
    return JitinjectError(
        f"{shown_name(name)} has no samples. "
        "Record for longer, or more often with -F, while the program works."
    )


def _require_some(elf_files: Collection[bytes], binaries: Binaries, recording: str) -> None:
    if elf_files and not any(map(binaries.find, elf_files)):
        folder = os.fsdecode(os.path.dirname(next(iter(elf_files))))
        raise JitinjectError(
            f"the ELF files of {recording} are not in {folder}. "
            f"Put them into {recording}.elf, or give the recording that it was made from."
        )
