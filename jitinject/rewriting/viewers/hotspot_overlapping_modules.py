"""hotspot 1.3 and 1.6, `PerfSymbolTable::module`: code that touches other code gets wrong names.

To libdw a module begins at its ELF header, which overlaps the end of the code before it. hotspot
then takes one file for the other: 1.3 leaves the address without a name, and 1.6 gives it the
neighbour's. So code that lies this close together shares one file, and one mapping.

    memory     |--- a ---|-- b --|      |-- c --|
    a.so    |hd|--- a ---|-- b --|
    c.so                             |hd|-- c --|

hotspot finds symbols by their distance from a mapping's start, so nothing may cut such a mapping
while it is needed.
"""

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.support.arrays import NEVER, Array, Ints, Mask, heads, ranges

WIDEST_MEMBER = 1 << 20


def touch_others(starts: Ints, ends: Ints) -> Mask:
    reach = TEXT_OFFSET + 1
    near = ranges.overlapping(starts - reach, ends + reach, starts, ends)
    touching: Mask = near > ranges.overlapping(starts, ends, starts, ends)
    return touching


def follow_closely(spans: Array) -> Mask:
    """For spans in order of time and then of address: whether each can join the one before."""
    gaps = spans["start"][1:] - spans["end"][:-1]
    fits = (spans["load"] >= 0) & (spans["end"] - spans["start"] <= WIDEST_MEMBER)
    is_close = (gaps >= 0) & (gaps <= TEXT_OFFSET) & (np.diff(spans["since"]) == 0)
    return np.append(False, is_close & fits[1:] & fits[:-1])[: len(spans)]


def uncut(joins: Mask, last: Ints, cut_at: Ints) -> Mask:
    """Parts the runs that would be cut while they are needed, around the spans that are cut."""
    if not len(joins):
        return joins
    run_of_span = np.cumsum(~joins) - 1
    needed_until = np.maximum.reduceat(last, heads(run_of_span))[run_of_span]
    is_cut = cut_at <= np.minimum(needed_until, NEVER - 1)
    kept: Mask = joins & ~is_cut & ~np.roll(is_cut, 1)
    return kept
