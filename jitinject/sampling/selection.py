"""Which code the samples touched while it owned the address, and from when to when."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jitinject.arrays import Array, Ints, Mask, groups, heads
from jitinject.arrays.ownership import NOBODY
from jitinject.perfdata.processes import Process, Processes
from jitinject.perfdata.samples import Samples
from jitinject.timeline.space import AddressSpace, Verdict


class Hits(NamedTuple):
    """For each key two times that enclose its hits, and how many samples' IPs hit it."""

    keys: Ints
    first: Ints
    last: Ints
    samples: Ints

    def where(self, which: Mask | Ints) -> "Hits":
        return Hits(*(column[which] for column in self))


def concatenated(parts: list[Hits]) -> Hits:
    return Hits(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def merged(parts: list[Hits]) -> Hits:
    """One row per key, in ascending order."""
    hits = concatenated(parts)
    hits = hits.where(np.argsort(hits.keys, kind="stable"))
    at = heads(hits.keys)
    return Hits(
        hits.keys[at],
        np.minimum.reduceat(hits.first, at),
        np.maximum.reduceat(hits.last, at),
        np.add.reduceat(hits.samples, at),
    )


class Tally:
    """Hits so far, in memory that grows with the number of keys only."""

    def __init__(self) -> None:
        self._parts = [Hits(*[np.empty(0, np.int64)] * 4)]
        self._unmerged = 0

    def add(self, hits: Hits) -> None:
        if len(hits.keys):
            self._parts.append(hits)
            self._unmerged += len(hits.keys) + 100
        if self._unmerged > max(4 * len(self._parts[0].keys), 4096):
            self.total()

    def total(self) -> Hits:
        if self._unmerged:
            self._parts, self._unmerged = [merged(self._parts)], 0
        return self._parts[0]


class Totals(NamedTuple):
    """A selection without its address space, so that it can be sent and added to another."""

    hits: list[Hits]
    named_samples: int
    late_samples: int


@dataclass
class Selection:
    """What the samples of one process touched."""

    space: AddressSpace
    code: Tally = field(default_factory=Tally)
    """By owner."""
    unnamed: Tally = field(default_factory=Tally)
    """By cell: addresses in neither code nor a file. Only samples in JIT memory are counted."""
    native: Tally = field(default_factory=Tally)
    """By cell: addresses in a file."""
    binaries: Tally = field(default_factory=Tally)
    """The same, by the number of the file's mapping."""
    named_samples: int = 0
    late_samples: int = 0

    @property
    def jit_samples(self) -> int:
        return self.named_samples + int(self.unnamed.total().samples.sum())

    @property
    def _tallies(self) -> tuple[Tally, ...]:
        return self.code, self.unnamed, self.native, self.binaries

    def totals(self) -> Totals:
        hits = [tally.total() for tally in self._tallies]
        return Totals(hits, self.named_samples, self.late_samples)

    def add_totals(self, totals: Totals) -> None:
        for tally, hits in zip(self._tallies, totals.hits, strict=True):
            tally.add(hits)
        self.named_samples += totals.named_samples
        self.late_samples += totals.late_samples

    def hot_code(self, samples: int) -> Array:
        """The placements that at least so many samples' IPs hit."""
        hits = self.code.total()
        return self.space.placements(hits.keys[hits.samples >= samples])

    def add(self, cells: Hits, verdict: Verdict) -> None:
        owned, native = verdict.owner != NOBODY, verdict.native != NOBODY
        self.code.add(cells._replace(keys=verdict.owner).where(owned & ~native))
        self.native.add(cells.where(native))
        in_jit_memory = cells._replace(samples=cells.samples * verdict.anonymous)
        self.unnamed.add(in_jit_memory.where(~verdict.named & ~native))
        self.binaries.add(cells._replace(keys=verdict.native).where(native))
        self.named_samples += int(cells.samples[verdict.named].sum())
        self.late_samples += int(cells.samples[verdict.late].sum())


def by_process(samples: Samples, processes: Processes) -> Iterator[tuple[Process, Ints]]:
    """Each process with its samples, in order of time."""
    for pid, rows in groups(samples.pids):
        rows = rows[np.argsort(samples.times[rows], kind="stable")]
        for process, share in processes.split(pid, samples.times[rows]):
            yield process, rows[share]
