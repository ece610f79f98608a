"""Resolves the addresses in a batch of samples, without asking about each one.

Call chains hold tens of millions of addresses, but few different ones, and those fall into still
fewer cells. If a cell fares alike at the batch's first and last time, that answers for all its
hits, and those two times stand for theirs. Only the other cells are resolved hit by hit.
"""

from collections.abc import Iterator

import numpy as np

from jitinject.arrays import Array, Ints, Mask, distinct, heads, runs
from jitinject.perfdata.samples import Samples
from jitinject.timeline.selection import Hits, concatenated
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
    cells = distinct(np.concatenate([part.cells for part in parts]))
    both = space.resolve(np.repeat(cells, 2), np.tile(times[[0, -1]], len(cells)))
    steady = np.logical_and.reduce([column[::2] == column[1::2] for column in both])

    ips = np.zeros(len(cells), np.int64)
    if samples.ips is not None:
        ips[cells.searchsorted(parts[-1].cells)] = parts[-1].counts
    whole = Hits(cells, np.full(len(cells), times[0]), np.full(len(cells), times[-1]), ips)
    yield whole.where(steady), Verdict(*(column[::2][steady] for column in both))
    if not steady.all():
        hits = concatenated([part.one_by_one(cells[~steady]) for part in parts])
        yield hits, space.resolve(hits.keys, hits.first)


class _Touches:
    """The addresses of one field of the samples."""

    def __init__(
        self, space: AddressSpace, addresses: Array, per_sample: Ints | None, times: Ints
    ) -> None:
        """Without `per_sample` the addresses are the IPs: one each, and every one is counted."""
        self._space, self._times, self._per_sample = space, times, per_sample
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
        """The single hits in the sorted `cells`."""
        which = _among(self.cells, cells)
        wanted = np.zeros(1 << self._slot_bits, np.bool_)
        wanted[self._slots_of(self._sorted[runs(self._starts[which], self.counts[which])])] = True
        at = np.flatnonzero(wanted.take(self._slots))
        rows = (
            at if self._per_sample is None else self._per_sample.cumsum().searchsorted(at, "right")
        )
        counted = np.full(len(at), int(self._per_sample is None))
        hits = Hits(
            self._space.cells(self._addresses[at]), self._times[rows], self._times[rows], counted
        )
        return hits.where(_among(hits.keys, cells))


def _among(values: Ints, ordered: Ints) -> Mask:
    found: Mask = ordered.take(ordered.searchsorted(values), mode="clip") == values
    return found
