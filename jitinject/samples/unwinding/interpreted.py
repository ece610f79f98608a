"""Names the frames of a JVM's interpreter: which method, and which of its lines."""

import numpy as np

from jitinject.codemap.discovery.dump_uses import DumpUse
from jitinject.formats.jitdump.jvm_methods import JvmMethods
from jitinject.rewriting.synthetic_code import MadeUpCode
from jitinject.samples.unwinding.walking import WalkedFrames
from jitinject.support.arrays import Ints, Mask
from jitinject.support.arrays.ownership import NOBODY, Ownership

OFFSET_BITS = 17
"""A method has less than 64 kB of bytecode."""
NO_OFFSET = -1


class InterpretedMethods:
    """The methods of one dump. Each has a time, since unloading frees its address."""

    def __init__(self, use: DumpUse, made_up: MadeUpCode) -> None:
        self._methods = JvmMethods(use.dump)
        self._made_up = made_up
        births = use.clock.convert(self._methods.times)
        self._by_birth = np.argsort(births, kind="stable")
        starts = self._methods.addresses[self._by_birth]
        self._ownership = Ownership(starts, starts + 1, births[self._by_birth])
        self._addresses: dict[int, int] = {}

    def addresses_of(self, frames: WalkedFrames, times: Ints) -> tuple[Ints, Mask]:
        """A made-up address for each interpreted frame, and whether its method is known."""
        addresses = frames.addresses.copy()
        if not len(self._by_birth):
            return addresses, np.zeros(len(addresses), np.bool_)
        rows = self._ownership.owner(frames.methods, times)
        # The classes that the JVM loads first can be listed only when it has started.
        early = rows == NOBODY
        rows[early] = self._ownership.successor(frames.methods[early], times[early])
        methods = self._by_birth[rows]
        offsets = self._offsets(methods, frames.live_bytecodes)
        offsets = np.where(offsets == NO_OFFSET, self._offsets(methods, frames.bytecodes), offsets)

        # A bytecode pointer into other code shows that the address has gone to an unlisted method,
        # as it does when a class is redefined. An interrupted frame may just not have one yet.
        is_foreign = (offsets == NO_OFFSET) & (self._methods.sizes[methods] > 0)
        is_foreign &= (frames.bytecodes != 0) & (frames.live_bytecodes == 0)
        is_named = (rows != NOBODY) & ~is_foreign
        keys = (methods << OFFSET_BITS | offsets - NO_OFFSET)[is_named]
        addresses[is_named] = self._addresses_by_key(keys)
        return addresses, is_named

    def _offsets(self, methods: Ints, pointers: Ints) -> Ints:
        offsets = pointers - self._methods.bytecodes[methods]
        sizes = np.minimum(self._methods.sizes[methods], 1 << OFFSET_BITS - 1)
        return np.where((offsets >= 0) & (offsets < sizes), offsets, NO_OFFSET)

    def _addresses_by_key(self, keys: Ints) -> Ints:
        different, rows = np.unique(keys, return_inverse=True)
        new = np.array([key for key in different.tolist() if key not in self._addresses], np.int64)
        offsets = (new & (1 << OFFSET_BITS) - 1) + NO_OFFSET
        for question, line in self._methods.source_lines(new >> OFFSET_BITS, offsets):
            self._addresses[int(new[question])] = self._made_up.address_of(line)
        return np.array([self._addresses[key] for key in different.tolist()], np.int64)[rows]
