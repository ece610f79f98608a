"""Gives each distinct value a number, counting from 0."""

import os
from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import Generic, TypeVar

import numpy as np

from jitinject.support.arrays import Array, Ints, distinct
from jitinject.support.arrays.repeats import GOLDEN_RATIO, slots_of

T = TypeVar("T", bound=Hashable)

MISSING = -1
SLOTS_PER_KEY = 4
_STEP_MULTIPLIER = int.from_bytes(os.urandom(8)) | 1
"""Random, so that no choice of keys makes a search long. The numbers do not depend on it."""


class Numbering(dict[T, int], Generic[T]):
    """Numbers Python values as it is asked for them. Its keys are in that order."""

    def __missing__(self, value: T) -> int:
        number = self[value] = len(self)
        return number

    def of(self, values: Iterable[T]) -> Ints:
        """Returns the number of each, without a Python step: `len` is asked anew every time."""
        return np.fromiter(map(self.setdefault, values, map(len, repeat(self))), np.int64)


class KeyNumbering:
    """Numbers 64-bit keys, a whole array at a time.

    This is a hash table with open addressing. All keys try their first slot together, and the few
    that find another key there step on.
    """

    def __init__(self) -> None:
        self.count = 0
        self._keys = np.zeros(1, np.int64)
        self._slots = np.full(SLOTS_PER_KEY, MISSING, np.int32)

    @property
    def keys(self) -> Ints:
        """The keys, in the order of their numbers."""
        return self._keys[: self.count]

    def of(self, keys: Ints) -> Array:
        """Returns the number of each key. New keys get the next numbers, in ascending order."""
        numbers = self.find(keys)
        if len(new := np.flatnonzero(numbers == MISSING)):
            self._add(distinct(keys[new]))
            numbers[new] = self.find(keys[new])
        return numbers

    def find(self, keys: Ints) -> Array:
        """Returns the number of each key, or `MISSING`."""
        slots = self._first_slots(keys)
        numbers = self._slots.take(slots)
        searching = np.flatnonzero(self._keys.take(numbers) != keys)
        while len(searching := searching[numbers[searching] != MISSING]):
            wanted = keys[searching]
            slots[searching] = next_slots = self._next_slots(wanted, slots[searching])
            numbers[searching] = found = self._slots.take(next_slots)
            searching = searching[self._keys.take(found) != wanted]
        return numbers

    def _add(self, keys: Ints) -> None:
        first = self.count
        self.count += len(keys)
        if self.count > len(self._keys):
            self._keys = np.resize(self._keys, 1 << self.count.bit_length())
            self._slots = np.full(SLOTS_PER_KEY * len(self._keys), MISSING, np.int32)
            self._place(np.arange(first))
        self._keys[first : self.count] = keys
        self._place(np.arange(first, self.count))

    def _place(self, numbers: Ints) -> None:
        slots = self._first_slots(self._keys[numbers])
        while len(numbers):
            free = self._slots[slots] == MISSING
            self._slots[slots[free]] = numbers[free]
            lost = self._slots[slots] != numbers
            numbers = numbers[lost]
            slots = self._next_slots(self._keys[numbers], slots[lost])

    def _first_slots(self, keys: Ints) -> Ints:
        return slots_of(keys, GOLDEN_RATIO, len(self._slots).bit_length() - 1)

    def _next_slots(self, keys: Ints, slots: Ints) -> Ints:
        steps = slots_of(keys, _STEP_MULTIPLIER, len(self._slots).bit_length() - 1) | 1
        return (slots + steps) & (len(self._slots) - 1)
