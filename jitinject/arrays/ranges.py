"""Operations on many half-open address ranges at once."""

import numpy as np

from jitinject.arrays import Ints, Mask, runs


def cut(starts: Ints, ends: Ints, edges: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts ranges at the sorted `edges`. Returns each part's range number, start and end.

    [0, 10) and [12, 14), cut at 4 and 12, give [0, 4) and [4, 10) of 0, and [12, 14) of 1.
    """
    firsts = edges.searchsorted(starts, "right")
    counts = edges.searchsorted(ends, "left") - firsts + 1
    range_of_part, at = np.repeat(np.arange(len(starts)), counts), runs(firsts, counts)
    padded = np.concatenate([[0], edges, ends.max(initial=0)[None]])
    return (
        range_of_part,
        np.maximum(padded[at], starts[range_of_part]),
        np.minimum(padded[at + 1], ends[range_of_part]),
    )


def rejoin(range_of_part: Ints, starts: Ints, ends: Ints, keep: Mask) -> tuple[Ints, Ints, Ints]:
    """The kept parts of `cut`, with neighbours from one range made one again."""
    range_of_part, starts, ends = range_of_part[keep], starts[keep], ends[keep]
    apart = np.ones(len(range_of_part) + 1, np.bool_)
    apart[1:-1] = (range_of_part[1:] != range_of_part[:-1]) | (starts[1:] != ends[:-1])
    return range_of_part[apart[:-1]], starts[apart[:-1]], ends[apart[1:]]


def gaps(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For ranges sorted by start: those that overlap none before them, and where those end."""
    reach = np.maximum.accumulate(ends)
    clear = np.flatnonzero(starts[1:] >= reach[:-1])
    return clear + 1, reach[clear]


def covered(addresses: Ints, starts: Ints, ends: Ints) -> Mask:
    """Whether any of the ranges holds each address."""
    begun = np.sort(starts).searchsorted(addresses, "right")
    inside: Mask = begun > np.sort(ends).searchsorted(addresses, "right")
    return inside
