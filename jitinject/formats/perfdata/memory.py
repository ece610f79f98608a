"""The mappings of a process, inherited and its own.

A fork shares its forebears' tables and reads them up to the time at which it left, so a thousand
forks of a parent with many mappings cost no more than one.

    the parent's table   m0 at 1   m1 at 2   m2 at 7
    the fork's, from 5   m3 at 6
    the fork's memory    m0, m1, m3, which have the numbers 0, 1, 2
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, islice
from operator import attrgetter

import numpy as np

from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.arrays import Ints, Mask
from jitinject.support.arrays.ownership import NOBODY, Ownership

Kind = Callable[[Mapping], bool]


def anything(mapping: Mapping) -> bool:
    return True


def is_file(mapping: Mapping) -> bool:
    return not mapping.anonymous


def is_anonymous(mapping: Mapping) -> bool:
    return mapping.anonymous


def is_arena(mapping: Mapping) -> bool:
    return mapping.anonymous and mapping.executable


def could_be_arena(mapping: Mapping) -> bool:
    return mapping.may_be_memory and mapping.executable


def is_shared_arena(mapping: Mapping) -> bool:
    return mapping.anonymous and mapping.shared


def extents(mappings: Iterable[Mapping]) -> tuple[Ints, Ints, Ints]:
    """Starts, ends and times."""
    table = np.array([(one.start, one.end, one.time) for one in mappings], np.int64).reshape(-1, 3)
    return table[:, 0].copy(), table[:, 1].copy(), table[:, 2].copy()


class MappingTable:
    """The mappings that one process made, in order of time, indexed as questions come up."""

    def __init__(self, mappings: list[Mapping]) -> None:
        self.mappings = mappings
        self._of_kind: dict[Kind, list[Mapping]] = {}
        self._extents: dict[Kind, tuple[Ints, Ints, Ints]] = {}
        self._ownerships: dict[Kind, Ownership] = {}

    def of(self, kind: Kind) -> list[Mapping]:
        if kind not in self._of_kind:
            self._of_kind[kind] = list(filter(kind, self.mappings))
        return self._of_kind[kind]

    def extents(self, kind: Kind) -> tuple[Ints, Ints, Ints]:
        if kind not in self._extents:
            self._extents[kind] = extents(self.of(kind))
        return self._extents[kind]

    def ownership(self, kind: Kind) -> Ownership:
        if kind not in self._ownerships:
            self._ownerships[kind] = Ownership(*self.extents(kind))
        return self._ownerships[kind]

    @cached_property
    def paths(self) -> list[bytes]:
        return list(dict.fromkeys(mapping.path for mapping in self.mappings))

    @cached_property
    def is_file(self) -> Mask:
        return np.array(list(map(is_file, self.mappings)), np.bool_)


class Memory:
    """The mappings by number, which is their order in time."""

    def __init__(self, tables: list[tuple[MappingTable, int]]) -> None:
        """Each table with the last time that counts of it, the oldest first."""
        self._tables = tables
        self._counts = [
            bisect_right(table.mappings, until, key=attrgetter("time")) for table, until in tables
        ]
        self._firsts = [0, *accumulate(self._counts)]

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, number: int) -> Mapping:
        table = bisect_right(self._firsts, number) - 1
        return self._tables[table][0].mappings[number - self._firsts[table]]

    def __iter__(self) -> Iterator[Mapping]:
        for (table, _), count in zip(self._tables, self._counts, strict=True):
            yield from islice(table.mappings, count)

    def ownerships(self, kind: Kind) -> list[Ownership]:
        """Tables whose edges include those of all its mappings of a kind."""
        return [table.ownership(kind) for table, _ in self._with(kind)]

    def extents(self, kind: Kind) -> tuple[Ints, Ints, Ints]:
        parts = [extents([])]
        for table, until in self._with(kind):
            starts, ends, times = table.extents(kind)
            count = times.searchsorted(until, "right")
            parts.append((starts[:count], ends[:count], times[:count]))
        starts, ends, times = map(np.concatenate, zip(*parts, strict=True))
        return starts, ends, times

    def has(self, kind: Kind) -> bool:
        return any(self._with(kind))

    def at(self, addresses: Ints, times: Ints) -> tuple[Ints, Mask]:
        """The number of the mapping over each address, or `NOBODY`; and whether it is a file's."""
        numbers = np.full(len(addresses), NOBODY)
        in_file = np.zeros(len(addresses), np.bool_)
        for (table, until), first in zip(self._tables, self._firsts, strict=False):
            rows = table.ownership(anything).owner(addresses, np.minimum(times, until))
            found = rows != NOBODY
            numbers[found], in_file[found] = first + rows[found], table.is_file[rows[found]]
        return numbers, in_file

    def last_mapped(self, kind: Kind, addresses: Ints, times: Ints) -> Ints:
        """When a mapping of a kind was last put over each address; -1 for never."""
        latest = np.full(len(addresses), -1)
        for table, until in self._with(kind):
            ownership = table.ownership(kind)
            rows = ownership.owner(addresses, np.minimum(times, until))
            np.maximum(latest, ownership.birth(rows), out=latest)
        return latest

    def ever(self, kind: Kind, addresses: Ints) -> Mask:
        """Whether a mapping of a kind lies over each address at any time."""
        end = np.full(len(addresses), np.iinfo(np.int64).max)
        return self.last_mapped(kind, addresses, end) >= 0

    def _with(self, kind: Kind) -> Iterator[tuple[MappingTable, int]]:
        for table, until in self._tables:
            times = table.extents(kind)[2]
            if len(times) and times[0] <= until:
                yield table, until
