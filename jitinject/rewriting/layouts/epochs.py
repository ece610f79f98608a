"""Groups spans into packs: files that mirror a stretch of the arena for a stretch of time.

hotspot caches symbols by their distance from a mapping's start, so a file must be mapped whole.
The arena is first cut into clusters (`clusters.py`). In a cluster an epoch lasts until new
code overlaps a span; the next pack takes over those spans that will still be hit.

    time  pack 1   |aaa|  |bb|    |cccc|
      |   pack 2   |aaa| |dddd|   |cccc|  |ee|       d overlaps b
      v   pack 3         |dddd|     |ff|  |ee|       f overlaps c; a is not hit again

A pack shows most of its spans ahead of their time, but none while its range still gets hits that
nobody owns.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.codemap.timeline.layers import VACATED
from jitinject.rewriting.layouts.clusters import clusters_of
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import Array, Ints


class Pack(NamedTuple):
    since: int
    held: Array
    """Spans, by address; or one vacated span, which is mapped as anonymous memory."""


def packs_of(spans: Array, selection: Selection, hits_known: bool) -> list[Pack]:
    """Cluster by cluster, each in order of time. Without `hits_known`, any address may be hit."""
    clusters = clusters_of(spans, selection, hits_known)
    return [pack for cluster in clusters for pack in _epochs(cluster.spans, cluster.not_before)]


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
        new = _Held(start, end, last, number)
        at = bisect_left(held, (start,))
        overlaps = any(one.start < end and start < one.end for one in held[max(at - 1, 0) : at + 1])
        if overlaps or too_early >= began or load == VACATED:
            if held and began < since:
                yield pack(began, held)
            held = list(_survivors(held, new, since))
            began = since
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
