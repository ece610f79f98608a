"""Works on the few different values of a long array, and spreads the results back over it.

Invariant: every item has a slot of a hash table, and items share a slot only if they are equal.
All items write themselves into their slots at once; those that then find another value there try
again in a further table. That takes a third of the time of sorting.

    items     70  90  70  50  90          values            50  70  90
    slots      1   3   1   1   3          spread([a, b, c])  b   c   b   a   c
    again                  4    (50 found 70 in slot 1)
"""

import numpy as np

from jitinject.support.arrays import Array, Ints

GOLDEN_RATIO = 0x9E3779B97F4A7C15
MOST_SLOT_BITS = 16
"""A larger table would not stay in the processor's cache."""
MOST_TABLES = 3
"""Then what is left is sorted, so that no choice of values can make this slow."""


class Repeats:
    def __init__(self, items: Ints) -> None:
        table, self._slots, lost = _hashed(items, GOLDEN_RATIO)
        for attempt in range(2, MOST_TABLES + 1):
            if len(lost):
                further, slots, lost_again = _hashed(items[lost], GOLDEN_RATIO**attempt)
                self._slots[lost] = len(table) + slots
                table = np.append(table, further)
                lost = lost[lost_again]
        self._slots[lost] = len(table) + np.arange(len(lost))
        table = np.append(table, items[lost])

        self._size = len(table)
        taken = np.flatnonzero(table != 0)
        self._taken = taken[np.argsort(table[taken])]
        self.values: Ints = table[self._taken]
        """Ascending, without 0, which is no address. A value may stand twice."""

    def spread(self, per_value: Array) -> Array:
        """For each item, the entry of its value; zero for an item that is 0."""
        per_slot = np.zeros(self._size, per_value.dtype)
        per_slot[self._taken] = per_value
        return per_slot.take(self._slots)

    def counts(self) -> Ints:
        """For each value, its number of items."""
        return np.bincount(self._slots, minlength=self._size)[self._taken]


def mixed(first: Ints, *others: Array) -> Ints:
    """One key for each row of these columns."""
    for column in others:
        first = first * np.int64(GOLDEN_RATIO - 2**64) + column
    return first


def slots_of(items: Ints, multiplier: int, bits: int) -> Ints:
    hashes = items.view(np.uint64) * np.uint64(multiplier % 2**64)
    hashes >>= np.uint64(64 - bits)
    return hashes.view(np.int64)


def _hashed(items: Ints, multiplier: int) -> tuple[Ints, Ints, Ints]:
    """A table, each item's slot in it, and the items that lost their slot to another value."""
    bits = min(len(items).bit_length() + 1, MOST_SLOT_BITS)
    table = np.zeros(1 << bits, np.int64)
    slots = slots_of(items, multiplier, bits)
    table[slots] = items
    return table, slots, np.flatnonzero(table.take(slots) != items)
