"""Reads `perf-PID.map`, which has lines of `START SIZE NAME`, but no times and no code."""

import io
import re
from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from jitinject.formats.jitdump.code import IMPOSSIBLE_CODE, LARGEST_CODE, Body, Damage, Tier
from jitinject.formats.jitdump.text import on_one_line
from jitinject.support.arrays import ADDRESS_LIMIT, Array, Ints
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source

LARGEST_MAP = 2 << 30
NO_ENTRY = "a line that is not START SIZE NAME"

_ENTRY = re.compile(
    rb"(?:0[xX])?([0-9a-fA-F]{1,16})\s+(?:0[xX])?([0-9a-fA-F]{1,16})\s+(.+)", re.DOTALL
)
_V8_ENTRY = re.compile(rb"\w+ \w+ (?:JS:|RegExp\.> src: ')")
_V8_ENDING = re.compile(rb"(?::\d+|' flags: '\w*'|-liftoff|-turbofan)\s*\Z")


class PerfMap:
    """The entries of one perf map, in file order. Where they overlap, the later one counts."""

    def __init__(self, file: Source) -> None:
        if file.size > LARGEST_MAP:
            raise Unavailable(f"it is past the limit of {LARGEST_MAP >> 30} GiB for a perf map")
        self.name = file.name
        self.damage: list[Damage] = []
        self._text = bytearray()
        self._name_ends = array("q", [0])
        addresses = array("q")
        sizes = array("q")
        for offset, line in _whole_entries(_lines(file)):
            entry = _ENTRY.fullmatch(line.strip())
            start, size = (int(entry[1], 16), int(entry[2], 16)) if entry else (0, 0)
            if entry and size <= LARGEST_CODE and start + size < ADDRESS_LIMIT:
                if size:
                    addresses.append(start)
                    sizes.append(size)
                    self._text += entry[3]
                    self._name_ends.append(len(self._text))
            elif line.strip():
                self._skip(offset, len(line), IMPOSSIBLE_CODE if entry else NO_ENTRY)
        if self.damage and not addresses:
            raise Unavailable(
                f"it is {file.describe()}, neither a jitdump nor a perf map, "
                "which has lines of START SIZE NAME in UTF-8"
            )
        self.addresses: Ints = np.array(addresses, np.int64)
        self.sizes: Array = np.array(sizes, np.uint32)
        self.indices: Array = np.arange(len(sizes), dtype=np.uint64)

    def _skip(self, offset: int, size: int, what: str) -> None:
        """Bad lines in a row are one place."""
        last = self.damage[-1] if self.damage else None
        if last and (last.offset + last.size, last.what) == (offset, what):
            self.damage[-1] = last._replace(size=last.size + size)
        else:
            self.damage.append(Damage(offset, size, what))

    def names(self, loads: Sequence[int]) -> list[bytes]:
        ends = self._name_ends
        return [on_one_line(bytes(self._text[ends[load] : ends[load + 1]])) for load in loads]

    def bodies(self, loads: Ints) -> list[Body]:
        return [Body(name) for name in self.names(loads.tolist())]

    def tiers(self, loads: Ints) -> Array:
        return np.full(len(loads), Tier.UNKNOWN, np.int8)


def _whole_entries(lines: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Node 24 writes the line breaks in a name raw, but its names show where they end."""
    start = 0
    unfinished = bytearray()
    for offset, line in lines:
        if unfinished and _ENTRY.match(line):
            yield start, bytes(unfinished)
            unfinished.clear()
        if not unfinished and not _V8_ENTRY.match(line):
            yield offset, line
            continue
        start = start if unfinished else offset
        unfinished += line
        if _V8_ENDING.search(line[-32:]):
            yield start, bytes(unfinished)
            unfinished.clear()
    if unfinished:
        yield start, bytes(unfinished)


def _lines(file: Source) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. Bytes that are not UTF-8 come through unchanged."""
    offset = 0
    for text in io.TextIOWrapper(file.as_stream(), "utf-8-sig", "surrogateescape", newline=""):
        line = text.encode("utf-8", "surrogateescape")
        yield offset, line
        offset += len(line)
