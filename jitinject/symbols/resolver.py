"""Gives every label of a stack tree its frames, each from the place that knows it best.

| the location lies in | its frames come from |
| --- | --- |
| code that a dump or a perf map describes | `jit_code.py` |
| an ELF file of an earlier rewrite | `elf_files.py` |
| a binary, the kernel, or anything else | perf, which is asked once, and works meanwhile |
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from jitinject.arrays import Array, Ints, groups, joined, runs
from jitinject.arrays.ownership import NOBODY
from jitinject.perfdata.processes import Process
from jitinject.stacks.locations import mappings_of
from jitinject.stacks.perf_script import NamedAddress
from jitinject.symbols.binaries import Binaries
from jitinject.symbols.compilations import namesakes
from jitinject.symbols.elf_files import ElfFiles
from jitinject.symbols.frames import (
    COMPILATION,
    FRAME,
    Code,
    Frame,
    FrameCollector,
    Method,
    ResolvedFrames,
)
from jitinject.symbols.functions import Readers
from jitinject.symbols.jit_code import jit_stacks
from jitinject.symbols.named_addresses import frames_of
from jitinject.symbols.stable_names import give_stable_names
from jitinject.timeline.history import Timeline


@dataclass
class SymbolGaps:
    """What could not be named in full."""

    lacks_inlined_frames: bool = False
    missing_files: list[str] = field(default_factory=list)
    """ELF files with sampled JIT code."""
    missing_binaries: list[str] = field(default_factory=list)
    """Native binaries with sampled code."""


class Resolver:
    """Call one of the two `resolve` methods, once."""

    def __init__(self, binaries: Binaries, elf_files: ElfFiles) -> None:
        self.gaps = SymbolGaps()
        self._binaries = binaries
        self._elf_files = elf_files
        self._collector = FrameCollector()
        self._labels: dict[bytes, list[int]] = defaultdict(list)
        self._frames: dict[bytes, list[Frame]] = defaultdict(list)
        """Both by the path of the binary."""

    def resolve_locations(
        self,
        labels: Ints,
        locations: Array,
        processes: Sequence[Process],
        timeline: Timeline,
        readers: Readers,
        ask_perf: Callable[[Array], list[NamedAddress]],
    ) -> ResolvedFrames:
        """Takes the labels of `stacks/chains.py` that a tree holds, in ascending order."""
        own = locations[labels >> 1]
        is_jit = own["content"] >= 0
        asked = np.delete(
            labels, np.append(np.flatnonzero(is_jit), self._read(labels, own, processes))
        )
        different, location_of_asked = np.unique(asked >> 1, return_inverse=True)
        with ThreadPoolExecutor(1) as thread:
            answers = thread.submit(ask_perf, locations[different])
            if is_jit.any():
                self._add_jit_code(labels[is_jit], own[is_jit], processes, timeline, readers)
            named = answers.result()
        self._add_named(asked.tolist(), [named[one] for one in location_of_asked.tolist()])
        return self._finished(2 * len(locations))

    def resolve_printed(self, hits: Sequence[tuple[NamedAddress, bool]]) -> ResolvedFrames:
        """Label `i` is `hits[i]`: what perf printed, and whether that is a return address."""
        by_binary: dict[bytes, list[int]] = defaultdict(list)
        for label, (named, _) in enumerate(hits):
            by_binary[named.binary].append(label)
        for binary, labels in by_binary.items():
            own = [hits[label] for label in labels]
            is_ours = binary in self._elf_files.bases
            if frames := is_ours and self._elf_files.frames_of_printed(binary, own):
                self._add(binary, labels, frames)
            else:
                self._add_named(labels, [named for named, _ in own])
        return self._finished(len(hits))

    def _read(self, labels: Ints, locations: Array, processes: Sequence[Process]) -> Ints:
        """Adds the frames that lie in our own ELF files. Returns their positions in `labels`."""
        rows_in: dict[bytes, list[Ints]] = defaultdict(list)
        offsets = locations["address"].copy()
        for memory, rows in groups(locations["memory"]) if self._elf_files.bases else ():
            mappings = processes[memory].memory() if memory >= 0 else None
            for number, within in groups(mappings_of(locations[rows])):
                if mappings and number != NOBODY and mappings[number].name in self._elf_files.bases:
                    mapping = mappings[number]
                    offsets[rows[within]] -= mapping.start - mapping.pgoff % 2**62
                    rows_in[mapping.name].append(rows[within])
        done = []
        for name, parts in rows_in.items():
            rows = joined(parts)
            hits = list(zip(offsets[rows].tolist(), (labels[rows] & 1).tolist(), strict=True))
            if frames := self._elf_files.frames_at(name, hits):
                self._add(name, labels[rows].tolist(), frames)
                done.append(rows)
        return joined(done)

    def _add_jit_code(
        self,
        labels: Ints,
        locations: Array,
        processes: Sequence[Process],
        timeline: Timeline,
        readers: Readers,
    ) -> None:
        """The locations are in the order of their processes."""
        sampled = []
        compiled = []
        for memory, own in groups(locations["memory"]):
            space = timeline.space(processes[memory])
            sampled.append(space.placements(locations["content"][own]))
            compiled.append((space.process.pid, namesakes(space, sampled[-1], readers)))
        # The first byte of each compilation is looked up along with the hits, to learn its method.
        loads = np.concatenate([own for _, own in compiled])
        addresses = np.append(locations["address"], loads["start"])
        is_return = np.append(labels & 1, np.zeros(len(loads), np.int64))
        stacks = jit_stacks(readers, np.concatenate([*sampled, loads]), addresses, is_return)
        names = (Method(name.decode(errors="replace")) for name in stacks.sources.methods)
        paths = [path.decode(errors="replace") for path in stacks.sources.paths]
        rows = np.empty(len(stacks.frames), FRAME)
        rows["method"] = self._collector.methods.of(names)[stacks.frames["method"]]
        rows["code"] = np.where(stacks.frames["inlined"], Code.INLINED, Code.JIT)
        rows["file"] = self._collector.files.of([*paths, ""])[stacks.frames["file"]]
        rows["line"] = stacks.frames["line"]
        rows["tier"] = stacks.frames["tier"]
        ends = np.cumsum(stacks.depths)
        of_hits, of_loads = np.split(stacks.stack_of_hit, [len(labels)])
        depths = stacks.depths[of_hits]
        frames = runs(ends[of_hits] - depths, depths)
        self._collector.add_rows(np.repeat(labels, depths)[::-1], rows[frames[::-1]])

        outermost = rows[ends[of_loads] - 1]
        self._collector.compilations = compilations = np.empty(len(loads), COMPILATION)
        compilations["method"] = outermost["method"]
        compilations["pid"] = joined([np.full(len(own), pid) for pid, own in compiled])
        compilations["time"] = loads["birth"]
        compilations["tier"] = outermost["tier"]

    def _add_named(self, labels: Sequence[int], addresses: Sequence[NamedAddress]) -> None:
        for label, named, frame in zip(labels, addresses, frames_of(addresses), strict=True):
            self._labels[named.binary].append(label)
            self._frames[named.binary].append(frame)
        unnamed = {one.binary for one in addresses if not one.symbol} - self._elf_files.bases.keys()
        self.gaps.missing_binaries += [
            path.decode(errors="replace")
            for path in sorted(unnamed)
            if path.startswith(b"/") and not self._binaries.find(path)
        ]

    def _add(self, binary: bytes, labels: list[int], frames: list[Frame]) -> None:
        self._labels[binary] += labels
        self._frames[binary] += frames

    def _finished(self, label_count: int) -> ResolvedFrames:
        self.gaps.lacks_inlined_frames = give_stable_names(self._frames)
        self.gaps.missing_files = list(map(os.fsdecode, self._elf_files.missing))
        labels = [label for own in self._labels.values() for label in own]
        frames = [frame for binary in self._labels for frame in self._frames[binary]]
        self._collector.add(np.array(labels, np.int64), frames)
        return self._collector.resolved(label_count)
