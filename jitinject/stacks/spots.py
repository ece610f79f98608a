"""Numbers the spots that stacks pass. A spot is an address, for as long as one mapping lies there.

Invariant: perf gives all frames at one spot the same name, so it is asked once about each. Two
spots may well get the same name.

    time      1     2     3        4     5
    frames    70    70    remap    70    90
    spots     1     1              2     3
"""

from dataclasses import dataclass, field

import numpy as np

from jitinject.arrays import Array, Ints
from jitinject.arrays.repeats import Repeats
from jitinject.perfdata.layouts import Context
from jitinject.perfdata.processes import Process
from jitinject.stacks.profile import NUMBER

Memory = Process | int
"""A process's, or by its context that of the kernel or the like."""

SPOT = np.dtype(
    [("pid", "i4"), ("context", "i4"), ("is_return", "?"), ("address", "i8"), ("time", "i8")]
)
"""The time is one at which the address lay in that mapping."""


@dataclass
class _Known:
    """The latest spot of each address, with the number of its mapping; by ascending address."""

    addresses: Ints = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    mappings: Ints = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    numbers: Array = field(default_factory=lambda: np.zeros(1, NUMBER))


class Spots:
    def __init__(self) -> None:
        nowhere = np.array([(0, Context.USER, False, 0, 0)], SPOT)
        self._parts, self._count = [nowhere], 1
        self._known: dict[tuple[Memory, bool], _Known] = {}

    def all(self) -> Array:
        """In the order of their numbers. The first stands for the address 0 in every memory."""
        return np.concatenate(self._parts)

    def numbers(self, memory: Memory, is_return: bool, addresses: Ints, times: Ints) -> Array:
        """The spot of each frame."""
        repeats = Repeats(addresses)
        values, earliest, latest = repeats.values, times.min(), times.max()
        if not isinstance(memory, Process):
            # The kernel's code is not mapped again, but a BPF program has a name only for a while.
            seen = np.zeros(len(values) + 1, np.int64)
            seen[repeats.spread(np.arange(1, len(values) + 1))] = times
            return repeats.spread(self._look_up(memory, is_return, values, 0 * values, seen[1:]))

        mappings, at_last = memory.memory(), np.full(len(values), latest)
        first, _ = mappings.at(values, np.full(len(values), earliest))
        last, _ = mappings.at(values, at_last)
        numbers = repeats.spread(self._look_up(memory, is_return, values, last, at_last))
        # An address with one mapping at the first time and the last has had it all along.
        if (first != last).any():
            frames = np.flatnonzero(repeats.spread(first != last))
            own, when = addresses[frames], times[frames]
            keys = values.searchsorted(own) + len(values) * mappings.at(own, when)[0]
            _, examples, alike = np.unique(keys, return_index=True, return_inverse=True)
            numbers[frames] = self._add(memory, is_return, own[examples], when[examples])[alike]
        return numbers

    def _look_up(
        self, memory: Memory, is_return: bool, addresses: Ints, mappings: Ints, times: Ints
    ) -> Array:
        """`addresses` ascend."""
        known = self._known.setdefault((memory, is_return), _Known())
        at = known.addresses.searchsorted(addresses)
        numbers = known.numbers[at]
        new = (known.addresses[at] != addresses) | (known.mappings[at] != mappings)
        numbers[new] = self._add(memory, is_return, addresses[new], times[new])
        # In front of an older spot of the same address, which is then no longer found.
        known.addresses = np.insert(known.addresses, at[new], addresses[new])
        known.mappings = np.insert(known.mappings, at[new], mappings[new])
        known.numbers = np.insert(known.numbers, at[new], numbers[new])
        return numbers

    def _add(self, memory: Memory, is_return: bool, addresses: Ints, times: Ints) -> Ints:
        spots = np.zeros(len(addresses), SPOT)
        if isinstance(memory, Process):
            spots["pid"], spots["context"] = memory.pid, Context.USER
        else:
            spots["context"] = memory
        spots["is_return"], spots["address"], spots["time"] = is_return, addresses, times
        self._parts.append(spots)
        self._count += len(spots)
        return np.arange(self._count - len(spots), self._count)
