"""Why samples in JIT memory have no name, and which methods have the most."""

import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from operator import attrgetter

import numpy as np

from jitinject import runtimes
from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.discovery.matching import Match
from jitinject.codemap.timeline.layers import VACATED
from jitinject.formats.elf import ElfFile, Symbol
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.selecting.mapped_code import SampledOffsets, sampled_offsets
from jitinject.rewriting.selecting.selection import Selection
from jitinject.runtimes import without_dump
from jitinject.runtimes.runtime import Runtime
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.errors import Unavailable
from jitinject.support.store.files import FileLayer

LISTED = 10
CANDIDATES = 200
"""So many of a process's hottest loads are added up by name."""
NOT_IN_THE_REWRITE = "the rewrite had no code for it", "Inspect the original recording to see why."


@dataclass(frozen=True)
class ProcessFindings:
    pid: int
    name: str
    runtime: str | None
    injected: bool
    dumps: list[str]
    not_found: dict[str, str]
    """For a dump that is missing: each place that was tried, and what was wrong with it."""
    jit_samples: int
    named_samples: int


@dataclass(frozen=True)
class UnnamedRange:
    pid: int
    start: int
    end: int
    samples: int
    cause: str
    remedy: str


@dataclass(frozen=True)
class SampledMethod:
    pid: int
    name: str
    samples: int


@dataclass
class _MappedCode:
    """A sampled mapping of JIT code in a rewritten recording."""

    mapping: Mapping
    samples: int
    unnamed: int = 0
    methods: Counter[str] = field(default_factory=Counter)
    lost: str = ""
    """Why its file cannot be read."""

    def cause(self) -> tuple[str, str]:
        if not self.lost:
            return NOT_IN_THE_REWRITE
        cause = f"its ELF file {os.fsdecode(self.mapping.name)} cannot be read: {self.lost}"
        return cause, "Put the ELF folder back, or run jitinject on the original again."


