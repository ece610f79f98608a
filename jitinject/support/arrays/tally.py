"""Counts hits by a key, in memory that grows with the number of keys only.

added    keys 7 3 7   first 10 11 20   last 12 11 25   samples 1 0 2
total    keys 3 7     first 11 10      last 11 25      samples 0 3
"""

from typing import NamedTuple

import numpy as np

from jitinject.support.arrays import Ints, Mask, heads

COST_OF_A_PART = 100
"""In rows; so that many tiny parts are merged too."""
FEWEST_MERGED = 4096


class Hits(NamedTuple):
    """For each key two times that enclose its hits, and how many samples' IPs hit it."""

    keys: Ints
    first: Ints
    last: Ints
    samples: Ints

    def where(self, rows: Mask | Ints) -> "Hits":
        return Hits(*(column[rows] for column in self))


NO_HITS = Hits(*[np.empty(0, np.int64)] * 4)


def concatenated(parts: list[Hits]) -> Hits:
    return Hits(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def merged(parts: list[Hits]) -> Hits:
    """One row per key, in ascending order."""
    hits = concatenated(parts)
    hits = hits.where(np.argsort(hits.keys, kind="stable"))
    first_rows = heads(hits.keys)
    return Hits(
        hits.keys[first_rows],
        np.minimum.reduceat(hits.first, first_rows),
        np.maximum.reduceat(hits.last, first_rows),
        np.add.reduceat(hits.samples, first_rows),
    )


class Tally:
    def __init__(self) -> None:
        self._parts = [NO_HITS]
        self._unmerged = 0

    def add(self, hits: Hits) -> None:
        if len(hits.keys):
            self._parts.append(hits)
            self._unmerged += len(hits.keys) + COST_OF_A_PART
        if self._unmerged > max(4 * len(self._parts[0].keys), FEWEST_MERGED):
            self.total()

    def total(self) -> Hits:
        if self._unmerged:
            self._parts = [merged(self._parts)]
            self._unmerged = 0
        return self._parts[0]
