"""The unwind tables of an ELF binary: finds the entry for an address, and decodes its rule."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from elfgen.layouts import SegmentType
from elfgen.unwind import HEADER_ENCODINGS
from jitinject.formats.elf import LARGEST_SECTION, ElfFile
from jitinject.machines.architecture import Architecture
from jitinject.machines.dwarf_reader import NONSENSE, Reader
from jitinject.machines.rules import UNKNOWN, Rule
from jitinject.samples.unwinding import call_frames
from jitinject.samples.unwinding.call_frames import Common
from jitinject.support.arrays import Ints
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source

LARGEST_ENTRY = 64 << 10
"""A function's entry is run once for each of its sampled addresses, so it must not be huge."""
HEADER_SIZE = 12
COMMON_IN_DEBUG_FRAME = 0xFFFF_FFFF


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
    """`.eh_frame`, and `.debug_frame` for the code that this leaves out, as it does all of Go's."""

    def __init__(self, file: Source, machine: Architecture) -> None:
        """Raises `Unavailable` for a file whose headers cannot be read."""
        self._machine = machine
        elf = ElfFile(file)
        if elf.machine != machine.elf_machine:
            raise Unavailable("it is for another machine")
        self._segments = _segments(elf, SegmentType.LOAD)
        self.entry = int(elf.offsets_of(np.array([elf.entry % 2**63]))[0]) if elf.entry else -1
        """The offset at which a program starts."""
        self._sections: list[_Section] = []
        for read in (_eh_frame, _debug_frame):
            with suppress(*NONSENSE, OverflowError):
                self._sections += read(elf)
        self._latest: dict[int, tuple[Rule, range]] = {}
        """For each function the last rule found. Most of a function's addresses share one."""

    def rule_at(self, offset: int) -> Rule | None:
        """The rule for the code at an offset of the file; None if no entry describes it."""
        try:
            address, entry = self._entry_at(offset)
            if not entry:
                return None
            latest = self._latest.get(entry.start)
            if not latest or address not in latest[1]:
                latest = call_frames.rule_at(
                    self._machine, entry.common, entry.program, entry.start, address
                )
                self._latest[entry.start] = latest
            return latest[0]
        except (*NONSENSE, OverflowError):
            return UNKNOWN

    def function_at(self, offset: int) -> range | None:
        """The offsets that the entry for an offset describes."""
        with suppress(*NONSENSE, OverflowError):
            address, entry = self._entry_at(offset)
            if entry:
                start = entry.start - address + offset
                return range(start, start + entry.size)
        return None

    def _entry_at(self, offset: int) -> tuple[int, _Entry | None]:
        for segment in self._segments:
            if 0 <= offset - segment.offset < segment.size:
                address = offset - segment.offset + segment.address
                return address, next(
                    filter(None, (one.at(address) for one in self._sections)), None
                )
        return 0, None


class _Section:
    """Holds a section in memory, with the start of each function that it describes."""

    def __init__(
        self, data: bytes, address: int | None, index: tuple[Ints, Ints] | None = None
    ) -> None:
        """`.debug_frame` has no `address`. Without an `index`, the entries are listed here."""
        self._data = data
        self._address = address
        self._commons: dict[int, Common] = {}
        if not index:
            rows = sorted((self._entry(place).start, place) for place in self._function_entries())
            starts, places = np.array(rows, np.int64).reshape(-1, 2).T.copy()
            index = starts, places
        self._starts, self._places = index

    def at(self, address: int) -> _Entry | None:
        if (row := int(self._starts.searchsorted(np.int64(address), "right")) - 1) < 0:
            return None
        entry = self._entry(int(self._places[row]))
        return entry if 0 <= address - entry.start < entry.size else None

    def _function_entries(self) -> Iterator[int]:
        of_common = COMMON_IN_DEBUG_FRAME if self._address is None else 0
        place = 0
        while place + 8 <= len(self._data):
            length, link = struct.unpack_from("<II", self._data, place)
            if length and link != of_common:
                yield place
            place += 4 + length

    def _entry(self, place: int) -> _Entry:
        link, body = self._body(place)
        common_place = link if self._address is None else place + 4 - link
        if common_place not in self._commons:
            self._commons[common_place] = call_frames.parse_common(self._body(common_place)[1])
        common = self._commons[common_place]
        reader = Reader(body, 0, (self._address or 0) + place + 8)
        start = reader.pointer(common.encoding)
        size = reader.pointer(common.encoding & 0x0F)
        if common.is_augmented:
            reader.block()
        return _Entry(start, size, common, body[reader.at :])

    def _body(self, place: int) -> tuple[int, bytes]:
        """An entry's link to its common entry, and all that follows it."""
        length, link = struct.unpack_from("<II", self._data, place)
        if place < 0 or length > LARGEST_ENTRY:
            raise ValueError("an impossible entry")
        return link, self._data[place + 8 : place + 4 + length]


def _segments(elf: ElfFile, kind: SegmentType) -> list[Segment]:
    return [*map(Segment._make, elf.segments_of(kind)[["offset", "filesz", "vaddr"]].tolist())]


def _eh_frame(elf: ElfFile) -> Iterator[_Section]:
    """By the sorted list in `.eh_frame_hdr`, which a static program lacks."""
    for header in _segments(elf, SegmentType.GNU_EH_FRAME)[:1]:
        data = elf.file.read(header.offset, min(header.size, LARGEST_SECTION))
        if data.startswith(HEADER_ENCODINGS):
            distance, count = struct.unpack_from("<iI", data, 4)
            rows = (
                np.frombuffer(data, "<i4", 2 * count, HEADER_SIZE).reshape(-1, 2).astype(np.int64)
            )
            address = header.address + 4 + distance
            places = rows[:, 1] - 4 - distance
            size = min(int(places.max(initial=0)) + LARGEST_ENTRY, LARGEST_SECTION)
            if (offset := int(elf.offsets_of(np.array([address], np.int64))[0])) >= 0:
                index = rows[:, 0] + header.address, places
                yield _Section(elf.file.read(offset, size), address, index)
            return
    if (section := elf.section(b".eh_frame")) is not None:
        yield _Section(elf.content(section), int(section["addr"]))


def _debug_frame(elf: ElfFile) -> Iterator[_Section]:
    if (section := elf.section(b".debug_frame")) is not None:
        yield _Section(elf.content(section), None)
