"""Operations on many half-open address ranges at once."""

import numpy as np

from jitinject.arrays import Ints, Mask, runs


def cut(starts: Ints, ends: Ints, edges: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts ranges at the sorted `edges`. Returns each piece's range number, start and end."""
    firsts = edges.searchsorted(starts, "right")
    counts = edges.searchsorted(ends, "left") - firsts + 1
    whose, at = np.repeat(np.arange(len(starts)), counts), runs(firsts, counts)
    padded = np.concatenate([[0], edges, ends.max(initial=0)[None]])
    return whose, np.maximum(padded[at], starts[whose]), np.minimum(padded[at + 1], ends[whose])


def rejoin(whose: Ints, starts: Ints, ends: Ints, keep: Mask) -> tuple[Ints, Ints, Ints]:
    """The kept pieces of `cut`, with neighbours from one range made one again."""
    whose, starts, ends = whose[keep], starts[keep], ends[keep]
    apart = np.ones(len(whose) + 1, np.bool_)
    apart[1:-1] = (whose[1:] != whose[:-1]) | (starts[1:] != ends[:-1])
    return whose[apart[:-1]], starts[apart[:-1]], ends[apart[1:]]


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
