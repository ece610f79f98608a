"""Why samples in JIT memory have no name, and which methods have the most."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from heapq import nlargest
from operator import attrgetter

import numpy as np

from jitinject import runtimes
from jitinject.arrays.ownership import NOBODY
from jitinject.binaries.elf import sole_function
from jitinject.discovery.catalog import Catalog
from jitinject.discovery.markers import is_injected
from jitinject.discovery.matching import Match
from jitinject.errors import Unavailable
from jitinject.perfdata.processes import Process
from jitinject.perfdata.sideband import Mapping
from jitinject.runtimes.runtime import Runtime
from jitinject.sampling.selection import Selection
from jitinject.store.files import FileLayer
from jitinject.timeline.layers import VACATED

LISTED = 10
CANDIDATES = 200
"""So many of a process's hottest loads are added up by name."""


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
class Method:
    pid: int
    name: str
    samples: int


class Diagnosis:
    def __init__(self, selections: Sequence[Selection], catalog: Catalog, files: FileLayer) -> None:
        self._selections, self._catalog, self._files = selections, catalog, files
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
            injected = list(self._injected(selection)) if selection else []
            findings = ProcessFindings(
                pid=process.pid,
                name=os.fsdecode(process.name),
                runtime=runtime.name if (runtime := _runtime(process)) else None,
                injected=process in self._catalog.injected,
                dumps=list(dict.fromkeys(self._catalog.files[one.file].name for one, _ in layers)),
                not_found={
                    k: v for m in self._lacking.get(process, ()) for k, v in m.tried.items()
                },
                jit_samples=sum(n for _, n, _ in injected)
                + (selection.jit_samples if selection else 0),
                named_samples=sum(n for _, n, lost in injected if not lost)
                + (selection.named_samples if selection else 0),
            )
            if findings.jit_samples or findings.not_found or process in self._makers:
                found.append(findings)
        return sorted(found, key=lambda findings: -findings.jit_samples)

    def unnamed(self) -> list[UnnamedRange]:
        ranges = (one for selection in self._selections for one in self._unnamed_in(selection))
        return nlargest(LISTED, ranges, key=attrgetter("samples"))

    def hottest(self) -> list[Method]:
        totals: Counter[tuple[int, str]] = Counter()
        for selection in self._selections:
            for name, samples in self._methods_in(selection):
                totals[selection.space.process.pid, name] += samples
        return [Method(*key, samples) for key, samples in totals.most_common(LISTED) if samples]

    def _injected(self, selection: Selection) -> Iterator[tuple[Mapping, int, str]]:
        """Each sampled mapping of JIT code, its samples, and why its file is lost, if it is."""
        hits = selection.binaries.total()
        for number, samples in zip(hits.keys.tolist(), hits.samples.tolist(), strict=True):
            if samples and is_injected(mapping := selection.space.mappings[number]):
                try:
                    self._files.find(mapping.name)
                    yield mapping, samples, ""
                except Unavailable as why:
                    yield mapping, samples, str(why)

    def _methods_in(self, selection: Selection) -> Iterator[tuple[str, int]]:
        hits = selection.code.total()
        hits = hits.where(np.argsort(-hits.samples, kind="stable")[:CANDIDATES])
        placed = selection.space.placements(hits.keys)[["file", "load"]].tolist()
        for (file, load), samples in zip(placed, hits.samples.tolist(), strict=True):
            if load != VACATED:
                yield os.fsdecode(self._catalog.files[file].names([load])[0]), samples
        for mapping, samples, _ in nlargest(
            CANDIDATES, self._injected(selection), key=lambda x: x[1]
        ):
            with suppress(Unavailable), self._files.lend(self._files.find(mapping.name)) as image:
                yield sole_function(image) or os.path.basename(image.name), samples

    def _unnamed_in(self, selection: Selection) -> Iterator[UnnamedRange]:
        pid, hits = selection.space.process.pid, selection.unnamed.total()
        hits = hits.where(np.argsort(-hits.samples, kind="stable")[:LISTED])
        hits = hits.where(hits.samples > 0)
        edges = selection.space.edges() if len(hits.keys) else hits.keys
        ends = edges[edges.searchsorted(hits.keys, "right")]
        for start, end, last, samples in np.column_stack(
            [hits.keys, ends, hits.last, hits.samples]
        ).tolist():
            yield UnnamedRange(pid, start, end, samples, *self._cause(selection, start, last))
        for mapping, samples, lost in self._injected(selection):
            if lost:
                cause = f"its ELF file {os.fsdecode(mapping.name)} cannot be read: {lost}"
                remedy = "Put the ELF folder back, or run jitinject on the original again."
                yield UnnamedRange(pid, mapping.start, mapping.end, samples, cause, remedy)

    def _cause(self, selection: Selection, address: int, time: int) -> tuple[str, str]:
        process, layers = selection.space.process, [layer for layer, _ in selection.space.layers]
        lacking = [m for one, _ in process.lineage() for m in self._lacking.get(one, ())]
        if lacking and lacking[0].rivals:
            return lacking[0].rivals, "Say which is right with --dump PID=FILE."
        if lacking:
            return "the process's dump was not found", "Give it with --dump PATH."
        if process in self._catalog.injected:
            return "the rewrite had no code for it", "Inspect the original recording to see why."
        if not layers:
            runtime = _runtime(process)
            switch = runtime.switch if runtime else "the runtime's jitdump or perf map switched on"
            return "the process wrote no dump", f"Record with `jitinject record`, or with {switch}."
        where, when = np.array([address]), np.array([time])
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


def _runtime(process: Process) -> Runtime | None:
    return runtimes.running_in(mapping.path for mapping in process.memory())
