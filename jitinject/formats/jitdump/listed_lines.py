"""Pieces of code that stand for one source line each, and exist only in memory."""

from collections.abc import Sequence

import numpy as np

from jitinject.formats.jitdump.code import Body, Damage, SourceLine
from jitinject.formats.jitdump.lines import LineTable
from jitinject.support.arrays import Array, Ints


class ListedLines:
    """A `CodeFile` that no runtime wrote. Its names are final."""

    name = "the interpreted lines"

    def __init__(
        self, lines: Sequence[SourceLine], addresses: Ints, size: int, tiers: Array
    ) -> None:
        self.addresses = addresses
        self.sizes: Array = np.full(len(lines), size, np.uint32)
        self.indices: Array = np.arange(len(lines), dtype=np.uint64)
        self.damage: list[Damage] = []
        self._lines = lines
        self._tiers = tiers

    def names(self, loads: Sequence[int]) -> list[bytes]:
        return [self._lines[load].method for load in loads]

    def bodies(self, loads: Ints) -> list[Body]:
        return [Body(name) for name in self.names(loads.tolist())]

    def tiers(self, loads: Ints) -> Array:
        return self._tiers[loads]

    def line_table(self, load: int) -> LineTable | None:
        _, file, line = self._lines[load]
        if not file:
            return None
        first = np.zeros(1, np.int64)
        return LineTable(self.addresses[load : load + 1], first + line, first, [file], first)
