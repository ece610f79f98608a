"""ELF files that hold loads as they lay in memory, for the layouts that keep real addresses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from elfgen import Function
from elfgen.writer import Module
from jitinject.formats.jitdump.perfmap import PerfMap
from jitinject.support.arrays import Array, Ints, groups, heads
from jitinject.symbols.functions import Readers

BATCH_BYTES = 1 << 19
FUNCTION_BYTES = 1024
"""What a function costs in memory besides its code, roughly."""


@dataclass(frozen=True)
class MachineCode:
    functions: Array
    """`FUNCTION` rows, file by file."""
    bounds: Ints
    """File `i` holds the functions from `bounds[i]` up to `bounds[i + 1]`."""
    pattern: str
    pids: Ints
    serials: Array
    """File `i` has the name `pattern % (pids[i], serials[i])`."""
    readers: Readers

    def __len__(self) -> int:
        return len(self.pids)

    def names(self, numbers: Array) -> list[str]:
        pairs = zip(self.pids[numbers].tolist(), self.serials[numbers].tolist(), strict=True)
        return [self.pattern % pair for pair in pairs]

    def batches(self) -> list[range]:
        sizes = self.functions["size"].astype(np.int64)
        for code_file, own in groups(self.functions["file"]):
            if isinstance(self.readers[code_file].file, PerfMap):  # it holds no code
                sizes[own] = 0
        costs = np.cumsum(sizes + FUNCTION_BYTES)
        firsts = heads(costs[self.bounds[1:] - 1] // BATCH_BYTES).tolist()
        return [range(*pair) for pair in pairwise([*firsts, len(self)])]

    def content(self, batch: range) -> Iterator[Module]:
        bounds = self.bounds[batch.start : batch.stop + 1]
        rows = self.functions[bounds[0] : bounds[-1]]
        functions = self.read(rows)
        code_files = rows["file"].tolist()
        for first, end in pairwise((bounds - bounds[0]).tolist()):
            yield Module(functions[first:end], self.readers[code_files[first]].target)

    def read(self, rows: Array) -> list[Function]:
        read: dict[int, Function] = {}
        for code_file, own in groups(rows["file"]):
            read.update(zip(own.tolist(), self.readers[code_file].read(rows[own]), strict=True))
        return [read[row] for row in range(len(rows))]


def without_repeats(pids: Ints, serials: Array, highest: dict[int, int]) -> Array:
    """Where a process has a serial twice, the later file gets one above that process's `highest`.

    serials 4 7 4 4, highest 9    gives    4 7 10 11
    """
    serials = serials.astype(np.uint64)
    for pid, files in groups(pids):
        by_serial = files[np.argsort(serials[files], kind="stable")]
        repeats = np.delete(by_serial, heads(serials[by_serial]))
        above = highest.get(pid, 0)
        if above + len(repeats) >= 2**64:
            repeats = files
            above = 0
        serials[np.sort(repeats)] = above + 1 + np.arange(len(repeats), dtype=np.uint64)
    return serials
