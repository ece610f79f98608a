"""The region map: keeps a JIT's arena, announced again as it grows, from hiding the code in it.

Invariant: an anonymous mapping passes only where it tells a viewer something new, and never over
live code. So the output grows with the number of remaps, not with remaps times methods.

    announced before   |=================|
    live code               |aa|  |bbb|       |cc|
    the new mapping    |===============================|
    what passes                          |====|  |=====|
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from jitinject.arrays import Array, distinct, ranges
from jitinject.arrays.ownership import Ownership
from jitinject.perfdata.processes import extents
from jitinject.perfdata.sideband import Mapping

Range = tuple[int, int]


def trim_remaps(mappings: Sequence[Mapping], code: Array) -> dict[int, list[Range]]:
    """What remains of each mapping that must change, by its position in the recording.

    `mappings` are one process's own. `code` holds `start`, `end` and `time` of those that we add.
    """
    announced = _Announced()
    news = [(mapping, announced.add(mapping)) for mapping in mappings]
    news = [(mapping, parts) for mapping, parts in news if mapping.anonymous]
    table = [(n, *part, mapping.time) for n, (mapping, parts) in enumerate(news) for part in parts]
    numbers, starts, ends, times = np.array(table, np.int64).reshape(-1, 4).T

    live = Ownership(code["start"], code["end"], code["time"])
    files = Ownership(*extents(mapping for mapping in mappings if not mapping.anonymous))
    origin_of_part, starts, ends = ranges.cut(
        starts, ends, distinct(np.append(live.edges, files.edges))
    )
    code_since = live.birth(live.owner(starts, times[origin_of_part]))
    free = code_since <= files.birth(files.owner(starts, times[origin_of_part]))
    origin_of_part, starts, ends = ranges.rejoin(origin_of_part, starts, ends, free)

    remains: list[list[Range]] = [[] for _ in news]
    for number, start, end in np.column_stack([numbers[origin_of_part], starts, ends]).tolist():
        remains[number].append((start, end))
    return {
        mapping.position: parts
        for (mapping, _), parts in zip(news, remains, strict=True)
        if parts != [(mapping.start, mapping.end)]
    }


class _Announced:
    """What a viewer knows of each range: nothing, or the anonymous mapping last put there."""

    def __init__(self) -> None:
        self._starts = [0]
        self._known: list[tuple[bytes, bool] | None] = [None]

    def add(self, mapping: Mapping) -> list[Range]:
        """Takes a mapping in, and returns the parts of it that are news."""
        first = bisect_right(self._starts, mapping.start) - 1
        after = bisect_left(self._starts, mapping.end)
        edges = [mapping.start, *self._starts[first + 1 : after], mapping.end]
        said = (mapping.name, mapping.executable) if mapping.anonymous else None
        # That memory has lost its right to execute is no news: JITs flip it back and forth.
        stale = (said, (mapping.name, True))

        news: list[Range] = []
        entries = [(self._starts[first], self._known[first])] * (
            self._starts[first] < mapping.start
        )
        for (start, end), known in zip(pairwise(edges), self._known[first:after], strict=True):
            if said is None or known not in stale:
                known = said
                news.append((news.pop()[0] if news and news[-1][1] == start else start, end))
            if not entries or entries[-1][1] != known:
                entries.append((start, known))
        if self._starts[after : after + 1] != [mapping.end]:
            entries.append((mapping.end, self._known[after - 1]))
        self._starts[first:after], self._known[first:after] = zip(*entries, strict=True)
        return news
