"""A file's content without its long runs of zeroes, which then cost no memory, time or disk.

data   abcd     holes   3 bytes before data[1], 2 before data[3]
file   a...bc..d
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

SMALLEST_HOLE = 4096
"""A file system saves whole blocks only."""


class Hole(NamedTuple):
    before: int
    """A position in the data; never its end."""
    size: int


class Sparse(NamedTuple):
    data: bytes
    holes: Sequence[Hole] = ()

    @property
    def size(self) -> int:
        return len(self.data) + sum(hole.size for hole in self.holes)

    def runs(self) -> Iterator[tuple[int, memoryview]]:
        """The data between the holes, each with the number of zeroes before it."""
        data = memoryview(self.data)
        start = 0
        zeroes = 0
        for hole in self.holes:
            yield zeroes, data[start : hole.before]
            start, zeroes = hole
        yield zeroes, data[start:]

    def filled(self) -> bytes:
        return b"".join(bytes(zeroes) + run for zeroes, run in self.runs())
