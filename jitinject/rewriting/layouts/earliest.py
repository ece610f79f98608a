"""How long before its time a span could be mapped, without a change to any hit's name.

Invariant: each function gives, for each span, a time before its `since` at which its range was
last needed for something else, or -1. A span that is mapped after all of them harms nobody.

    time      1      3      5      7      9
    range     a      hit a         hit?   b       b waits for a until 3, and for the hit until 7
"""

import numpy as np

from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import NEVER, Array, Ints, runs
from jitinject.support.arrays.ownership import NOBODY, Ownership
from jitinject.support.arrays.tally import Hits


def last_needed(spans: Array, selection: Selection) -> Ints:
    """By anything: other code, a file, or a hit that has no name."""
    stacked, place_of_span = _stacked(spans, selection)
    hits = [last_hit(spans, tally.total()) for tally in (selection.unnamed, selection.native)]
    latest: Ints = np.maximum.reduce([last_covered(*stacked)[place_of_span], *hits])
    return latest


def first_covered(spans: Array, selection: Selection) -> Ints:
    """The other way round: when a later span or file first covers some of each span."""
    (starts, ends, since, _), place_of_span = _stacked(spans, selection)
    old, new = _pairs(starts, ends)
    earliest = np.full(len(starts), NEVER)
    np.minimum.at(earliest, old, since[new])
    return earliest[place_of_span]


def _stacked(spans: Array, selection: Selection) -> tuple[list[Ints], Ints]:
    """Start, end, `since` and `last` of files and spans in order of time; and each span's row."""
    starts, ends, times = selection.space.file_extents
    files = {"start": starts, "end": ends, "since": times, "last": times}
    by_time = np.argsort(np.append(times, spans["since"]), kind="stable")
    stacked = [np.append(values, spans[name])[by_time] for name, values in files.items()]
    return stacked, np.argsort(by_time)[len(times) :]


def last_covered(starts: Ints, ends: Ints, since: Ints, last: Ints) -> Ints:
    """By the ranges that it covers. Those come before it, and are needed until their `last`."""
    old, new = _pairs(starts, ends)
    latest = np.full(len(starts), -1)
    np.maximum.at(latest, new, np.maximum(since, last)[old])
    np.minimum(latest, since - 1, out=latest)
    return latest


def _pairs(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Each old range with each new one that lies directly on it.

    What a new range covers of an old one begins at the new one's start, at the old one's start,
    or at the end of a range that came between them. So three questions find all such pairs.
    """
    numbers = np.arange(len(starts))
    stack = Ownership(starts, ends, numbers)
    old = np.concatenate([stack.owner(starts, numbers - 1), numbers, stack.owner(ends, numbers)])
    new = np.concatenate(
        [numbers, stack.successor(starts, numbers), stack.successor(ends, numbers)]
    )
    are_pairs = (old != NOBODY) & (new != NOBODY)
    return old[are_pairs], new[are_pairs]


def last_hit(spans: Array, cells: Hits) -> Ints:
    """By a hit in one of the `cells`."""
    firsts = cells.keys.searchsorted(spans["start"])
    counts = cells.keys.searchsorted(spans["end"]) - firsts
    span_of_cell = np.repeat(np.arange(len(spans)), counts)
    rows = runs(firsts, counts)
    since = spans["since"][span_of_cell]
    latest = np.full(len(spans), -1)
    times = np.where(cells.first[rows] < since, np.minimum(cells.last[rows], since - 1), -1)
    np.maximum.at(latest, span_of_cell, times)
    return latest
