"""The region map: keeps a JIT's arena, announced again as it grows, from hiding the code in it.

Invariant: an anonymous mapping passes only where it tells a viewer something new, and never over
live code. So the output grows with the number of remaps, not with remaps times methods.

    announced before   |=================|
    live code               |aa|  |bbb|       |cc|
    the new mapping    |===============================|
    what passes                          |====|  |=====|

A new name for known anonymous memory is news too, but only labels samples that have no code. Such
remaps pass until cutting them around the code has cost `CUTS_FOR_RENAMING` times that code.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.memory import extents
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.arrays import Array, distinct, ranges
from jitinject.support.arrays.ownership import Ownership

Range = tuple[int, int]

CUTS_FOR_RENAMING = 4


def trim_remaps(mappings: Sequence[Mapping], code: Array) -> dict[int, list[Range]]:
    """What remains of each mapping that must change, by its position in the recording.

    `mappings` are one process's own. `code` holds `start`, `end` and `time` of those that we add.
    """
    if not any(mapping.anonymous for mapping in mappings):
        return {}
    announced = _Announced()
    news = [(mapping, announced.add(mapping)) for mapping in mappings]
    news = [(mapping, parts) for mapping, parts in news if mapping.anonymous]
    table = [(n, *part, mapping.time) for n, (mapping, parts) in enumerate(news) for part in parts]
    remaps, starts, ends, renames, times = np.array(table, np.int64).reshape(-1, 5).T

    live = Ownership(code["start"], code["end"], code["time"])
    files = Ownership(*extents(mapping for mapping in mappings if not mapping.anonymous))
    edges = distinct(np.append(live.edges, files.edges))
    cuts = np.where(renames, edges.searchsorted(ends) - edges.searchsorted(starts, "right"), 0)
    affordable = (cuts == 0) | (cuts.cumsum() <= CUTS_FOR_RENAMING * len(edges))
    news_of_part, starts, ends = ranges.cut(starts[affordable], ends[affordable], edges)
    remaps = remaps[affordable][news_of_part]
    times = times[affordable][news_of_part]
    free = live.birth(live.owner(starts, times)) <= files.birth(files.owner(starts, times))

    remains: list[list[Range]] = [[] for _ in news]
    for remap, start, end in np.column_stack(ranges.rejoin(remaps, starts, ends, free)).tolist():
        remains[remap].append((start, end))
    return {
        mapping.position: parts
        for (mapping, _), parts in zip(news, remains, strict=True)
        if parts != [(mapping.start, mapping.end)]
    }


class _Label(NamedTuple):
    name: bytes
    executable: bool


class _News(NamedTuple):
    start: int
    end: int
    renames: bool
    """It was known as anonymous memory before."""


class _Announced:
    """What a viewer knows of each range: the label of its anonymous memory, or None."""

    def __init__(self) -> None:
        self._starts = [0]
        self._labels: list[_Label | None] = [None]

    def add(self, mapping: Mapping) -> list[_News]:
        """Takes a mapping in, and returns the parts of it that are news."""
        first = bisect_right(self._starts, mapping.start) - 1
        after = bisect_left(self._starts, mapping.end)
        edges = [mapping.start, *self._starts[first + 1 : after], mapping.end]
        new_label = _Label(mapping.name, mapping.executable) if mapping.anonymous else None
        # That memory has lost its right to execute is no news: JITs flip it back and forth.
        stale = (new_label, _Label(mapping.name, executable=True))

        news: list[_News] = []
        entries = []
        if self._starts[first] < mapping.start:
            entries.append((self._starts[first], self._labels[first]))
        for (start, end), label in zip(pairwise(edges), self._labels[first:after], strict=True):
            if new_label is None or label not in stale:
                renames = label is not None
                label = new_label
                goes_on = news and (news[-1].end, news[-1].renames) == (start, renames)
                news.append(_News(news.pop().start if goes_on else start, end, renames))
            if not entries or entries[-1][1] != label:
                entries.append((start, label))
        if self._starts[after : after + 1] != [mapping.end]:
            entries.append((mapping.end, self._labels[after - 1]))
        self._starts[first:after], self._labels[first:after] = zip(*entries, strict=True)
        return news
