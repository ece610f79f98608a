"""Each different address that was hit, with each owner that it had then.

Invariant: the known pairs ascend and none stands twice, so memory follows the number of different
addresses, not of samples.

    added    (30, a) (10, b) (30, a) (30, c)        total    (10, b) (30, a) (30, c)
"""

from typing import NamedTuple

import numpy as np

from jitinject.support.arrays import Ints

FEWEST_MERGED = 1 << 14


class Owned(NamedTuple):
    addresses: Ints
    owners: Ints
    """`NOBODY` for a hit that has no name from a dump or perf map."""


class HitAddresses:
    def __init__(self) -> None:
        self._known = Owned(np.empty(0, np.int64), np.empty(0, np.int64))
        self._new: list[Owned] = []
        self._new_count = 0

    def add(self, pairs: Owned) -> None:
        addresses, owners = pairs
        known = self._known
        if len(known.addresses):
            rows = known.addresses.searchsorted(addresses).clip(max=len(known.addresses) - 1)
            new = (known.addresses[rows] != addresses) | (known.owners[rows] != owners)
            addresses = addresses[new]
            owners = owners[new]
        if len(addresses):
            self._new.append(Owned(addresses, owners))
            self._new_count += len(addresses)
        if self._new_count > max(len(known.addresses), FEWEST_MERGED):
            self.total()

    def total(self) -> Owned:
        if self._new:
            addresses, owners = map(np.concatenate, zip(self._known, *self._new, strict=True))
            ascending = np.lexsort((owners, addresses))
            addresses = addresses[ascending]
            owners = owners[ascending]
            first = np.append(True, (addresses[1:] != addresses[:-1]) | (owners[1:] != owners[:-1]))
            self._known = Owned(addresses[first], owners[first])
            self._new = []
            self._new_count = 0
        return self._known
