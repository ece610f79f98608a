"""Names the frames of a JVM's interpreter: which method, and which of its lines."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.jvm_methods import JvmMethods
from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.jvm.names import stable_name
from jitinject.support.arrays import Ints
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.ownership import NOBODY, Ownership

OFFSET_BITS = 17
"""A method has less than 64 kB of bytecode."""
NO_OFFSET = -1
NAMES_KEPT = 8192


class InterpretedMethods:
    """The methods of one dump. Each has a time, since unloading frees its address."""

    def __init__(self, dump: Dump, to_recorded_time: Callable[[Ints], Ints]) -> None:
        self._methods = JvmMethods(dump)
        births = to_recorded_time(self._methods.times)
        self._by_birth = np.argsort(births, kind="stable")
        starts = self._methods.addresses[self._by_birth]
        self._ownership = Ownership(starts, starts + 1, births[self._by_birth])
        self._numbers: dict[int, int] = {}

    def lines_of(
        self, addresses: Ints, stored: Ints, live: Ints, times: Ints, lines: Numbering[SourceLine]
    ) -> Ints:
        numbers = np.full(len(addresses), NOBODY)
        if not len(self._by_birth):
            return numbers
        rows = self._ownership.owner(addresses, times)
        # The classes that the JVM loads first can be listed only when it has started.
        early = rows == NOBODY
        rows[early] = self._ownership.successor(addresses[early], times[early])
        methods = self._by_birth[rows]
        offsets = self._offsets(methods, live)
        offsets = np.where(offsets == NO_OFFSET, self._offsets(methods, stored), offsets)

        # A bytecode pointer into other code shows that the address has gone to an unlisted method,
        # as it does when a class is redefined. An interrupted frame may just not have one yet.
        is_foreign = (offsets == NO_OFFSET) & (self._methods.sizes[methods] > 0)
        is_foreign &= (stored != 0) & (live == 0)
        is_named = (rows != NOBODY) & ~is_foreign
        keys = (methods << OFFSET_BITS | offsets - NO_OFFSET)[is_named]
        numbers[is_named] = self._numbers_by_key(keys, lines)
        return numbers

    def _offsets(self, methods: Ints, pointers: Ints) -> Ints:
        offsets = pointers - self._methods.bytecodes[methods]
        sizes = np.minimum(self._methods.sizes[methods], 1 << OFFSET_BITS - 1)
        return np.where((offsets >= 0) & (offsets < sizes), offsets, NO_OFFSET)

    def _numbers_by_key(self, keys: Ints, lines: Numbering[SourceLine]) -> Ints:
        different, rows = np.unique(keys, return_inverse=True)
        new = np.array([key for key in different.tolist() if key not in self._numbers], np.int64)
        offsets = (new & (1 << OFFSET_BITS) - 1) + NO_OFFSET
        found = self._methods.source_lines(new >> OFFSET_BITS, offsets)
        for key, (method, file, line) in zip(new.tolist(), found, strict=True):
            self._numbers[key] = lines[SourceLine(_shown(method), file, line)]
        return np.array([self._numbers[key] for key in different.tolist()], np.int64)[rows]


@lru_cache(NAMES_KEPT)
def _shown(method: bytes) -> bytes:
    return stable_name(on_one_line(method))
