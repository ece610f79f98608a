"""Groups spans into packs: files that mirror a stretch of the arena for a stretch of time.

hotspot caches symbols by their distance from a mapping's start, so a file must be mapped whole.
The arena is first cut into clusters, which no pack leaves. In a cluster an epoch lasts until new
code overlaps a member; the next pack takes over those members that will still be hit.

    time  pack 1   |aaa|  |bb|    |cccc|
      |   pack 2   |aaa| |dddd|   |cccc|  |ee|       d overlaps b
      v   pack 3         |dddd|     |ff|  |ee|       f overlaps c; a is not hit again

A pack also covers the gaps between its members, so no cluster spans a place where a file has
names, and no member is mapped while its range still gets hits that nobody owns.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.arrays import NEVER, Array, Ints, distinct, ranges, runs
from jitinject.sampling.selection import Hits, Selection
from jitinject.timeline.layers import VACATED

WIDEST_GAP = 1 << 20
LARGEST_PACK = 1 << 25
COPIES = (8, 12, 24, 48)
"""A cluster is halved if its packs would hold its code more often than this. Fewer copies take
less disk but more files, so the first value counts that gives a process only `FEW_PACKS`."""
FEW_PACKS = 48


class Pack(NamedTuple):
    since: int
    members: Array
    """Spans, by address; or one vacated span, which is mapped as anonymous memory."""


def packs_of(spans: Array, selection: Selection, hits_known: bool) -> list[Pack]:
    """In the order in which they are to be mapped. Without `hits_known`, any address may be hit."""
    file_starts, file_ends, file_times = selection.space.file_extents
    limits = distinct(spans["start"] // LARGEST_PACK * LARGEST_PACK)
    limits = distinct(np.add.outer(limits, LARGEST_PACK * np.arange(34)).ravel())
    walls = distinct(np.concatenate([file_starts, file_ends, limits, _native_walls(selection)]))
    whose, starts, ends = ranges.cut(spans["start"], spans["end"], walls)
    spans = spans[whose]
    spans["start"], spans["end"] = starts, ends

    clusters = []
    for cluster in _clusters(spans, walls, selection, hits_known):
        over = (file_starts <= cluster["start"][0]) & (cluster["start"][0] < file_ends)
        wipes = np.concatenate([[-1], file_times[over], [NEVER]])
        before = wipes.searchsorted(cluster["since"]) - 1
        cluster["last"] = np.minimum(cluster["last"], wipes[before + 1])
        clear = np.maximum(wipes[before], _last_stray(cluster, selection.unnamed.total()))
        clusters.append((cluster, clear))
    for copies in COPIES:
        packs = [pack for cluster in clusters for pack in _divided(*cluster, copies)]
        if len(packs) <= FEW_PACKS:
            break
    return sorted(packs, key=lambda pack: pack.since)


def _native_walls(selection: Selection) -> Ints:
    """Around each cell in which a file was hit, so that no pack gets there before its code."""
    cells, edges = selection.native.total().keys, selection.space.edges()
    return np.append(cells, edges[edges.searchsorted(cells, "right")])


def _clusters(spans: Array, walls: Ints, selection: Selection, hits_known: bool) -> Iterator[Array]:
    """Each cluster's spans, in their original order."""
    order = np.argsort(spans["start"], kind="stable")
    starts, ends = spans["start"][order], spans["end"][order]
    at, gap_starts = ranges.gaps(starts, ends)
    gap_ends = starts[at]
    apart = gap_ends - gap_starts > WIDEST_GAP
    apart |= walls.searchsorted(gap_ends, "right") > walls.searchsorted(gap_starts)
    if not hits_known:
        in_file = ranges.covered(gap_starts, *selection.space.file_extents[:2])
        apart |= in_file & (gap_ends > gap_starts)
    for numbers in np.split(order, at[apart]):
        yield spans[np.sort(numbers)]


def _last_stray(spans: Array, unnamed: Hits) -> Ints:
    """For each span, the last time before its own at which its range had a hit without a name."""
    firsts = unnamed.keys.searchsorted(spans["start"])
    counts = unnamed.keys.searchsorted(spans["end"]) - firsts
    whose, strays = np.repeat(np.arange(len(spans)), counts), runs(firsts, counts)
    since, latest = spans["since"][whose], np.full(len(spans), -1)
    times = np.where(unnamed.first[strays] < since, np.minimum(unnamed.last[strays], since - 1), -1)
    np.maximum.at(latest, whose, times)
    return latest


def _divided(cluster: Array, clear: Ints, copies: int) -> list[Pack]:
    """Halving confines an address that is reused all the time to small packs."""
    order = np.argsort(cluster["start"], kind="stable")
    at, _ = ranges.gaps(cluster["start"][order], cluster["end"][order])
    width = int(cluster["end"].max() - cluster["start"].min())
    members_left = copies * len(cluster)
    bytes_left = copies * max(width, int((cluster["end"] - cluster["start"]).sum()))
    packs = []
    for pack in _epochs(cluster, clear):
        packs.append(pack)
        members_left -= len(pack.members)
        bytes_left -= int(pack.members["end"][-1] - pack.members["start"][0])
        if len(at) and min(members_left, bytes_left) < 0:
            middle = at[np.abs(at - len(cluster) // 2).argmin()]
            halves = [np.sort(half) for half in np.split(order, [middle])]
            return [
                pack for half in halves for pack in _divided(cluster[half], clear[half], copies)
            ]
    return packs


class _Member(NamedTuple):
    start: int
    end: int
    last: int
    number: int


def _epochs(cluster: Array, clear: Ints) -> Iterator[Pack]:
    """`clear[i]` is the last time at which span `i` must not be mapped yet."""

    def pack(since: int, members: list[_Member]) -> Pack:
        starts, ends, _, numbers = np.array(members).T
        spans = cluster[numbers]
        spans["start"], spans["end"] = starts, ends
        return Pack(since, spans)

    members: list[_Member] = []
    began = -1
    columns = [cluster[name] for name in ("start", "end", "last", "since", "load")]
    for number, row in enumerate(np.column_stack([*columns, clear]).tolist()):
        start, end, last, since, load, not_before = row
        new, at = _Member(start, end, last, number), bisect_left(members, (start,))
        overlaps = any(
            one.start < end and start < one.end for one in members[max(at - 1, 0) : at + 1]
        )
        if overlaps or not_before >= began or load == VACATED:
            if members and began < since:
                yield pack(began, members)
            members, began = list(_survivors(members, new, since)), since
            at = bisect_left(members, (start,))
        if load == VACATED:
            yield pack(since, [new])
        else:
            members.insert(at, new)
    if members:
        yield pack(began, members)


def _survivors(members: list[_Member], new: _Member, now: int) -> Iterator[_Member]:
    for member in members:
        if member.last < now:
            continue
        if member.start < new.start:
            yield member if member.end <= new.start else member._replace(end=new.start)
        if member.end > new.end:
            yield member if member.start >= new.end else member._replace(start=new.end)
