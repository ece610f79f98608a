"""Divides the spans of a process into clusters: stretches of memory that no pack leaves.

A pack also covers the gaps between its spans, so no cluster reaches over a place where a file has
names. Within that rule it is a trade. Reuse of any address in a cluster costs a new pack, which
repeats all code that lives on; so narrow clusters have fewer copies, and wide ones fewer packs.

    one cluster    |aaaa| |b| |cccc|     three    |aaaa| |b| |cccc|
                   |aaaa| |d| |cccc|                     |d|
                   |aaaa| |e| |cccc|                     |e|
                   3 packs, 9 functions           5 packs, 5 functions
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.rewriting.layouts.earliest import last_covered, last_hit
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import NEVER, Array, Ints, distinct, ranges
from jitinject.support.arrays.stabbing import fewest_points

WIDEST_GAP = 1 << 20
LARGEST_PACK = 1 << 25

FUNCTION_COST = 2048
"""Costs are in bytes of code. This is for a function's tables, and the blocks that it begins."""
GAP_DISCOUNT = 16
"""Gaps are holes in the file, and take space only where it is copied."""
PACK_COST = 1 << 18
"""What a further pack must save."""
MOST_COPIES = 12
"""A cluster that costs more than so many times its code is halved, whatever packs that adds."""
FEW_PACKS = 60
"""Other cuts end at this many packs, or at twice as many as a process would have without them."""


@dataclass(frozen=True, eq=False)
class Cluster:
    spans: Array
    """In the order in which they are to be mapped."""
    not_before: Ints
    """For each span the last time at which a file, or a hit without a name, needs its range."""
    covers_until: Ints
    """For each span the last time at which an earlier span needs its range."""

    @cached_property
    def epochs(self) -> Ints:
        """About when its packs begin."""
        return fewest_points(np.maximum(self.not_before, self.covers_until), self.spans["since"])

    @cached_property
    def cost(self) -> int:
        since = self.spans["since"]
        last = np.maximum(self.spans["since"], self.spans["last"])
        repeats = self.epochs.searchsorted(last, "right") - self.epochs.searchsorted(since, "right")
        return self._cost(1 + repeats, len(self.epochs))

    @property
    def copies(self) -> float:
        return self.cost / self._cost(1, 1)

    def _cost(self, copies: Ints | int, packs: int) -> int:
        starts, ends = self.spans["start"], self.spans["end"]
        gaps = packs * int(ends.max() - starts.min()) // GAP_DISCOUNT
        return gaps + int((copies * (ends - starts + FUNCTION_COST)).sum())

    def cuts(self, *shares: float) -> Iterator["Cut"]:
        """For each share a cut that has about so many of the spans below it, if it can be cut."""
        order = np.argsort(self.spans["start"], kind="stable")
        starts = self.spans["start"][order]
        counts_below, gap_starts = ranges.gaps(starts, self.spans["end"][order])
        has_room = starts[counts_below] - gap_starts > TEXT_OFFSET  # for the upper pack's header
        if has_room.any():
            counts_below = counts_below[has_room]
        for share in shares if len(counts_below) else ():
            border = starts[counts_below[np.abs(counts_below - share * len(starts)).argmin()]]
            is_below = self.spans["start"] < border
            yield Cut(self, self._part(is_below), self._part(~is_below))

    def _part(self, rows: Array) -> "Cluster":
        return Cluster(self.spans[rows], self.not_before[rows], self.covers_until[rows])


class Cut(NamedTuple):
    whole: Cluster
    below: Cluster
    above: Cluster

    @property
    def added_packs(self) -> int:
        return len(self.below.epochs) + len(self.above.epochs) - len(self.whole.epochs)

    def saving_per_pack(self) -> float:
        return (self.whole.cost - self.below.cost - self.above.cost) / max(self.added_packs, 1)


def clusters_of(spans: Array, selection: Selection, hits_known: bool) -> list[Cluster]:
    """Without `hits_known`, any address may be hit."""
    widest = _widest(spans, selection, hits_known)
    return _cheapened([part for cluster in widest for part in _bounded(cluster)])


