"""`perf-PID.map`: lines of `START SIZE NAME`, without times and without code."""

import codecs
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from jitinject.arrays import ADDRESS_LIMIT, Array, Ints
from jitinject.errors import Unavailable
from jitinject.jitdump.code import LARGEST_CODE, MOST_DAMAGE, Body, Damage
from jitinject.source import CHUNK, Source

LARGEST_MAP = 2 << 30

_ENTRY = re.compile(rb"(?:0[xX])?([0-9a-fA-F]{1,16})\s+(?:0[xX])?([0-9a-fA-F]{1,16})\s+(.+)")


class PerfMap:
    """Entries are in file order; where they overlap, the later one counts."""

    def __init__(self, file: Source) -> None:
        if file.size > LARGEST_MAP:
            raise Unavailable(f"it is larger than {LARGEST_MAP >> 30} GiB")
        self.name = file.name
        self.damage: list[Damage] = []
        self._text, self._name_ends = bytearray(), array("q", [0])
        addresses, sizes = array("q"), array("q")
        for offset, line in _lines(file):
            entry = _ENTRY.fullmatch(line.strip())
            start, size = (int(entry[1], 16), int(entry[2], 16)) if entry else (0, 0)
            if entry and size <= LARGEST_CODE and start + size < ADDRESS_LIMIT:
                if size:
                    addresses.append(start)
                    sizes.append(size)
                    self._text += entry[3]
                    self._name_ends.append(len(self._text))
            elif line.strip() and len(self.damage) < MOST_DAMAGE:
                self.damage.append(Damage(offset, len(line), "a line that is not START SIZE NAME"))
        if self.damage and not addresses:
            raise Unavailable(f"it is {file.describe()}, neither a jitdump nor a perf map")
        self.addresses: Ints = np.array(addresses, np.int64)
        self.sizes: Array = np.array(sizes, np.uint32)
        self.indices: Array = np.arange(len(sizes), dtype=np.uint64)

    def names(self, loads: Sequence[int]) -> list[bytes]:
        ends = self._name_ends
        return [bytes(self._text[ends[load] : ends[load + 1]]) for load in loads]

    def bodies(self, loads: Ints) -> list[Body]:
        return [Body(name) for name in self.names(loads.tolist())]


def _lines(file: Source) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. Names are bytes in no known encoding, so UTF-8 is not decoded."""
    head = file.read(0, 3)
    chunks: Iterator[bytes]
    offset = len(head) if head == codecs.BOM_UTF8 else 0
    chunks = (file.read(at, CHUNK) for at in range(offset, file.size, CHUNK))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, "utf-16", "replace"))
    unfinished: list[bytes] = []
    for chunk in chain(chunks, [b"\n"]):
        for part in chunk.splitlines(keepends=True):
            unfinished.append(part)
            if part.endswith((b"\n", b"\r")):
                line, unfinished = b"".join(unfinished), []
                yield offset, line
                offset += len(line)
