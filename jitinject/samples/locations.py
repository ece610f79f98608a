"""Turns the addresses in call chains into locations, so that each is named only once.

A location is an address for as long as one piece of code lies there.

    time         1     2     3            4     5
    address      70    70    (new code)   70    90
    location     0     0                  1     2

Most addresses keep their code to the end of the recording, and are looked up only once.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from jitinject.codemap.timeline.space import AddressSpace, Occupants, steady_occupants
from jitinject.support.arrays import NEVER, Array, Ints, distinct, joined
from jitinject.support.arrays.numbering import KeyNumbering
from jitinject.support.arrays.ownership import NOBODY


class Content(IntEnum):
    """What lies at a location, and what its `number` then is."""

    FILE = 0
    """The number of the file's mapping in its process."""
    ANONYMOUS = 1
    UNMAPPED = 2
    JIT_CODE = 3
    """Its owner in the address space."""
    INTERPRETED = 4
    """The place of the interpreted line among the trace's `lines`."""
    ENDING = 5
    """The `Ending` of a stack that lacks its outermost frames."""


LOCATION = np.dtype(
    [("memory", "i8"), ("address", "i8"), ("content", "i1"), ("number", "i8"), ("time", "i8")]
)
"""`memory` is the number of a process, or the negative `Context` of the kernel and the like.

`time` is one at which the address had that content.
"""
Holders = Callable[[Ints], tuple[Ints, Ints]]
"""Takes frames. Returns how many samples hold each, and those samples."""


def labelled(locations: Array, is_return: Array | bool) -> Array:
    """A tree's label is a location, and whether that is a return address, which follows a call."""
    labels: Array = locations << 1 | is_return
    return labels


def unlabelled(labels: Array) -> tuple[Array, Array]:
    return labels >> 1, labels & 1


class ReplacedMeanwhile(Exception):
    """Two samples have a caller's address in common, but other code lay there for each."""


class Locations:
    """All locations that have been found so far, numbered in that order."""

    def __init__(self) -> None:
        self._parts = [np.empty(0, LOCATION)]
        self._count = 0

    def add(self, memory: int, addresses: Ints, contents: Ints, times: Ints) -> Ints:
        new = np.empty(len(addresses), LOCATION)
        new["memory"] = memory
        new["address"] = addresses
        new["number"], new["content"] = np.divmod(contents, len(Content))
        new["time"] = times
        self._parts.append(new)
        self._count += len(new)
        return np.arange(self._count - len(new), self._count)

    def all(self) -> Array:
        return np.concatenate(self._parts)


def without_repeats(locations: Array) -> tuple[Array, Ints]:
    """Returns the distinct locations, each with its earliest time, and the new number of each."""
    order = np.lexsort(
        [locations[field] for field in ("time", "number", "content", "address", "memory")]
    )
    ordered = locations[order]
    is_new = np.ones(len(order), np.bool_)
    keys = ordered[["memory", "address", "content", "number"]]
    is_new[1:] = keys[1:] != keys[:-1]
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(is_new) - 1
    return ordered[is_new], numbers


