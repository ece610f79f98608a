"""Operations on many half-open address ranges at once."""

import numpy as np

from jitinject.support.arrays import Ints, Mask, runs


def cut(starts: Ints, ends: Ints, edges: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts ranges at the sorted `edges`. Returns each part's range number, start and end.

    [0, 10) and [12, 14), cut at 4 and 12, give [0, 4) and [4, 10) of 0, and [12, 14) of 1.
    """
    firsts = edges.searchsorted(starts, "right")
    counts = edges.searchsorted(ends, "left") - firsts + 1
    range_of_part = np.repeat(np.arange(len(starts)), counts)
    at = runs(firsts, counts)
    padded = np.concatenate([[0], edges, ends.max(initial=0)[None]])
    return (
        range_of_part,
        np.maximum(padded[at], starts[range_of_part]),
        np.minimum(padded[at + 1], ends[range_of_part]),
    )


def cut_at_all(starts: Ints, ends: Ints, edges: list[Ints]) -> tuple[Ints, Ints, Ints]:
    """`cut` at several sorted arrays, without the cost of merging them."""
    range_of_part = np.arange(len(starts))
    for some in edges:
        if np.any(some.searchsorted(starts, "right") < some.searchsorted(ends)):
            cut_from, starts, ends = cut(starts, ends, some)
            range_of_part = range_of_part[cut_from]
    return range_of_part, starts, ends


def rejoin(range_of_part: Ints, starts: Ints, ends: Ints, keep: Mask) -> tuple[Ints, Ints, Ints]:
    """The kept parts of `cut`, with neighbours from one range made one again."""
    range_of_part = range_of_part[keep]
    starts = starts[keep]
    ends = ends[keep]
    apart = np.ones(len(range_of_part) + 1, np.bool_)
    apart[1:-1] = (range_of_part[1:] != range_of_part[:-1]) | (starts[1:] != ends[:-1])
    return range_of_part[apart[:-1]], starts[apart[:-1]], ends[apart[1:]]


def gaps(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For ranges sorted by start: those that overlap none before them, and where those end."""
    reach = np.maximum.accumulate(ends)
    clear = np.flatnonzero(starts[1:] >= reach[:-1])
    return clear + 1, reach[clear]


def union(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The same addresses as ascending ranges that do not overlap. There must be some."""
    order = np.argsort(starts)
    starts, ends = starts[order], ends[order]
    at, reach = gaps(starts, ends)
    return np.append(starts[0], starts[at]), np.append(reach, ends.max())


def overlapping(starts: Ints, ends: Ints, other_starts: Ints, other_ends: Ints) -> Ints:
    """For each range, how many of the others share an address with it."""
    begun = np.sort(other_starts).searchsorted(ends)
    counts: Ints = begun - np.sort(other_ends).searchsorted(starts, "right")
    return counts


def covered(addresses: Ints, starts: Ints, ends: Ints) -> Mask:
    """Whether any of the ranges holds each address."""
    begun = np.sort(starts).searchsorted(addresses, "right")
    inside: Mask = begun > np.sort(ends).searchsorted(addresses, "right")
    return inside
