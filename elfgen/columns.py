"""Bytes for many functions or files at once: a column holds one piece for each.

A profile needs thousands of small files, and a Python step for each field of each would take most
of its time. So a structure is packed for all of them in one go, and the pieces are joined in C.

    packed(pair, a=[1, 2], b=9)       gives   [b"\\1\\x09", b"\\2\\x09"]
    joined([b"x", b"y"], b"-", ...)   gives   [b"x-...", b"y-..."]
"""

from collections.abc import Sequence
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
Pieces = Sequence[bytes]


def as_pieces(table: NDArray[Any]) -> list[bytes]:
    """The bytes of each row."""
    rows = table.reshape(len(table), -1)
    pieces: list[bytes] = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    return pieces


def packed(shape: np.dtype[np.void], count: int, **fields: ArrayLike) -> list[bytes]:
    """A field is given once for all, or for each; the others are 0."""
    table = np.zeros(count, shape)
    for name, values in fields.items():
        table[name] = values
    return as_pieces(table)


def joined(*columns: Pieces | bytes) -> list[bytes]:
    """Side by side. Plain bytes stand in every row."""
    endless = (repeat(one) if isinstance(one, bytes) else one for one in columns)
    return list(map(b"".join, zip(*endless, strict=False)))


def lengths(pieces: Pieces) -> Ints:
    return np.fromiter(map(len, pieces), np.int64, len(pieces))


class ByFile:
    """Says which functions each file holds: so many for the first, the next so many, and so on."""

    def __init__(self, counts: Sequence[int]) -> None:
        bounds = np.cumsum([0, *counts])
        self._first_of_own_file = np.repeat(bounds[:-1], counts)
        self._extents = list(pairwise(bounds.tolist()))

    def offsets(self, pieces: Pieces) -> Ints:
        """Where each function's piece begins in its file's section."""
        sizes = lengths(pieces)
        starts = np.cumsum(sizes) - sizes
        within: Ints = starts - starts[self._first_of_own_file]
        return within

    def sections(self, pieces: Pieces) -> list[bytes]:
        """From a piece for each function, one for each file."""
        return [b"".join(pieces[first:end]) for first, end in self._extents]
