"""Skips the callers that a call chain has in common with the chain before it.

A thread's next sample mostly has the same outer frames, so four frames in five need no work. Only
the *added* frames are listed, from the outermost inwards. Each stands for itself in its own chain,
and in all further chains that still hold it.

    chains      shared   added    held by chains
    a b c       0        a b c    a: 0 1 2    b: 0 1    c: 0
    a b d e     2        d e      d: 1        e: 1
    a f         1        f        f: 2
"""

from functools import cached_property

import numpy as np

from jitinject.support.arrays import Array, Ints, runs, unaligned

BLOCK = 32
"""So many words of all chains are compared in one step."""


def common_ends(words: Array, ends: Ints, most: Ints) -> Ints:
    """Returns how many words before each end equal those before the previous end.

    Chain `i` takes part with `most[i]` words. Near the start of `words` fewer may be found.
    """
    most = np.minimum(most, ends - BLOCK + 1)
    most = np.minimum(most, np.append(0, most[:-1])).clip(min=0)
    shared = np.zeros(len(ends), np.int64)
    rows = np.flatnonzero(most)
    blocks = unaligned(words.view(np.uint8), f"V{BLOCK * words.itemsize}")[:: words.itemsize]
    done = 0
    while len(rows):
        done += BLOCK
        own, previous = (blocks[ends[one] - done].view(words.dtype) for one in (rows, rows - 1))
        bits = np.packbits(own != previous).view(">u4")
        shared[rows] += np.bitwise_count(~bits & (bits - 1))  # the zeros at the low end
        rows = rows[(bits == 0) & (most[rows] > done)]
    return shared.clip(max=most)


def backwards(ends: Ints, counts: Ints) -> Ints:
    """Returns the `counts[i]` positions before each end: ([5, 9], [2, 1]) gives [4, 3, 8]."""
    positions = runs(1 - ends, counts)
    return np.negative(positions, out=positions)


class Overlaps:
    def __init__(self, shared: Ints, added: Ints) -> None:
        self.shared = shared
        self.added = added
        self.ends = np.cumsum(added)
        """Where each chain's added frames end in the list of all."""

    def holders(self, frames: Ints) -> tuple[Ints, Ints]:
        """Takes positions of added frames. Returns how many chains hold each, and those chains."""
        own = self.ends.searchsorted(frames, "right")
        depths = frames - self.ends[own] + self.added[own] + self.shared[own]
        shared = np.append(self.shared, 0)
        beyond = own + 1
        holding = np.flatnonzero(shared[beyond] > depths)
        while len(holding):
            beyond[holding] = further = self._next_lower[beyond[holding]]
            holding = holding[shared[further] > depths[holding]]
        return beyond - own, runs(own, beyond - own)

    @cached_property
    def _next_lower(self) -> Ints:
        """For each chain that shares frames, the next one that shares fewer."""
        shared = np.append(self.shared, 0)
        places = np.arange(1, len(shared))
        searching = np.flatnonzero(shared)
        while len(searching := searching[shared[places[searching]] >= shared[searching]]):
            places[searching] = places[places[searching]]
        return places
