"""Encodes many protocol buffer messages of one type at once, a field at a time.

A protobuf library takes a Python step for each number, and a large profile has ten million.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jitinject.support.arrays import Array, Bytes, Ints

VARINT = 0
LENGTH_DELIMITED = 2
"""These two are wire types."""
MORE = 0x80
"""Set in each byte of a varint except the last."""


class Messages(NamedTuple):
    """A string of bytes for each message, end to end."""

    data: Bytes
    sizes: Ints

    def grouped(self, counts: Array) -> "Messages":
        """Joins the next `counts[i]` rows into row `i`, as for a repeated field."""
        ends = np.append(0, np.cumsum(self.sizes))[np.cumsum(counts)]
        return Messages(self.data, np.diff(ends, prepend=0))

    def __bytes__(self) -> bytes:
        return self.data.tobytes()


def varints(values: Array) -> Messages:
    """Encodes numbers that are not negative."""
    width = max(-(-int(values.max(initial=0)).bit_length() // 7), 1)
    digits = np.empty((len(values), width), np.uint8)
    is_used = np.ones((len(values), width), np.bool_)
    sizes = np.ones(len(values), np.int64)
    for place in range(width - 1):
        higher = values >> 7
        is_used[:, place + 1] = goes_on = higher > 0
        digits[:, place] = values.astype(np.uint8) & MORE - 1 | goes_on * np.uint8(MORE)
        sizes += goes_on
        values = higher
    digits[:, -1] = values
    return Messages(digits[is_used], sizes)


def texts(values: Iterable[str]) -> Messages:
    encoded = [text.encode(errors="replace") for text in values]
    sizes = np.fromiter(map(len, encoded), np.int64)
    return Messages(np.frombuffer(b"".join(encoded), np.uint8), sizes)


def number_field(field: int, values: Array) -> Messages:
    return side_by_side(_tags(field, VARINT, len(values)), varints(values))


def nested_field(field: int, *parts: Messages) -> Messages:
    """Encodes a field that holds a message with these fields, a text, or packed numbers."""
    sizes = np.sum([part.sizes for part in parts], axis=0)
    return side_by_side(_tags(field, LENGTH_DELIMITED, len(sizes)), varints(sizes), *parts)


def side_by_side(*parts: Messages) -> Messages:
    """Row `i` of the result is row `i` of each part in turn."""
    sizes = np.column_stack([part.sizes for part in parts])
    owners = np.repeat(np.tile(np.arange(len(parts), dtype=np.uint8), len(sizes)), sizes.ravel())
    data = np.empty(len(owners), np.uint8)
    for number, part in enumerate(parts):
        data[owners == number] = part.data
    return Messages(data, sizes.sum(axis=1))


def _tags(field: int, wire_type: int, count: int) -> Messages:
    return varints(np.full(count, field << 3 | wire_type))
