"""Gives every label of a stack tree its frames, each from the place that knows it best.

| the location lies in | its frames come from |
| --- | --- |
| code that a dump or a perf map describes | `dumped_frames.py` |
| an interpreter, or beyond an unfinished stack | the trace itself |
| an ELF file of an earlier rewrite | `elf_files.py` |
| a binary, the kernel, or anything else | `native/`, which works meanwhile |
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from jitinject.codemap.code_map import CodeMap
from jitinject.formats.jitdump.code import SourceLine, Tier
from jitinject.machines.rules import Ending
from jitinject.samples.locations import Content, unlabelled
from jitinject.samples.perf_script import NamedAddress
from jitinject.samples.trace import Trace
from jitinject.samples.unwinding.outcome import LAST_FRAMES
from jitinject.support.arrays import Ints, groups, joined, runs
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.workers import from_a_fork
from jitinject.symbols.binaries import Binaries
from jitinject.symbols.dumped_frames import add_dumped_frames
from jitinject.symbols.elf_files import ElfFiles
from jitinject.symbols.frames import Code, Frame, FrameCollector, Method, ResolvedFrames
from jitinject.symbols.jit_code import JitSymbols
from jitinject.symbols.named_addresses import frames_of
from jitinject.symbols.native.symbolizer import NativeFrames, Symbolizer
from jitinject.symbols.stable_names import give_stable_names

FOUND_BY_UNWINDING = (Content.INTERPRETED, Content.ENDING)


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
        self.built: dict[str, float] = {}
        """When each binary was written that has lines, and may be the reader's own."""
        self._binaries = binaries
        self._elf_files = elf_files
        self._collector = FrameCollector()
        self._frames: list[Frame] = []
        """Those that do not come from a dump. They may still lack their stable names."""
        self._binary_of_frame: list[bytes] = []
        self._labels: list[Ints] = []
        self._frame_of_label: list[Ints] = []

    def resolve_trace(
        self,
        trace: Trace,
        code: CodeMap,
        symbols: JitSymbols,
        symbolizer: Symbolizer,
        workers: int,
    ) -> ResolvedFrames:
        labels = trace.labels()
        contents = trace.locations["content"][unlabelled(labels)[0]]
        self._add_unwound(labels[np.isin(contents, FOUND_BY_UNWINDING)], trace)
        native = labels[~np.isin(contents, (*FOUND_BY_UNWINDING, Content.JIT_CODE))]
        asked = np.delete(native, self._add_from_elf_files(native, trace, code))
        in_kernel = trace.locations["memory"][unlabelled(asked)[0]] < 0

        def native_frames(labels: Ints) -> tuple[Ints, NativeFrames]:
            numbers, is_return = unlabelled(labels)
            return labels, symbolizer.frames_of(trace.locations[numbers], is_return)

        asking = map(native_frames, [asked[~in_kernel]])
        with from_a_fork(asking) if workers else nullcontext(asking) as answers:
            if len(jitted := labels[contents == Content.JIT_CODE]):
                add_dumped_frames(self._collector, jitted, trace, code, symbols)
            self._add_native(*native_frames(asked[in_kernel]))
            self._add_native(*next(answers))
        return self._finished(2 * len(trace.locations))

    def resolve_printed(self, hits: Sequence[tuple[NamedAddress, bool]]) -> ResolvedFrames:
        """Label `i` is `hits[i]`: what perf printed, and whether that is a return address."""
        by_binary: dict[bytes, list[int]] = defaultdict(list)
        for label, (named, _) in enumerate(hits):
            by_binary[named.binary].append(label)
        for binary, labels in by_binary.items():
            own = [hits[label] for label in labels]
            in_order = np.arange(len(own))
            is_ours = binary in self._elf_files.bases
            if frames := is_ours and self._elf_files.frames_of_printed(binary, own):
                self._add(np.array(labels), frames, [binary] * len(own), in_order)
            else:
                self._add_named(np.array(labels), [named for named, _ in own])
        return self._finished(len(hits))

    def _add_unwound(self, labels: Ints, trace: Trace) -> None:
        """Adds the interpreted frames, and those that end an unfinished stack."""
        locations = trace.locations[unlabelled(labels)[0]]
        frames = [_frame_of(line, Tier.INTERPRETED) for line in trace.lines]
        frames += [_frame_of(SourceLine(LAST_FRAMES.get(one, b""), None, 0)) for one in Ending]
        numbers = locations["number"] + len(trace.lines) * (locations["content"] == Content.ENDING)
        self._add(labels, frames, [b""] * len(frames), numbers)

    def _add_from_elf_files(self, labels: Ints, trace: Trace, code: CodeMap) -> Ints:
        """Adds the frames that lie in our own ELF files. Returns their positions in `labels`."""
        if not self._elf_files.bases:
            return labels[:0]
        processes = list(code.survey.processes)
        numbers, is_return = unlabelled(labels)
        locations = trace.locations[numbers]
        in_mapping = np.where(locations["content"] == Content.FILE, locations["number"], NOBODY)
        rows_in: dict[bytes, list[Ints]] = defaultdict(list)
        offsets = locations["address"].copy()
        for memory, rows in groups(locations["memory"]):
            mappings = processes[memory].memory() if memory >= 0 else None
            for number, within in groups(in_mapping[rows]):
                if mappings and number != NOBODY and mappings[number].name in self._elf_files.bases:
                    mapping = mappings[number]
                    offsets[rows[within]] -= mapping.start - mapping.pgoff % 2**62
                    rows_in[mapping.name].append(rows[within])
        done = []
        for name, parts in rows_in.items():
            rows = joined(parts)
            hits = list(zip(offsets[rows].tolist(), is_return[rows].tolist(), strict=True))
            if frames := self._elf_files.frames_at(name, hits):
                self._add(labels[rows], frames, [name] * len(rows), np.arange(len(rows)))
                done.append(rows)
        return joined(done)

    def _add_native(self, labels: Ints, found: NativeFrames) -> None:
        frames = [frame for _, stack in found.stacks for frame in stack]
        binaries = [path for path, stack in found.stacks for _ in stack]
        depths = np.array([len(stack) for _, stack in found.stacks])
        own = found.of_location
        numbers = runs((np.cumsum(depths) - depths)[own], depths[own])
        self._add(np.repeat(labels, depths[own]), frames, binaries, numbers)
        self.gaps.missing_binaries += found.missing
        self.built |= found.built

    def _add_named(self, labels: Ints, addresses: Sequence[NamedAddress]) -> None:
        binaries = [one.binary for one in addresses]
        self._add(labels, frames_of(addresses), binaries, np.arange(len(labels)))
        unnamed = {one.binary for one in addresses if not one.symbol} - self._elf_files.bases.keys()
        self.gaps.missing_binaries += [
            path.decode(errors="replace")
            for path in sorted(unnamed)
            if path.startswith(b"/") and not self._binaries.find(path)
        ]

    def _add(self, labels: Ints, frames: list[Frame], binaries: list[bytes], numbers: Ints) -> None:
        self._labels.append(labels)
        self._frame_of_label.append(len(self._frames) + numbers)
        self._frames += frames
        self._binary_of_frame += binaries

    def _finished(self, label_count: int) -> ResolvedFrames:
        self.gaps.lacks_inlined_frames = give_stable_names(self._frames, self._binary_of_frame)
        self.gaps.missing_files = list(map(os.fsdecode, self._elf_files.missing))
        rows = self._collector.rows_of(self._frames)
        self._collector.add_rows(joined(self._labels), rows[joined(self._frame_of_label)])
        return self._collector.resolved(label_count)


def _frame_of(source: SourceLine, tier: Tier = Tier.UNKNOWN) -> Frame:
    method = Method(source.method.decode(errors="replace"))
    if source.file and source.line > 0:
        return Frame(method, Code.JIT, source.file.decode(errors="replace"), source.line, tier)
    return Frame(method, Code.JIT, tier=tier)
