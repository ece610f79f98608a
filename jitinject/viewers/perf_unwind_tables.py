"""Finds unused addresses at which to map a second copy of an image's unwind tables.

perf built with libunwind reads the tables through the process's mappings. Behind the code, where
the runtime had them, they could hide the next method. So they get a mapping of their own, below
the code and within reach of 32-bit distances, where no process of the recording has anything.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping

import numpy as np

from elfgen.writer import Mirror
from jitinject.arrays import Array, Ints, ranges
from jitinject.perfdata.processes import Process, extents
from jitinject.placement.plan import Plan

REACH = 1 << 30
SMALLEST_GAP = 1 << 16
LOWEST_ADDRESS = 1 << 16


class FreeSpace:
    def __init__(self, used_starts: Ints, used_ends: Ints) -> None:
        order = np.argsort(used_starts)
        starts, ends = np.append(0, used_starts[order]), np.append(LOWEST_ADDRESS, used_ends[order])
        at, bottoms = ranges.gaps(starts, ends)
        wide = starts[at] - bottoms >= SMALLEST_GAP
        self._bottoms: list[int] = bottoms[wide].tolist()
        self._tops: list[int] = starts[at][wide].tolist()

    @classmethod
    def around(cls, processes: Iterable[Process], plan: Plan) -> "FreeSpace":
        starts, ends, _ = extents(one for process in processes for one in process.mappings)
        ours = plan.all_mappings()
        return cls(np.append(starts, ours["start"]), np.append(ends, ours["end"]))

    def take(self, size: int, below: int) -> int | None:
        """The start of `size` free bytes, which are then no longer free."""
        for gap in reversed(range(bisect_right(self._tops, below))):
            start = (self._tops[gap] - size) & ~7
            if below - start > REACH:
                break
            if start >= self._bottoms[gap]:
                self._tops[gap] = start
                return start
        return None


def with_mirrors(mappings: Array, mirrors: Mapping[int, tuple[int, Mirror]]) -> Array:
    """Adds two mappings for each one of a mirrored image: its base, and its tables.

    The base maps the file's first byte, because versions of perf differ in whether they subtract
    the offset of the lowest mapping.
    """
    if not mirrors:
        return mappings
    bases = mappings[np.isin(mappings["image"], list(mirrors))]
    tables = bases.copy()
    rows = [(base, *mirror) for base, mirror in map(mirrors.__getitem__, bases["image"])]
    base, address, size, offset = np.array(rows).T
    bases["start"], bases["end"], bases["pgoff"] = base, base + 1, 0
    tables["start"], tables["end"], tables["pgoff"] = base + address, base + address + size, offset
    return np.concatenate([mappings, tables, bases])
