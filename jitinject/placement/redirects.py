"""Which stack of the method view stands for each hit of a process.

Invariant: every address that the process's samples hold is in its table, once for each owner that
it had. Nearly all have one, and need no time to be looked up.

    table    (10, b) (30, a) (30, c) (50, nobody)
    hits     10 -> b's stack     50 -> stays     30 -> a's or c's, as the address space says
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jitinject.arrays import Ints, Mask, distinct
from jitinject.arrays.ownership import NOBODY
from jitinject.arrays.repeats import Repeats
from jitinject.perfdata.chains import Stacks
from jitinject.perfdata.processes import Process
from jitinject.sampling.addresses import Owned
from jitinject.timeline.space import AddressSpace

DEPENDS_ON_TIME = -1


@dataclass(frozen=True)
class ProcessRedirects:
    space: AddressSpace
    hit: Owned
    as_ip: Ints
    as_return: Ints
    """For each row of `hit` the number of a stack. A return address stands for the call before."""

    def stacks_of(self, addresses: Ints, are_ips: bool, times_at: Callable[[Ints], Ints]) -> Ints:
        """`times_at` gives the times of some of the addresses, by their positions."""
        stacks, repeats = self.as_ip if are_ips else self.as_return, Repeats(addresses)
        rows = self._first_rows(repeats.values)
        changes = self._changes_hands[rows]
        found = repeats.spread(np.where(changes, DEPENDS_ON_TIME, stacks[rows]))
        if changes.any():
            open_hits = np.flatnonzero(found == DEPENDS_ON_TIME)
            answers = self.space.resolve(addresses[open_hits], times_at(open_hits))
            owners = np.where(answers.named, answers.owner, NOBODY)
            keys = self._keys_of(addresses[open_hits], owners)
            found[open_hits] = stacks.take(self._keys.searchsorted(keys), mode="clip")
        return found

    def _first_rows(self, addresses: Ints) -> Ints:
        return self.hit.addresses.searchsorted(addresses).clip(max=len(self.as_ip) - 1)

    @cached_property
    def _changes_hands(self) -> Mask:
        return np.append(self.hit.addresses[1:] == self.hit.addresses[:-1], False)

    @cached_property
    def _owners(self) -> Ints:
        return distinct(self.hit.owners)

    @cached_property
    def _keys(self) -> Ints:
        return self._keys_of(*self.hit)

    def _keys_of(self, addresses: Ints, owners: Ints) -> Ints:
        """Numbers that ascend as the pairs do."""
        return self._first_rows(addresses) * len(self._owners) + self._owners.searchsorted(owners)


@dataclass(frozen=True)
class Redirects:
    stacks: Stacks
    processes: dict[Process, ProcessRedirects]
