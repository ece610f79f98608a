"""One process's addresses over time: its mappings, and all the layers of code that it can see.

An address belongs, in this order, to
1. the code last placed there, unless a file has been mapped over it since;
2. the file mapped there;
3. code that is reported there within `LATE_WINDOW`;
4. its entry in a perf map.
"""

from typing import NamedTuple

import numpy as np

from jitinject.arrays import NEVER, Ints, Mask, distinct, groups
from jitinject.arrays.ownership import NOBODY, Ownership
from jitinject.discovery.clocks import MILLISECOND
from jitinject.perfdata.processes import Process, extents
from jitinject.timeline.layers import VACATED, Layer

LATE_WINDOW = 500 * MILLISECOND
"""A JVM reports a method from a service thread, after the method has begun to run."""

ROW_BITS = 32
"""An owner is the number of its layer, followed by so many bits for its row there."""

PLACEMENT = np.dtype(
    [("file", "i4"), ("load", "i4"), ("start", "i8"), ("end", "i8"), ("birth", "i8")]
)


class Answers(NamedTuple):
    """For each question of `AddressSpace.resolve`."""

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
        self.process, self.layers = process, layers
        self.mappings = process.memory()
        starts, ends, times = extents(self.mappings)
        is_file = np.array([not one.anonymous for one in self.mappings], np.bool_)
        self.file_extents = starts[is_file], ends[is_file], times[is_file]
        self._is_file = np.append(is_file, False)
        self._memory = Ownership(starts, ends, times)
        self._files = Ownership(*self.file_extents)
        self._tables = [self._memory, *(layer.ownership for layer, _ in layers)]

    def cells(self, addresses: Ints) -> Ints:
        """The start of each address's cell: a range that no mapping or code begins or ends in."""
        starts: Ints = np.maximum.reduce([table.edge_below(addresses) for table in self._tables])
        return starts

    def edges(self) -> Ints:
        """The bounds of all cells."""
        return distinct(np.concatenate([table.edges for table in self._tables]))

    def resolve(self, addresses: Ints, times: Ints) -> Answers:
        changed = self._files.birth(self._files.owner(addresses, times))
        owner, named = np.full(len(addresses), NOBODY), np.zeros(len(addresses), np.bool_)
        for number, (layer, until) in enumerate(self.layers):
            if not layer.fallback:
                rows = layer.ownership.owner(addresses, np.minimum(times, until))
                births = layer.ownership.birth(rows)
                newer = np.flatnonzero(births > changed)
                owner[newer], changed[newer] = number << ROW_BITS | rows[newer], births[newer]
                named[newer] = layer.loads[rows[newer]] != VACATED

        native, anonymous = np.full(len(addresses), NOBODY), np.zeros(len(addresses), np.bool_)
        rest = np.flatnonzero(~named)
        mapping = self._memory.owner(addresses[rest], times[rest])
        in_file = self._is_file[mapping]
        native[rest[in_file]] = mapping[in_file]
        anonymous[rest] = (mapping != NOBODY) & ~in_file
        answers = Answers(owner, named, np.zeros_like(named), changed, native, anonymous)
        self._fill(answers, rest[~in_file], addresses, times)
        return answers

    def _fill(self, answers: Answers, free: Ints, addresses: Ints, times: Ints) -> None:
        """Gives the `free` questions to late loads, and what remains to perf maps."""
        for number, (layer, until) in sorted(
            enumerate(self.layers), key=lambda x: x[1][0].fallback
        ):
            if not len(free) or not (layer.fallback or until == NEVER):
                continue
            if layer.fallback:
                rows = layer.ownership.owner(addresses[free], times[free])
                taken = rows != NOBODY
            else:
                rows = layer.ownership.successor(addresses[free], times[free])
                soon = layer.births[rows] - times[free] <= LATE_WINDOW
                taken = (rows != NOBODY) & soon & (layer.loads[rows] != VACATED)
                answers.late[free[taken]] = True
            answers.owner[free[taken]] = number << ROW_BITS | rows[taken]
            answers.named[free[taken]] = True
            free = free[~taken]

    def placements(self, owners: Ints) -> np.ndarray[tuple[int], np.dtype[np.void]]:
        """What each owner stands for. An entry of a perf map is born at 0."""
        table = np.empty(len(owners), PLACEMENT)
        for number, these in groups(owners >> ROW_BITS):
            layer, rows = self.layers[number][0], owners[these] & (1 << ROW_BITS) - 1
            table["file"][these], table["load"][these] = layer.file, layer.loads[rows]
            table["start"][these], table["birth"][these] = layer.starts[rows], layer.births[rows]
            table["end"][these] = layer.starts[rows] + layer.sizes[rows]
        return table

    def all_owners(self) -> Ints:
        """All code that the process did not merely inherit, which viewers do on their own."""
        owners = [np.empty(0, np.int64)]
        for number, (layer, until) in enumerate(self.layers):
            if until == NEVER:
                rows = np.flatnonzero((layer.loads != VACATED) & (layer.births < self.process.end))
                owners.append(number << ROW_BITS | rows)
        return np.concatenate(owners)