class Locator:
    """Finds the locations in one memory. The kernel's has no `space`: its code stays in place."""

    def __init__(self, memory: int, space: AddressSpace | None, locations: Locations) -> None:
        self._memory = memory
        self._space = space
        self._locations = locations
        self._addresses = KeyNumbering()
        # For each address: its latest location, and the times between which that is known to hold.
        self._latest = np.empty(0, np.int32)
        self._since = np.empty(0, np.int64)
        self._until = np.empty(0, np.int64)
        self._rows = np.empty(0, np.int64)
        """Room for a number for each address."""
        self._contents = KeyNumbering()
        self._pairs = KeyNumbering()
        self._location_of_pair = np.empty(0, np.int64)

    def locate(self, addresses: Ints, frames: Ints, holders: Holders, times: Ints) -> Array:
        """Returns the location of each of the `frames`, which are positions in `addresses`.

        `times` are those of the samples.
        """
        entries = self._addresses.of(addresses[frames])
        if (lacking := self._addresses.count - len(self._latest)) > 0:
            lacking += len(self._latest) // 2
            self._latest = np.append(self._latest, np.zeros(lacking, np.int32))
            self._since = np.append(self._since, np.full(lacking, NEVER))
            self._until = np.append(self._until, np.zeros(lacking, np.int64))
            self._rows = np.empty_like(self._until)
        found = self._latest.take(entries)
        in_doubt = self._since.take(entries) > times.min()
        in_doubt |= self._until.take(entries) < times.max()
        if len(hits := np.flatnonzero(in_doubt)):
            counts, samples = holders(frames[hits])
            locations = self._look_up(np.repeat(entries[hits], counts), times[samples])
            found[hits] = firsts = locations[np.cumsum(counts) - counts]
            if (np.repeat(firsts, counts) != locations).any():
                raise ReplacedMeanwhile
        return found

    def as_given(self, content: Content, addresses: Ints, numbers: Ints, times: Ints) -> Ints:
        """Returns the locations for frames whose content the unwinder has found."""
        return self._numbered(self._addresses.of(addresses), _packed(content, numbers), times)

    def _look_up(self, entries: Array, times: Ints) -> Array:
        """Asks about each single hit only where the first and the last of an address differ."""
        own = distinct(entries)
        self._rows[own] = np.arange(len(own))
        rows = self._rows.take(entries)
        first = np.full(len(own), NEVER)
        last = np.zeros(len(own), np.int64)
        np.minimum.at(first, rows, times)
        np.maximum.at(last, rows, times)
        stale = (self._since[own] > first) | (self._until[own] < last)
        self._refresh(own[stale], first[stale], last[stale])

        found = self._latest[entries]
        changing = np.flatnonzero((self._since[entries] > times) | (self._until[entries] < times))
        if self._space and len(changing):
            occupants = self._space.resolve(
                self._addresses.keys[entries[changing]], times[changing]
            )
            found[changing] = self._numbered(
                entries[changing], _contents(occupants), times[changing]
            )
        return found

    def _refresh(self, entries: Ints, first: Ints, last: Ints) -> None:
        """Notes the addresses that have one location from `first` to the end, or else to `last`."""
        if not self._space:
            self._latest[entries] = self._numbered(
                entries, _packed(Content.UNMAPPED, 0 * entries), first
            )
            self._since[entries] = 0
            self._until[entries] = NEVER
            return
        rest = np.arange(len(entries))
        for until in (np.full(len(entries), NEVER - 1), last):
            addresses = self._addresses.keys[entries[rest]]
            steady, occupants = steady_occupants(self._space, addresses, first[rest], until[rest])
            rows = rest[steady]
            own = entries[rows]
            self._latest[own] = self._numbered(own, _contents(occupants), first[rows])
            self._since[own] = first[rows]
            self._until[own] = until[rows]
            rest = rest[~steady]

    def _numbered(self, entries: Array, contents: Ints, times: Ints) -> Ints:
        """Returns the location of each pair of an address and its content."""
        known = self._pairs.count
        pairs = self._pairs.of(entries.astype(np.int64) << 32 | self._contents.of(contents))
        examples = np.empty(self._pairs.count - known, np.int64)
        new = np.flatnonzero(pairs >= known)
        examples[pairs[new] - known] = new
        addresses = self._addresses.keys[entries[examples]]
        added = self._locations.add(self._memory, addresses, contents[examples], times[examples])
        self._location_of_pair = joined([self._location_of_pair, added])
        locations: Ints = self._location_of_pair[pairs]
        return locations


def _contents(occupants: Occupants) -> Ints:
    contents = np.where(occupants.anonymous, Content.ANONYMOUS, Content.UNMAPPED)
    in_file = _packed(Content.FILE, occupants.native)
    contents = np.where(occupants.native == NOBODY, contents, in_file)
    return np.where(occupants.named, _packed(Content.JIT_CODE, occupants.owner), contents)


def _packed(content: Content, numbers: Ints) -> Ints:
    """A content with its number, as one key."""
    return numbers.astype(np.int64) * len(Content) + content
