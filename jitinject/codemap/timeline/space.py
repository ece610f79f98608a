"""One process's addresses over time: its mappings, and all the layers of code that it can see.

An address belongs, in this order, to
1. the code last placed there, unless a file has been mapped over it since;
2. the file mapped there;
3. the code that is next reported there, if that is within `LATE_WINDOW`;
4. its entry in a perf map, the process's own before a forebear's.

Forks share their forebears' tables. So nothing here but `file_extents` costs more than its
question and its answer, however much the process has inherited.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.codemap.discovery.clocks import MILLISECOND
from jitinject.codemap.timeline.layers import VACATED, Layer
from jitinject.formats.perfdata.memory import anything, is_file
from jitinject.formats.perfdata.processes import Process
from jitinject.support.arrays import ADDRESS_LIMIT, NEVER, Ints, Mask, groups, ranges
from jitinject.support.arrays.ownership import NOBODY

LATE_WINDOW = 500 * MILLISECOND
"""A JVM reports a method from a service thread, after the method has begun to run."""

ROW_BITS = 32
"""An owner is the number of its layer, followed by so many bits for its row there."""
ROW_MASK = (1 << ROW_BITS) - 1

PLACEMENT = np.dtype(
    [("file", "i4"), ("load", "i4"), ("start", "i8"), ("end", "i8"), ("birth", "i8")]
)


class Occupants(NamedTuple):
    """What `AddressSpace.resolve` has found, with a row for each address."""

    owner: Ints
    named: Mask
    """Whether the owner is code, and not a vacated range."""
    late: Mask
    changed: Ints
    """When code or a file was last put there."""
    native: Ints
    """The number of the mapping, if the address belongs to a file."""
    anonymous: Mask
    """Whether anonymous memory is mapped there."""


class AddressSpace:
    def __init__(self, process: Process, layers: list[tuple[Layer, int]]) -> None:
        """Each layer comes with the time after which the process sees no more of it."""
        self.process = process
        self.layers = layers
        self.mappings = process.memory()
        self._tables = self.mappings.ownerships(anything)
        self._tables += [layer.ownership for layer, _ in layers]

    @property
    def file_extents(self) -> tuple[Ints, Ints, Ints]:
        """Starts, ends and times of the files' mappings."""
        return self.mappings.extents(is_file)

    @property
    def edges(self) -> list[Ints]:
        """The borders of all cells, in parts that each ascend."""
        return [table.edges for table in self._tables]

    def cells(self, addresses: Ints) -> Ints:
        """The start of each address's cell: a range that no mapping or code begins or ends in.

        The kernel's addresses, which read as negative, lie above all others.
        """
        starts = np.where(addresses < 0, ADDRESS_LIMIT, 0)
        for table in self._tables:
            np.maximum(starts, table.edge_below(addresses), out=starts)
        return starts

    def cell_ends(self, addresses: Ints) -> Ints:
        """The end of each address's cell; that of the last cell is `ADDRESS_LIMIT`."""
        ends = np.full(len(addresses), ADDRESS_LIMIT)
        for table in self._tables:
            above = table.edges.searchsorted(addresses, "right")
            below_last = above < len(table.edges)
            np.minimum(ends, table.edges.take(above, mode="clip"), out=ends, where=below_last)
        return ends

    def cut(self, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
        """Cuts ranges into cells. Returns each part's range number, start and end."""
        return ranges.cut_at_all(starts, ends, self.edges)

    def resolve(self, addresses: Ints, times: Ints) -> Occupants:
        changed = self.mappings.last_mapped(is_file, addresses, times)
        owner = np.full(len(addresses), NOBODY)
        named = np.zeros(len(addresses), np.bool_)
        for number, (layer, until) in enumerate(self.layers):
            if not layer.fallback:
                rows = layer.ownership.owner(addresses, np.minimum(times, until))
                births = layer.ownership.birth(rows)
                newer = np.flatnonzero(births > changed)
                owner[newer] = number << ROW_BITS | rows[newer]
                changed[newer] = births[newer]
                named[newer] = layer.loads[rows[newer]] != VACATED

        native = np.full(len(addresses), NOBODY)
        anonymous = np.zeros(len(addresses), np.bool_)
        occupants = Occupants(owner, named, np.zeros_like(named), changed, native, anonymous)
        rest = np.flatnonzero(~named)
        if len(rest):
            mapping, in_file = self.mappings.at(addresses[rest], times[rest])
            native[rest[in_file]] = mapping[in_file]
            anonymous[rest] = (mapping != NOBODY) & ~in_file
            rest = rest[~in_file]
        if len(rest):
            rest = self._give_to_late_loads(occupants, rest, addresses[rest], times[rest])
            self._give_to_fallbacks(occupants, rest, addresses, times)
        return occupants

    def _give_to_late_loads(
        self, occupants: Occupants, free: Ints, addresses: Ints, times: Ints
    ) -> Ints:
        """`free` are the numbers of questions without an answer. Returns those that remain."""
        soonest = times + LATE_WINDOW + 1
        heirs = np.full(len(free), NOBODY)
        for number, (layer, until) in enumerate(self.layers):
            if not (layer.fallback or layer.is_punctual) and until == NEVER:
                rows = layer.ownership.successor(addresses, times)
                sooner = np.flatnonzero((rows != NOBODY) & (layer.births[rows] < soonest))
                rows = rows[sooner]
                is_code = layer.loads[rows] != VACATED
                heirs[sooner] = np.where(is_code, number << ROW_BITS | rows, NOBODY)
                soonest[sooner] = layer.births[rows]
        taken = free[heirs != NOBODY]
        occupants.owner[taken] = heirs[heirs != NOBODY]
        occupants.named[taken] = occupants.late[taken] = True
        remaining: Ints = free[heirs == NOBODY]
        return remaining

    def _give_to_fallbacks(
        self, occupants: Occupants, free: Ints, addresses: Ints, times: Ints
    ) -> None:
        for number, (layer, _) in enumerate(self.layers):
            if layer.fallback and len(free):
                rows = layer.ownership.owner(addresses[free], times[free])
                taken = rows != NOBODY
                occupants.owner[free[taken]] = number << ROW_BITS | rows[taken]
                occupants.named[free[taken]] = True
                free = free[~taken]

    def placements(self, owners: Ints) -> np.ndarray[tuple[int], np.dtype[np.void]]:
        """What each owner stands for. An entry of a perf map is born at 0."""
        table = np.empty(len(owners), PLACEMENT)
        for number, these in groups(owners >> ROW_BITS):
            layer = self.layers[number][0]
            rows = owners[these] & ROW_MASK
            table["file"][these], table["load"][these] = layer.file, layer.loads[rows]
            table["start"][these], table["birth"][these] = layer.starts[rows], layer.births[rows]
            table["end"][these] = layer.starts[rows] + layer.sizes[rows]
        return table

    def uncovered(self, owners: Ints) -> tuple[Ints, Ints, Ints]:
        """The ranges of the ascending `owners`, each with its position among them.

        A perf map and inherited code do not change in the life of the process. Of those, what
        later code of the same layer covers is left out, so that they have no address twice.
        """
        parts = [(owners[:0], owners[:0], owners[:0])]
        for number, these in groups(owners >> ROW_BITS):
            (layer, until) = self.layers[number]
            rows = owners[these] & ROW_MASK
            starts = layer.starts[rows]
            ends = layer.starts[rows] + layer.sizes[rows]
            if len(rows) > 1 and (layer.fallback or until <= self.process.start):
                _, starts, ends = ranges.cut(*ranges.union(starts, ends), layer.ownership.edges)
                on_top = layer.ownership.owner(starts, np.full(len(starts), until))
                at = rows.searchsorted(on_top).clip(max=len(rows) - 1)
                these, starts, ends = ranges.rejoin(these[at], starts, ends, rows[at] == on_top)
            parts.append((these, starts, ends))
        positions, starts, ends = map(np.concatenate, zip(*parts, strict=True))
        return positions, starts, ends

    def own_code(self) -> Iterator[tuple[Layer, Ints]]:
        """Each layer with the owners in it that the process did not merely inherit."""
        process = self.process
        for number, (layer, until) in enumerate(self.layers):
            if until > process.start:
                after = process.start if layer.shared and process.parent else -1
                last = min(until, process.end - 1)
                first, end = layer.births.searchsorted([after, last], "right")
                rows = first + np.flatnonzero(layer.loads[first:end] != VACATED)
                yield layer, number << ROW_BITS | rows


def steady_occupants(
    space: AddressSpace, addresses: Ints, first: Ints, last: Ints
) -> tuple[Mask, Occupants]:
    """Says which addresses are steady from their first time to their last, and what lay there."""
    both = space.resolve(np.repeat(addresses, 2), np.column_stack([first, last]).ravel())
    steady = np.logical_and.reduce([column[::2] == column[1::2] for column in both])
    return steady, Occupants._make(column[::2][steady] for column in both)
