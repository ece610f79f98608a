"""Which code the samples touched while it owned the address, and from when to when.

Call chains hold tens of millions of addresses, but few different ones. So a batch is sorted once,
by address and time together, and falls into cells. If a cell fares alike at its first and last
hit, that answers for all hits between; only the other cells are resolved hit by hit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jitinject.arrays import Array, Ints, Mask, groups, heads, runs
from jitinject.perfdata.samples import Samples
from jitinject.timeline.ownership import NOBODY
from jitinject.timeline.processes import Process, Processes
from jitinject.timeline.space import AddressSpace, Verdict


class Hits(NamedTuple):
    """For each key the times of its first and last hit, and how many samples' IPs hit it."""

    keys: Ints
    first: Ints
    last: Ints
    samples: Ints

    def where(self, which: Mask | Ints) -> "Hits":
        return Hits(*(column[which] for column in self))


def _joined(parts: list[Hits]) -> Hits:
    return Hits(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def merged(parts: list[Hits]) -> Hits:
    """One row per key, in ascending order."""
    hits = _joined(parts)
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


def touched(space: AddressSpace, samples: Samples, rows: Ints) -> Iterator[tuple[Hits, Verdict]]:
    """What the samples `rows`, all of one process and in order of time, add to its selection."""
    rank_bits = 63 - space.top.bit_length()
    for first in range(0, len(rows), 1 << rank_bits):
        batch = rows[first : first + (1 << rank_bits)]
        times = samples.times[batch]
        parts = [
            _SortedHits(space, addresses, counts, times, rank_bits, weight=0)
            for addresses, counts in samples.addresses(batch)
        ]
        if samples.ips is not None:
            parts.append(_SortedHits(space, samples.ips[batch], 1, times, rank_bits, weight=1))
        if parts:
            yield from _resolved(space, parts)


class _SortedHits:
    """Hits as sorted keys: the address, and in the low bits the sample's rank in time."""

    def __init__(
        self,
        space: AddressSpace,
        addresses: Array,
        per_sample: Ints | int,
        times: Ints,
        rank_bits: int,
        weight: int,
    ) -> None:
        # The kernel's addresses and context markers all become `top`, where nothing lies.
        keys = np.minimum(addresses.view(np.uint64), space.top).view(np.int64)
        keys <<= rank_bits
        keys |= np.repeat(np.arange(len(times)), per_sample)
        keys.sort()
        self._keys, self._times, self._weight = keys, times, weight
        self._rank_mask = (1 << rank_bits) - 1

        firsts = heads(keys >> rank_bits)
        lasts = np.append(firsts, len(keys))[1:] - 1
        cells = space.cells(keys[firsts] >> rank_bits)
        at = heads(cells)
        self._starts, self._counts = firsts[at], np.diff(firsts[at], append=len(keys))
        self.cells = Hits(
            cells[at],
            times[np.minimum.reduceat(keys[firsts] & self._rank_mask, at)],
            times[np.maximum.reduceat(keys[lasts] & self._rank_mask, at)],
            self._counts * weight,
        )

    def one_by_one(self, which: Mask) -> Hits:
        """The single hits in some of the cells."""
        counts = self._counts[which]
        times = self._times[self._keys[runs(self._starts[which], counts)] & self._rank_mask]
        cells = np.repeat(self.cells.keys[which], counts)
        return Hits(cells, times, times, np.full(len(times), self._weight))


def _resolved(space: AddressSpace, parts: list[_SortedHits]) -> Iterator[tuple[Hits, Verdict]]:
    cells = _joined([part.cells for part in parts])
    both = space.resolve(np.tile(cells.keys, 2), np.concatenate([cells.first, cells.last]))
    at_first, at_last = zip(*(np.split(column, 2) for column in both), strict=True)
    steady = np.logical_and.reduce([a == b for a, b in zip(at_first, at_last, strict=True)])
    yield cells.where(steady), Verdict(*(column[steady] for column in at_first))
    if not steady.all():
        shares = np.split(~steady, np.cumsum([len(part.cells.keys) for part in parts])[:-1])
        hits = _joined([part.one_by_one(share) for part, share in zip(parts, shares, strict=True)])
        yield hits, space.resolve(hits.keys, hits.first)