def _widest(spans: Array, selection: Selection, hits_known: bool) -> Iterator[Cluster]:
    file_starts, file_ends, file_times = selection.space.file_extents
    borders = [file_starts, file_ends, _size_limits(spans), _native_borders(selection)]
    edges = distinct(np.concatenate(borders))
    span_of_part, starts, ends = ranges.cut(spans["start"], spans["end"], edges)
    spans = spans[span_of_part]
    spans["start"], spans["end"] = starts, ends

    order = np.argsort(starts, kind="stable")
    counts_below, gap_starts = ranges.gaps(starts[order], ends[order])
    gap_ends = starts[order[counts_below]]
    apart = gap_ends - gap_starts > WIDEST_GAP
    apart |= edges.searchsorted(gap_ends, "right") > edges.searchsorted(gap_starts)
    if not hits_known:
        apart |= ranges.covered(gap_starts, file_starts, file_ends) & (gap_ends > gap_starts)

    for numbers in np.split(order, counts_below[apart]):
        own = spans[np.sort(numbers)]
        over = (file_starts <= own["start"][0]) & (own["start"][0] < file_ends)
        remapped = np.concatenate([[-1], file_times[over], [NEVER]])
        before = remapped.searchsorted(own["since"]) - 1
        own["last"] = np.minimum(own["last"], remapped[before + 1])
        not_before = np.maximum(remapped[before], last_hit(own, selection.unnamed.total()))
        covers_until = last_covered(own["start"], own["end"], own["since"], own["last"])
        yield Cluster(own, not_before, covers_until)


def _size_limits(spans: Array) -> Ints:
    """About every `LARGEST_PACK` bytes; if possible at a gap that can take a pack's header."""
    limits = distinct(spans["start"] // LARGEST_PACK * LARGEST_PACK)
    limits = distinct(np.add.outer(limits, LARGEST_PACK * np.arange(34)).ravel())
    starts, ends = ranges.union(spans["start"], spans["end"] + TEXT_OFFSET + 1)
    gaps = ends[(starts.searchsorted(limits) - 1).clip(0)] - 1
    is_near = (starts[0] < limits) & (limits <= gaps) & (gaps < limits + LARGEST_PACK // 2)
    return np.where(is_near, gaps, limits)


def _native_borders(selection: Selection) -> Ints:
    """Around each cell in which a file was hit, so that no pack gets there before its code."""
    cells = selection.native.total().keys
    return np.append(cells, selection.space.cell_ends(cells))


def _bounded(cluster: Cluster) -> list[Cluster]:
    """Halving confines an address that is reused all the time to small packs."""
    cut = next(cluster.cuts(1 / 2), None) if cluster.copies > MOST_COPIES else None
    return [*_bounded(cut.below), *_bounded(cut.above)] if cut else [cluster]


def _cheapened(clusters: list[Cluster]) -> list[Cluster]:
    """Makes the cuts that save most, for as long as the packs stay few."""
    packs = sum(len(cluster.epochs) for cluster in clusters)
    most_packs = max(FEW_PACKS, 2 * packs)
    parts = dict.fromkeys(clusters)
    offers = [cut for cluster in clusters for cut in _best_cut(cluster)]
    while offers:
        offers.sort(key=Cut.saving_per_pack)
        cut = offers.pop()
        if packs + cut.added_packs <= most_packs:
            packs += cut.added_packs
            del parts[cut.whole]
            parts |= dict.fromkeys([cut.below, cut.above])
            offers += [*_best_cut(cut.below), *_best_cut(cut.above)]
    return list(parts)


def _best_cut(cluster: Cluster) -> list[Cut]:
    """Empty if no cut is worth its packs."""
    if len(cluster.epochs) == 1 or cluster.cost < PACK_COST:
        return []
    worthwhile = [
        cut for cut in cluster.cuts(1 / 4, 1 / 2, 3 / 4) if cut.saving_per_pack() > PACK_COST
    ]
    return sorted(worthwhile, key=Cut.saving_per_pack)[-1:]
