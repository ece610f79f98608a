"""How long before its time a span could be mapped, without a change to any hit's name.

Invariant: each function gives, for each span, a time before its `since` at which its range was
last needed for something else, or -1. A span that is mapped after all of them harms nobody.

    time      1      3      5      7      9
    range     a      hit a         hit?   b       b waits for a until 3, and for the hit until 7
"""

import numpy as np

from jitinject.arrays import Array, Ints, runs
from jitinject.arrays.ownership import NOBODY, Ownership
from jitinject.arrays.tally import Hits
from jitinject.sampling.selection import Selection


def last_needed(spans: Array, selection: Selection) -> Ints:
    """By anything: other code, a file, or a hit that has no name."""
    file_starts, file_ends, file_times = selection.space.file_extents
    starts, ends = np.append(file_starts, spans["start"]), np.append(file_ends, spans["end"])
    since = np.append(file_times, spans["since"])
    last = np.append(file_times, spans["last"])
    by_time = np.argsort(since, kind="stable")
    covered = np.empty(len(since), np.int64)
    covered[by_time] = last_covered(starts[by_time], ends[by_time], since[by_time], last[by_time])
    hits = [last_hit(spans, tally.total()) for tally in (selection.unnamed, selection.native)]
    latest: Ints = np.maximum.reduce([covered[len(file_times) :], *hits])
    return latest


def last_covered(starts: Ints, ends: Ints, since: Ints, last: Ints) -> Ints:
    """By the ranges that it covers. Those come before it, and are needed until their `last`.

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
    latest = np.full(len(starts), -1)
    np.maximum.at(latest, new[are_pairs], np.maximum(since, last)[old[are_pairs]])
    np.minimum(latest, since - 1, out=latest)
    return latest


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
