"""hotspot 1.3, `PerfUnwind::resolveLocation`: new code at an old address keeps the old name.

It knows a location by its address, file, line, column and pid, and not by its binary. So loads
that share an address get different columns, and `elfgen` gives every function a line row.

Spans that overlap, directly or through others, form a pile. A load's column is its rank there:

    spans     |-- a --|        |-- d --|
                 |-- b --|
                       |- c -|
    columns    a 0, b 1, c 2    d 0
"""

import numpy as np

from jitinject.support.arrays import Ints, distinct, ranges

LOAD_BITS = 32


def columns(starts: Ints, ends: Ints, load_of_span: Ints) -> Ints:
    """For each load a number that no load which shares an address with it has; mostly 0."""
    by_address = np.argsort(starts, kind="stable")
    first_of_piles, _ = ranges.gaps(starts[by_address], ends[by_address])
    pile_of_span = first_of_piles.searchsorted(np.arange(len(starts)), "right")
    pairs = distinct(pile_of_span << LOAD_BITS | load_of_span[by_address])
    piles = pairs >> LOAD_BITS
    loads = pairs & (1 << LOAD_BITS) - 1
    ranks = np.zeros(load_of_span.max(initial=-1) + 1, np.int64)
    ranks[loads] = np.arange(len(pairs)) - piles.searchsorted(piles)
    in_several_piles = np.flatnonzero(np.bincount(loads) > 1)  # moved, or cut in parts
    ranks[in_several_piles] = ranks.max(initial=0) + 1 + np.arange(len(in_several_piles))
    return ranks
