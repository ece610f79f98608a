"""Groups spans into packs: files that mirror a stretch of the arena for a stretch of time.

hotspot caches symbols by their distance from a mapping's start, so a file must be mapped whole.
The arena is first cut into clusters, which no pack leaves. In a cluster an epoch lasts until new
code overlaps a span; the next pack takes over those spans that will still be hit.

    time  pack 1   |aaa|  |bb|    |cccc|
      |   pack 2   |aaa| |dddd|   |cccc|  |ee|       d overlaps b
      v   pack 3         |dddd|     |ff|  |ee|       f overlaps c; a is not hit again

A pack also covers the gaps between its spans, so no cluster spans a place where a file has
names, and no span is mapped while its range still gets hits that nobody owns.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.arrays import NEVER, Array, Ints, distinct, ranges, runs
from jitinject.arrays.tally import Hits
from jitinject.sampling.selection import Selection
from jitinject.timeline.layers import VACATED

WIDEST_GAP = 1 << 20
LARGEST_PACK = 1 << 25
COPIES = (8, 12, 24, 48)
"""A cluster is halved if its packs would hold its code more often than this. Fewer copies take
less disk but more files, so the first value counts that gives a process only `FEW_PACKS`."""
FEW_PACKS = 48


class Pack(NamedTuple):
    since: int
    held: Array
    """Spans, by address; or one vacated span, which is mapped as anonymous memory."""


def packs_of(spans: Array, selection: Selection, hits_known: bool) -> list[Pack]:
    """In the order in which they are to be mapped. Without `hits_known`, any address may be hit."""
    file_starts, file_ends, file_times = selection.space.file_extents
    limits = distinct(spans["start"] // LARGEST_PACK * LARGEST_PACK)
    limits = distinct(np.add.outer(limits, LARGEST_PACK * np.arange(34)).ravel())
    borders = distinct(np.concatenate([file_starts, file_ends, limits, _native_borders(selection)]))
    span_of_part, starts, ends = ranges.cut(spans["start"], spans["end"], borders)
    spans = spans[span_of_part]
    spans["start"], spans["end"] = starts, ends

    clusters = []
    for cluster in _clusters(spans, borders, selection, hits_known):
        over = (file_starts <= cluster["start"][0]) & (cluster["start"][0] < file_ends)
        remapped = np.concatenate([[-1], file_times[over], [NEVER]])
        before = remapped.searchsorted(cluster["since"]) - 1
        cluster["last"] = np.minimum(cluster["last"], remapped[before + 1])
        not_before = np.maximum(
            remapped[before], _last_unnamed_hit(cluster, selection.unnamed.total())
        )
        clusters.append((cluster, not_before))
    for copies in COPIES:
        packs = [pack for cluster in clusters for pack in _divided(*cluster, copies)]
        if len(packs) <= FEW_PACKS:
            break
    return sorted(packs, key=lambda pack: pack.since)


def _native_borders(selection: Selection) -> Ints:
    """Around each cell in which a file was hit, so that no pack gets there before its code."""
    cells, edges = selection.native.total().keys, selection.space.edges()
    return np.append(cells, edges[edges.searchsorted(cells, "right")])


def _clusters(
    spans: Array, borders: Ints, selection: Selection, hits_known: bool
) -> Iterator[Array]:
    """Each cluster's spans, in their original order."""
    order = np.argsort(spans["start"], kind="stable")
    starts, ends = spans["start"][order], spans["end"][order]
    at, gap_starts = ranges.gaps(starts, ends)
    gap_ends = starts[at]
    apart = gap_ends - gap_starts > WIDEST_GAP
    apart |= borders.searchsorted(gap_ends, "right") > borders.searchsorted(gap_starts)
    if not hits_known:
        in_file = ranges.covered(gap_starts, *selection.space.file_extents[:2])
        apart |= in_file & (gap_ends > gap_starts)
    for numbers in np.split(order, at[apart]):
        yield spans[np.sort(numbers)]


def _last_unnamed_hit(spans: Array, unnamed: Hits) -> Ints:
    """For each span, the last time before its own at which its range had a hit without a name."""
    firsts = unnamed.keys.searchsorted(spans["start"])
    counts = unnamed.keys.searchsorted(spans["end"]) - firsts
    span_of_part, unnamed_rows = np.repeat(np.arange(len(spans)), counts), runs(firsts, counts)
    since, latest = spans["since"][span_of_part], np.full(len(spans), -1)
    times = np.where(
        unnamed.first[unnamed_rows] < since, np.minimum(unnamed.last[unnamed_rows], since - 1), -1
    )
    np.maximum.at(latest, span_of_part, times)
    return latest


def _divided(cluster: Array, not_before: Ints, copies: int) -> list[Pack]:
    """Halving confines an address that is reused all the time to small packs."""
    order = np.argsort(cluster["start"], kind="stable")
    at, _ = ranges.gaps(cluster["start"][order], cluster["end"][order])
    width = int(cluster["end"].max() - cluster["start"].min())
    spans_left = copies * len(cluster)
    bytes_left = copies * max(width, int((cluster["end"] - cluster["start"]).sum()))
    packs = []
    for pack in _epochs(cluster, not_before):
        packs.append(pack)
        spans_left -= len(pack.held)
        bytes_left -= int(pack.held["end"][-1] - pack.held["start"][0])
        if len(at) and min(spans_left, bytes_left) < 0:
            middle = at[np.abs(at - len(cluster) // 2).argmin()]
            halves = [np.sort(half) for half in np.split(order, [middle])]
            return [
                pack
                for half in halves
                for pack in _divided(cluster[half], not_before[half], copies)
            ]
    return packs


class _Held(NamedTuple):
    start: int
    end: int
    last: int
    number: int


def _epochs(cluster: Array, not_before: Ints) -> Iterator[Pack]:
    """`not_before[i]` is the last time at which span `i` must not be mapped yet."""

    def pack(since: int, held: list[_Held]) -> Pack:
        starts, ends, _, numbers = np.array(held).T
        spans = cluster[numbers]
        spans["start"], spans["end"] = starts, ends
        return Pack(since, spans)

    held: list[_Held] = []
    began = -1
    columns = [cluster[name] for name in ("start", "end", "last", "since", "load")]
    for number, row in enumerate(np.column_stack([*columns, not_before]).tolist()):
        start, end, last, since, load, too_early = row
        new, at = _Held(start, end, last, number), bisect_left(held, (start,))
        overlaps = any(one.start < end and start < one.end for one in held[max(at - 1, 0) : at + 1])
        if overlaps or too_early >= began or load == VACATED:
            if held and began < since:
                yield pack(began, held)
            held, began = list(_survivors(held, new, since)), since
            at = bisect_left(held, (start,))
        if load == VACATED:
            yield pack(since, [new])
        else:
            held.insert(at, new)
    if held:
        yield pack(began, held)


def _survivors(held: list[_Held], new: _Held, now: int) -> Iterator[_Held]:
    for span in held:
        if span.last < now:
            continue
        if span.start < new.start:
            yield span if span.end <= new.start else span._replace(end=new.start)
        if span.end > new.end:
            yield span if span.start >= new.end else span._replace(start=new.end)