class Diagnosis:
    def __init__(
        self, survey: Survey, selections: Sequence[Selection], catalog: Catalog, files: FileLayer
    ) -> None:
        self._selections = selections
        self._catalog = catalog
        self._files = files
        spaces = [selection.space for selection in selections]
        offsets = sampled_offsets(survey, spaces)
        self._mapped = {
            space.process: list(self._mapped_code(offsets[space.process])) for space in spaces
        }
        self._makers = {use.process for use in catalog.dumps}
        self._makers.update(use.process for use in catalog.perf_maps)
        self._lacking: dict[Process, list[Match]] = defaultdict(list)
        for match in catalog.matches:
            if not match.dump and (match.claim.marker or match.rivals):
                self._lacking[match.claim.process].append(match)

    def processes(self) -> list[ProcessFindings]:
        """Those that have JIT code or samples in JIT memory, the busiest first."""
        by_process = {selection.space.process: selection for selection in self._selections}
        found = []
        for process in dict.fromkeys([*by_process, *self._lacking]):
            selection = by_process.get(process)
            layers = selection.space.layers if selection else []
            mapped = self._mapped.get(process, [])
            findings = ProcessFindings(
                pid=process.pid,
                name=os.fsdecode(process.name),
                runtime=runtime.name if (runtime := _runtime(process)) else None,
                injected=process in self._catalog.injected,
                dumps=list(dict.fromkeys(self._catalog.files[one.file].name for one, _ in layers)),
                not_found={
                    k: v for m in self._lacking.get(process, ()) for k, v in m.tried.items()
                },
                jit_samples=sum(code.samples for code in mapped)
                + (selection.jit_samples if selection else 0),
                named_samples=sum(code.samples - code.unnamed for code in mapped)
                + (selection.named_samples if selection else 0),
            )
            if findings.jit_samples or findings.not_found or process in self._makers:
                found.append(findings)
        return sorted(found, key=lambda findings: -findings.jit_samples)

    def unnamed(self) -> list[UnnamedRange]:
        ranges = (one for selection in self._selections for one in self._unnamed_in(selection))
        return nlargest(LISTED, ranges, key=attrgetter("samples"))

    def hottest(self) -> list[SampledMethod]:
        totals: Counter[tuple[int, str]] = Counter()
        for selection in self._selections:
            for name, samples in self._methods_in(selection):
                totals[selection.space.process.pid, name] += samples
        return [
            SampledMethod(*key, samples) for key, samples in totals.most_common(LISTED) if samples
        ]

    def _mapped_code(self, offsets: SampledOffsets) -> Iterator[_MappedCode]:
        hottest = set(nlargest(CANDIDATES, offsets, key=lambda mapping: offsets[mapping].total()))
        for mapping, counts in offsets.items():
            code = _MappedCode(mapping, counts.total())
            try:
                found = self._files.find(mapping.name)
                if mapping in hottest:
                    with self._files.lend(found) as image:
                        functions = ElfFile(image).symbols().functions().listed()
                    code.methods = _by_function(counts, functions)
                    code.unnamed = code.samples - code.methods.total()
            except Unavailable as why:
                code.lost = str(why)
                code.unnamed = code.samples
            yield code

    def _methods_in(self, selection: Selection) -> Iterator[tuple[str, int]]:
        hits = selection.code.total()
        hits = hits.where(np.argsort(-hits.samples, kind="stable")[:CANDIDATES])
        placed = selection.space.placements(hits.keys)[["file", "load"]].tolist()
        for (file, load), samples in zip(placed, hits.samples.tolist(), strict=True):
            if load != VACATED:
                yield os.fsdecode(self._catalog.files[file].names([load])[0]), samples
        for code in self._mapped[selection.space.process]:
            yield from code.methods.items()

    def _unnamed_in(self, selection: Selection) -> Iterator[UnnamedRange]:
        pid = selection.space.process.pid
        hits = selection.unnamed.total()
        hits = hits.where(np.argsort(-hits.samples, kind="stable")[:LISTED])
        hits = hits.where(hits.samples > 0)
        ends = selection.space.cell_ends(hits.keys)
        for start, end, last, samples in np.column_stack(
            [hits.keys, ends, hits.last, hits.samples]
        ).tolist():
            yield UnnamedRange(pid, start, end, samples, *self._cause(selection, start, last))
        for code in self._mapped[selection.space.process]:
            if code.unnamed:
                mapping = code.mapping
                yield UnnamedRange(pid, mapping.start, mapping.end, code.unnamed, *code.cause())

    def _cause(self, selection: Selection, address: int, time: int) -> tuple[str, str]:
        process = selection.space.process
        layers = [layer for layer, _ in selection.space.layers]
        lacking = [m for one, _ in process.lineage() for m in self._lacking.get(one, ())]
        if lacking and lacking[0].rivals:
            return lacking[0].rivals, "Say which is right with --dump PID=FILE."
        if lacking:
            return "the process's dump was not found", "Give it with --dump PATH."
        if process in self._catalog.injected:
            return NOT_IN_THE_REWRITE
        for cannot in without_dump.in_process(_paths(process)):
            if all(use.process is not process for use in self._catalog.perf_maps):
                return cannot.details[0], cannot.advice
        if not layers:
            runtime = _runtime(process)
            switch = runtime.switch if runtime else "the runtime's jitdump or perf map switched on"
            return "the process wrote no dump", f"Record with `jitinject record`, or with {switch}."
        where = np.array([address])
        when = np.array([time])
        if any(layer.ownership.owner(where, when)[0] != NOBODY for layer in layers):
            cause = "its code was moved, unmapped, or had several owners at unknown times"
            return cause, "Record with perf record -k mono, if you did not."
        if any(layer.ownership.successor(where, when)[0] != NOBODY for layer in layers):
            cause = "it ran long before the runtime reported code there"
            return cause, "Switch jitdump on from the start; on a JVM, leave a core idle for it."
        if any(self._catalog.files[layer.file].damage for layer in layers):
            return "the dump is damaged or cut off", "Let the process end before the rewrite."
        cause = "the dump has no code there: it is a stub, or its record is still in a buffer"
        return cause, "Let the process end before the rewrite. A perf map can name stubs."


def _by_function(offsets: Counter[int], functions: list[Symbol]) -> Counter[str]:
    """In our files, as in perf inject's, a function's address is its offset."""
    samples: Counter[str] = Counter()
    for offset, count in offsets.items():
        number = bisect_right(functions, offset, key=attrgetter("start")) - 1
        if number >= 0 and offset < functions[number].end:
            samples[functions[number].name] += count
    return samples


def _runtime(process: Process) -> Runtime | None:
    return runtimes.running_in(_paths(process))


def _paths(process: Process) -> list[bytes]:
    return [path for one, _ in process.lineage() for path in one.table.paths]
