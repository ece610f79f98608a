"""Which of many ranges holds an address at a time, when a later range overrides an earlier one.

The ranges' edges cut the address space into segments. A segment tree stores each range in at
most two nodes per level, so its size does not depend on how often an address is reused. A level
is one sorted array of (node, range number), which answers many questions with one search.

Invariant: the ranges over a segment are exactly those stored in the nodes above it.

    segments     1   2   3   4        level 0:  (1, a)  (4, b)
    a, born 5   |---------|           level 1:  (1, a)  (1, b)     node 1 is segments 2 and 3
    b, born 8       |---------|       segment 3 at time 6: of a and b, only a has been born
"""

import numpy as np

from jitinject.support.arrays import Ints, distinct

NOBODY = -1


class Ownership:
    def __init__(self, starts: Ints, ends: Ints, births: Ints) -> None:
        """Ranges are numbered in the order given, in which their births must ascend."""
        self.births = births
        self.edges = distinct(np.concatenate([starts, ends]))
        self._stride = len(births) + 1
        self._levels: list[Ints] = []
        low, high = (self._segments(bounds).astype(np.int32) for bounds in (starts, ends))
        rows = np.arange(len(births), dtype=np.int32)
        while len(rows):
            left = (low & 1).astype(np.bool_)
            right = (high & 1).astype(np.bool_)
            keys = np.concatenate([low[left], high[right] - 1], dtype=np.int64)
            keys *= self._stride
            keys += np.concatenate([rows[left], rows[right]])
            keys = np.append(keys, [-1, np.iinfo(np.int64).max])
            keys.sort()
            self._levels.append(keys)
            low, high = (low + 1) >> 1, high >> 1
            going_on = low < high
            low = low[going_on]
            high = high[going_on]
            rows = rows[going_on]

    def _segments(self, addresses: Ints) -> Ints:
        return self.edges.searchsorted(addresses, "right")

    def owner(self, addresses: Ints, times: Ints) -> Ints:
        """The last range over each address that was born at its time or before, or `NOBODY`."""
        born = self.births.searchsorted(times, "right")
        segments = self._segments(addresses)
        best = np.full(len(addresses), NOBODY)
        for level, keys in enumerate(self._levels):
            node = (segments >> level) * self._stride
            np.maximum(best, keys[keys.searchsorted(node + born) - 1] - node, out=best)
        return best

    def successor(self, addresses: Ints, times: Ints) -> Ints:
        """The first range over each address that is born after its time, or `NOBODY`."""
        born = self.births.searchsorted(times, "right")
        segments = self._segments(addresses)
        best = np.full(len(addresses), self._stride)
        for level, keys in enumerate(self._levels):
            node = (segments >> level) * self._stride
            np.minimum(best, keys[keys.searchsorted(node + born)] - node, out=best)
        best[best == self._stride] = NOBODY
        return best

    def birth(self, rows: Ints) -> Ints:
        """-1 for `NOBODY`."""
        return np.where(rows == NOBODY, -1, self.births[rows]) if len(self.births) else rows.copy()

    def edge_below(self, addresses: Ints) -> Ints:
        """Where the segment of each address begins."""
        segments = self._segments(addresses)
        return self.edges[segments - 1] * (segments > 0) if len(self.edges) else segments
