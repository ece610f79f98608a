"""The unwind table of an ELF binary: finds the entry for an address, and decodes its rule."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from elfgen.layouts import Machine, SegmentType
from elfgen.unwind import HEADER_ENCODINGS
from jitinject.arrays import Ints
from jitinject.binaries.elf_file import ElfFile
from jitinject.errors import Unavailable
from jitinject.source import Source
from jitinject.unwinding import call_frames
from jitinject.unwinding.call_frames import NONSENSE, Common, Reader
from jitinject.unwinding.rules import UNKNOWN, Rule

LARGEST_TABLE = 256 << 20
LARGEST_ENTRY = 64 << 10
"""A function's entry is run once for each of its sampled addresses, so it must not be huge."""
HEADER_SIZE = 12


class Segment(NamedTuple):
    offset: int
    size: int
    address: int


class _Entry(NamedTuple):
    start: int
    size: int
    common: Common
    program: bytes


class UnwindTable:
    """Holds `.eh_frame` in memory, with the start of each function that it describes."""

    def __init__(self, file: Source) -> None:
        """Raises `Unavailable` for a file whose headers cannot be read."""
        self._commons: dict[int, Common] = {}
        self._latest: dict[int, tuple[Rule, range]] = {}
        """For each function the last rule found. Most of a function's addresses share one."""
        self._data = b""
        self._address = 0
        self._segments, index, section = _layout_of(file)
        self._starts = self._places = np.empty(0, np.int64)
        with suppress(*NONSENSE, OverflowError):
            if index:
                self._starts, self._places = self._read_by_index(file, index)
            elif section:
                self._starts, self._places = self._read_whole(file, section)

    def rule_at(self, offset: int) -> Rule | None:
        """The rule for the code at an offset of the file; None if no entry describes it."""
        holders = (one for one in self._segments if 0 <= offset - one.offset < one.size)
        if not (segment := next(holders, None)):
            return None
        address = offset - segment.offset + segment.address
        try:
            if (row := int(self._starts.searchsorted(np.int64(address), "right")) - 1) < 0:
                return None
            if row in self._latest and address in self._latest[row][1]:
                return self._latest[row][0]
            entry = self._entry(int(self._places[row]))
            if not 0 <= address - entry.start < entry.size:
                return None
            rule, valid = call_frames.rule_at(entry.common, entry.program, entry.start, address)
            self._latest[row] = rule, range(valid.start, min(valid.stop, entry.start + entry.size))
            return rule
        except (*NONSENSE, OverflowError):
            return UNKNOWN

    def _read_by_index(self, file: Source, index: Segment) -> tuple[Ints, Ints]:
        """Reads the sorted list in `.eh_frame_hdr`, and the table as far as that points."""
        data = file.read(index.offset, min(index.size, LARGEST_TABLE))
        distance, count = struct.unpack_from("<iI", data, 4)
        rows = np.frombuffer(data, "<i4", 2 * count, HEADER_SIZE).reshape(-1, 2).astype(np.int64)
        self._address = index.address + 4 + distance
        places = rows[:, 1] - 4 - distance
        size = int(places.max(initial=0)) + LARGEST_ENTRY
        for segment in self._segments:
            if 0 <= (inside := self._address - segment.address) < segment.size:
                self._data = file.read(segment.offset + inside, min(size, LARGEST_TABLE))
                break
        return rows[:, 0] + index.address, places

    def _read_whole(self, file: Source, section: Segment) -> tuple[Ints, Ints]:
        """Lists the entries itself, as is needed for a static program."""
        self._address = section.address
        self._data = file.read(section.offset, min(section.size, LARGEST_TABLE))
        rows = sorted((self._entry(place).start, place) for place in self._function_entries())
        starts, places = np.array(rows, np.int64).reshape(-1, 2).T.copy()
        return starts, places

    def _function_entries(self) -> Iterator[int]:
        place = 0
        while place + 8 <= len(self._data):
            length, back = struct.unpack_from("<II", self._data, place)
            if length and back:
                yield place
            place += 4 + length

    def _entry(self, place: int) -> _Entry:
        back, body = self._body(place)
        common_place = place + 4 - back
        if common_place not in self._commons:
            self._commons[common_place] = call_frames.parse_common(self._body(common_place)[1])
        common = self._commons[common_place]
        reader = Reader(body, 0, self._address + place + 8)
        start = reader.pointer(common.encoding)
        size = reader.pointer(common.encoding & 0x0F)
        if common.is_augmented:
            reader.block()
        return _Entry(start, size, common, body[reader.at :])

    def _body(self, place: int) -> tuple[int, bytes]:
        """The distance back to an entry's common entry, and all that follows it."""
        length, back = struct.unpack_from("<II", self._data, place)
        if place < 0 or length > LARGEST_ENTRY:
            raise ValueError("an impossible entry")
        return back, self._data[place + 8 : place + 4 + length]


def _layout_of(file: Source) -> tuple[list[Segment], Segment | None, Segment | None]:
    """The loaded segments; `.eh_frame_hdr` if it has the usual form, and otherwise `.eh_frame`."""
    elf = ElfFile(file)
    if elf.machine != Machine.X86_64:
        raise Unavailable("it is for another machine")

    def segments(kind: SegmentType) -> list[Segment]:
        return [*map(Segment._make, elf.segments_of(kind)[["offset", "filesz", "vaddr"]].tolist())]

    index = next(iter(segments(SegmentType.GNU_EH_FRAME)), None)
    section = None
    has_index = index and file.read(index.offset, 4) == HEADER_ENCODINGS
    if not has_index and (found := elf.section(b".eh_frame")) is not None:
        section = Segment(*found[["offset", "size", "addr"]].item())
    return segments(SegmentType.LOAD), index if has_index else None, section
