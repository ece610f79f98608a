"""Whole-array idioms that stand in for a Python step per record."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Array = NDArray[Any]

NEVER = 2**62
"""Later than any time, and safe to add to."""

ADDRESS_LIMIT = 2**56
"""No process has code this high, so sums of addresses and sizes cannot overflow."""


def runs(firsts: Array, counts: Array) -> Ints:
    """`counts[i]` consecutive numbers from each `firsts[i]`: ([5, 9], [2, 1]) gives [5, 6, 9]."""
    numbers: Ints = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    numbers += np.arange(len(numbers))
    return numbers


def heads(values: Array) -> Ints:
    """Where each run of equal values begins."""
    differs = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return np.flatnonzero(differs)


def distinct(values: Array) -> Array:
    """The sorted distinct values; `np.unique` is slower, and imports `numpy.ma`."""
    ordered = np.sort(values)
    return ordered[heads(ordered)]


def numbered(keys: Array) -> tuple[Ints, Ints]:
    """Numbers the distinct keys in ascending order, in less memory than `np.unique` takes.

    Returns the number of each key, and for each number the position where its key first stands.
    """
    firsts = np.argsort(keys, kind="stable")
    firsts = firsts[heads(keys[firsts])]
    return keys[firsts].searchsorted(keys), firsts


def stable_order(keys: Array) -> Ints:
    """Does `np.argsort` for keys from 0 up, several times as fast: it sorts key and position."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed: Ints = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys), dtype=np.min_scalar_type(-len(keys)))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def among(values: Array, ascending: Array) -> Mask:
    """Which of the values are there; `np.isin` sorts both, and imports `numpy.ma`."""
    if not len(ascending):
        return np.zeros(len(values), np.bool_)
    found: Mask = ascending.take(ascending.searchsorted(values), mode="clip") == values
    return found


def groups(keys: Array) -> Iterator[tuple[int, Ints]]:
    """Each distinct key with its positions, both ascending."""
    order = np.argsort(keys, kind="stable")
    for start, end in pairwise([*heads(keys[order]).tolist(), len(keys)]):
        yield int(keys[order[start]]), order[start:end]


def unaligned(buffer: Bytes, dtype: np.dtype[Any] | str) -> Array:
    """A view of `buffer` in which item `i` is the value that begins at byte `i`."""
    count = max(len(buffer) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray(count, dtype, buffer, strides=(1,))


def joined(parts: list[Array]) -> Array:
    """`np.concatenate`, also of no parts."""
    return np.concatenate(parts) if parts else np.empty(0, np.int64)
