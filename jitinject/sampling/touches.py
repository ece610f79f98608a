"""Resolves the addresses in a batch of samples, without asking about each one.

Call chains hold tens of millions of addresses, but few different ones, and those fall into still
fewer cells. If a cell fares alike at the batch's first and last time, that answers for all its
hits, and those two times stand for theirs. Only the other cells are looked at hit by hit.
"""

from collections.abc import Iterator

import numpy as np

from jitinject.arrays import Array, Ints, Mask, distinct, heads, runs
from jitinject.perfdata.samples import Samples
from jitinject.sampling.selection import Hits, concatenated
from jitinject.timeline.space import AddressSpace, Verdict

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
MOST_SLOT_BITS = 16


def touched(space: AddressSpace, samples: Samples, rows: Ints) -> Iterator[tuple[Hits, Verdict]]:
    """What the samples `rows`, all of one process and in order of time, add to its selection."""
    times = samples.times[rows]
    parts = [_Touches(space, *addresses, times) for addresses in samples.addresses(rows)]
    if samples.ips is not None:
        parts.append(_Touches(space, samples.ips[rows], None, times))
    if not parts or not len(rows):
        return
    keys = distinct(np.concatenate([part.cells for part in parts]))
    ips = np.zeros(len(keys), np.int64)
    if samples.ips is not None:
        ips[keys.searchsorted(parts[-1].cells)] = parts[-1].counts
    cells = Hits(keys, np.full(len(keys), times[0]), np.full(len(keys), times[-1]), ips)
    steady, verdict = _steady(space, cells)
    yield cells.where(steady), verdict
    if steady.all():
        return

    # Most of the others hold new code, which is steady from its own first hit on.
    cells = cells.where(~steady)
    hits = concatenated([part.one_by_one(cells.keys) for part in parts])
    cells.first[:], cells.last[:] = times[-1], times[0]
    np.minimum.at(cells.first, hits.keys, hits.first)
    np.maximum.at(cells.last, hits.keys, hits.last)
    steady, verdict = _steady(space, cells)
    yield cells.where(steady), verdict
    hits = hits.where(~steady[hits.keys])
    hits = hits._replace(keys=cells.keys[hits.keys])
    yield hits, space.resolve(hits.keys, hits.first)


def _steady(space: AddressSpace, cells: Hits) -> tuple[Mask, Verdict]:
    """Which cells fare alike at their first and last time, and how those do."""
    both = space.resolve(
        np.repeat(cells.keys, 2), np.column_stack([cells.first, cells.last]).ravel()
    )
    steady = np.logical_and.reduce([column[::2] == column[1::2] for column in both])
    return steady, Verdict._make(column[::2][steady] for column in both)


class _Touches:
    """The addresses of one field of the samples."""

    def __init__(
        self, space: AddressSpace, addresses: Array, per_sample: Ints | None, times: Ints
    ) -> None:
        """Without `per_sample` the addresses are the IPs: one each, and every one is counted."""
        self._times, self._per_sample = times, per_sample
        self._addresses = addresses
        self._slot_bits = min(len(addresses).bit_length() + 1, MOST_SLOT_BITS)
        self._slots = self._slots_of(addresses)
        self._sorted = np.sort(addresses if per_sample is None else self._thinned())
        firsts = heads(self._sorted)
        cells = space.cells(self._sorted[firsts])
        at = heads(cells)
        self.cells, self._starts = cells[at], firsts[at]
        self.counts = np.diff(self._starts, append=len(self._sorted))

    def _slots_of(self, addresses: Ints) -> Ints:
        hashes = addresses.view(np.uint64) * GOLDEN_RATIO
        hashes >>= np.uint64(64 - self._slot_bits)
        return hashes.view(np.int64)

    def _thinned(self) -> Ints:
        """Each address at least once: the winners of a hash table's slots, and all the losers."""
        table = np.zeros(1 << self._slot_bits, np.int64)
        table[self._slots] = self._addresses
        losers = self._addresses[table.take(self._slots) != self._addresses]
        return np.concatenate([table[table != 0], losers])

    def one_by_one(self, cells: Ints) -> Hits:
        """The single hits in the sorted `cells`, each with the number of its cell as its key."""
        own = np.flatnonzero(cells.take(cells.searchsorted(self.cells), mode="clip") == self.cells)
        starts, counts = self._starts[own], self.counts[own]
        wanted = np.zeros(1 << self._slot_bits, np.bool_)
        wanted[self._slots_of(self._sorted[runs(starts, counts)])] = True
        at = np.flatnonzero(wanted.take(self._slots))
        # Other addresses may share those slots.
        lowest, highest = self._sorted[starts], self._sorted[starts + counts - 1]
        which = lowest.searchsorted(self._addresses[at], "right") - 1
        inside = (which >= 0) & (self._addresses[at] <= highest[which])
        at, numbers = at[inside], cells.searchsorted(self.cells[own])[which[inside]]
        if self._per_sample is None:
            return Hits(numbers, self._times[at], self._times[at], np.ones_like(at))
        times = self._times[self._per_sample.cumsum().searchsorted(at, "right")]
        return Hits(numbers, times, times, np.zeros_like(at))
