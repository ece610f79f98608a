"""A dictionary for whole arrays, for keys that are all known beforehand.

Invariant: a slot holds the value of the only key that hashes there, or says that several do. Those
keys are then in a further table, with another hash. No key is ever compared.

    keys, values    70: 4   90: 7   50: 2
    first table     slot 1: several (70, 50)    slot 3: 7
    second table    slot 0: 2                   slot 2: 4
"""

import numpy as np

from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.repeats import GOLDEN_RATIO, slots_of

SEVERAL = -(2**31)
MOST_TABLES = 3
"""What is left then is searched for, so that no choice of keys can make this slow."""


class Lookup:
    def __init__(self, keys: Ints, values: Ints) -> None:
        """The keys ascend, and the values fit into 32 bits."""
        self._tables: list[Array] = []
        while len(keys) and len(self._tables) < MOST_TABLES:
            bits = len(keys).bit_length() + 2
            slots = slots_of(keys, GOLDEN_RATIO ** (len(self._tables) + 1), bits)
            table = np.zeros(1 << bits, np.int32)
            table[slots] = np.arange(len(keys))
            table[slots[table[slots] != np.arange(len(keys))]] = SEVERAL
            shared = table[slots] == SEVERAL
            table[slots[~shared]] = values[~shared]
            self._tables.append(table)
            keys = keys[shared]
            values = values[shared]
        self._last_keys = keys
        self._last_values = np.append(values, 0)

    def __getitem__(self, keys: Ints) -> Ints:
        """A key that was not given gets any value."""
        return self._from_table(0, keys)

    def _from_table(self, number: int, keys: Ints) -> Ints:
        if number == len(self._tables):
            return self._last_values[self._last_keys.searchsorted(keys)]
        table = self._tables[number]
        slots = slots_of(keys, GOLDEN_RATIO ** (number + 1), len(table).bit_length() - 1)
        values = table.take(slots).astype(np.int64)
        if len(shared := np.flatnonzero(values == SEVERAL)):
            values[shared] = self._from_table(number + 1, keys[shared])
        return values
