"""Which stack of the method view stands for each hit of a process.

Invariant: every address that the process's samples hold is in its table, once for each owner that
it had. Nearly all have one, and need no time to be looked up.

    table    (10, b) (30, a) (30, c) (50, nobody)
    hits     10 -> b's stack     50 -> stays     30 -> a's or c's, as the address space says
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jitinject.codemap.timeline.space import AddressSpace, steady_occupants
from jitinject.formats.perfdata.chains import KEEP, Stacks
from jitinject.formats.perfdata.processes import Process
from jitinject.rewriting.selecting.addresses import Owned
from jitinject.rewriting.selecting.hits import named_owners
from jitinject.support.arrays import Ints, distinct, heads
from jitinject.support.arrays.numbering import KeyNumbering
from jitinject.support.arrays.repeats import Repeats

DEPENDS_ON_TIME = -1


@dataclass(frozen=True)
class ProcessRedirects:
    space: AddressSpace
    hit: Owned
    as_ip: Ints
    as_return: Ints
    """For each row of `hit` the number of a stack. A return address stands for the call before."""

    def stacks_of(self, addresses: Ints, ips: Ints, times_at: Callable[[Ints], Ints]) -> Ints:
        """Those at the positions `ips` are no return addresses. `times_at` takes positions too."""
        numbering, as_ip, as_return = self._by_address
        numbers = numbering.find(addresses)
        found = as_return.take(numbers)
        found[ips] = as_ip.take(numbers[ips])
        if len(open_hits := np.flatnonzero(found == DEPENDS_ON_TIME)):
            rows = self._rows_at(addresses[open_hits], times_at(open_hits))
            is_ip = np.zeros(len(addresses), np.bool_)
            is_ip[ips] = True
            found[open_hits] = np.where(is_ip[open_hits], self.as_ip[rows], self.as_return[rows])
        return found

    def _rows_at(self, addresses: Ints, times: Ints) -> Ints:
        """Most addresses that have several owners still have one for a whole window."""
        repeats = Repeats(addresses)
        first, last = (np.full(len(repeats.values), time) for time in (times.min(), times.max()))
        steady, answers = steady_occupants(self.space, repeats.values, first, last)
        of_value = np.full(len(steady), DEPENDS_ON_TIME)
        of_value[steady] = self._rows_of(repeats.values[steady], named_owners(answers))
        rows = repeats.spread(of_value)
        if len(rest := np.flatnonzero(rows == DEPENDS_ON_TIME)):
            answers = self.space.resolve(addresses[rest], times[rest])
            rows[rest] = self._rows_of(addresses[rest], named_owners(answers))
        return rows

    def _rows_of(self, addresses: Ints, owners: Ints) -> Ints:
        rows = self._keys.searchsorted(self._keys_of(addresses, owners))
        return rows.clip(max=len(self._keys) - 1)

    def _first_rows(self, addresses: Ints) -> Ints:
        return self.hit.addresses.searchsorted(addresses).clip(max=len(self.as_ip) - 1)

    @cached_property
    def _by_address(self) -> tuple[KeyNumbering, Ints, Ints]:
        """The stacks of each different address. The last entries are for one that is not there."""
        first_rows = heads(self.hit.addresses)
        changes_hands = np.diff(first_rows, append=len(self.as_ip)) > 1
        numbering = KeyNumbering()
        numbering.of(self.hit.addresses[first_rows])
        as_ip, as_return = (
            np.append(np.where(changes_hands, DEPENDS_ON_TIME, stacks[first_rows]), KEEP)
            for stacks in (self.as_ip, self.as_return)
        )
        return numbering, as_ip, as_return

    @cached_property
    def _owners(self) -> Ints:
        return distinct(self.hit.owners)

    @cached_property
    def _keys(self) -> Ints:
        return self._keys_of(*self.hit)

    def _keys_of(self, addresses: Ints, owners: Ints) -> Ints:
        """Numbers that ascend as the pairs do."""
        return self._first_rows(addresses) * len(self._owners) + self._owners.searchsorted(owners)


class Redirects(NamedTuple):
    stacks: Stacks
    processes: dict[Process, ProcessRedirects]
