"""Reads the tables of an ELF file as arrays.

pyelftools takes 80 ms to import and seconds for the symbols of `node`, which is more than a whole
short rewrite may take.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elfgen.layouts import NT_GNU_BUILD_ID, SectionFlag, SectionType, SegmentType, layouts_for
from jitinject.support.arrays import Array, Ints
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source

MAGIC = b"\x7fELF"
LONGEST_BUILD_ID = 20
"""perf keeps no more of one."""
LARGEST_NOTES = 1 << 20
LARGEST_SECTION = 256 << 20
FUNCTION = 2
"""The type of a symbol, in the low bits of its `info`."""


class Symbol(NamedTuple):
    start: int
    end: int
    name: str


class Symbols(NamedTuple):
    """The rows of a symbol table that the file itself defines, and the text with their names."""

    rows: Array
    names: bytes

    def functions(self) -> "Symbols":
        return self._replace(rows=self.rows[self.rows["info"] & 0xF == FUNCTION])

    def name_at(self, place: int) -> str:
        return self.names[place : self.names.find(0, place)].decode(errors="replace")

    def extent_of(self, name: bytes) -> range | None:
        return next((extent for _, extent in self.beginning_with(name + b"\0")), None)

    def beginning_with(self, prefix: bytes) -> Iterator[tuple[bytes, range]]:
        """A name can share the end of a longer one, so it may stand in several places."""
        places = [found.start() for found in re.finditer(re.escape(prefix), self.names)]
        rows = self.rows[np.isin(self.rows["name"], places)] if places else self.rows[:0]
        for at, start, size in rows[["name", "value", "size"]].tolist():
            yield self.names[at : self.names.find(0, at)], range(start, start + max(size, 1))

    def listed(self) -> list[Symbol]:
        """In order of address."""
        rows = self.rows[["value", "size", "name"]].tolist()
        return sorted(Symbol(start, start + size, self.name_at(name)) for start, size, name in rows)


class ElfFile:
    """Raises `Unavailable` for anything else. A table that is cut off or damaged is empty."""

    def __init__(self, file: Source) -> None:
        self.file = file
        ident = file.read(0, 16)
        if not ident.startswith(MAGIC):
            raise Unavailable(f"it is {file.describe()}, not an ELF file")
        self._layouts = layouts_for(32 if ident[4:5] == b"\1" else 64, ident[5:6] == b"\2")
        if not len(header := self._table(self._layouts.header, 0, 1)):
            raise Unavailable("it is a damaged ELF file")
        self._header = header[0]
        self.is_wide = self._layouts.wide
        self.entry = int(self._header["entry"])
        self.machine = int(self._header["machine"])
        self.segments = self._table(self._layouts.segment, *self._header[["phoff", "phnum"]].item())
        if len(self.segments) != self._header["phnum"]:
            raise Unavailable("it is a damaged ELF file")

    @cached_property
    def sections(self) -> Array:
        return self._table(self._layouts.section, *self._header[["shoff", "shnum"]].item())

    @cached_property
    def _section_names(self) -> bytes:
        return self._content_of(int(self._header["shstrndx"]))

    def segments_of(self, kind: SegmentType) -> Array:
        found: Array = self.segments[self.segments["type"] == kind]
        return found

    def section(self, name: bytes) -> np.void | None:
        names = self._section_names
        named = (one for one in self.sections if names.startswith(name + b"\0", int(one["name"])))
        return next(named, None)

    def content(self, section: np.void) -> bytes:
        """A section's bytes, which are unpacked if the linker has packed them with zlib."""
        if section["type"] == SectionType.NOBITS or section["size"] > LARGEST_SECTION:
            return b""
        data = self.file.read(int(section["offset"]), int(section["size"]))
        if not section["flags"] & SectionFlag.COMPRESSED.value:
            return data
        try:
            return zlib.decompressobj().decompress(
                data[3 * self._layouts.word_size :], LARGEST_SECTION
            )
        except zlib.error:
            return b""

    def symbols(self, kind: SectionType = SectionType.SYMTAB) -> Symbols:
        shape = self._layouts.symbol
        for table in self.sections[self.sections["type"] == kind][:1]:
            rows = _rows(self.content(table), shape)
            return Symbols(rows[rows["shndx"] != 0], self._content_of(int(table["link"])))
        return Symbols(np.empty(0, shape), b"")

    def imports(self) -> Symbols:
        """The symbol behind each stub of the PLT, in the stubs' order."""
        shape = self._layouts.symbol
        relocations, table = self.section(b".rela.plt"), self.section(b".dynsym")
        if relocations is None or table is None or not self.is_wide:
            return Symbols(np.empty(0, shape), b"")
        rows = _rows(self.content(relocations), np.dtype((self._layouts.order + "u8", 3)))
        symbols = _rows(self.content(table), shape)
        numbers = rows[np.argsort(rows[:, 0]), 1] >> 32
        return Symbols(
            symbols[numbers[numbers < len(symbols)]], self._content_of(int(table["link"]))
        )

    def addresses_of(self, offsets: Ints) -> Ints:
        """The reverse of `offsets_of`. The files of perf inject have sections, but no segments."""
        extents = self.segments_of(SegmentType.LOAD)[["offset", "filesz", "vaddr"]].tolist()
        loaded = self.sections[self.sections["flags"] & SectionFlag.EXECINSTR.value > 0]
        addresses = np.full(len(offsets), -1)
        for offset, size, start in extents or loaded[["offset", "size", "addr"]].tolist():
            if max(offset, size, start) < 1 << 62:
                inside = (offset <= offsets) & (offsets < offset + size)
                addresses[inside] = offsets[inside] - offset + start
        return addresses

    def offsets_of(self, addresses: Ints) -> Ints:
        """Where in the file each of its addresses lies; -1 for one that is not loaded from it."""
        offsets = np.full(len(addresses), -1)
        extents = self.segments_of(SegmentType.LOAD)[["offset", "filesz", "vaddr"]]
        for offset, size, start in extents.tolist():
            if max(offset, size, start) < 1 << 62:
                inside = (start <= addresses) & (addresses < start + size)
                offsets[inside] = addresses[inside] - start + offset
        return offsets

    def is_whole(self) -> bool:
        """Whether it reaches as far as its headers say."""
        sections = self.sections[self.sections["type"] != SectionType.NOBITS]
        extents = (
            sections[["offset", "size"]].tolist() + self.segments[["offset", "filesz"]].tolist()
        )
        has_headers = len(self.sections) == self._header["shnum"] and len(extents) > 0
        return bool(has_headers) and all(
            at + size <= self.file.size for at, size in extents if size
        )

    def build_id(self) -> bytes:
        """Empty for a file without one."""
        extents = self.segments_of(SegmentType.NOTE)[["offset", "filesz"]].tolist()
        notes = self.sections[self.sections["type"] == SectionType.NOTE]
        for offset, size in extents + notes[["offset", "size"]].tolist():
            data = self.file.read(offset, size) if size <= LARGEST_NOTES else b""
            if found := build_id_in(data, self._layouts.order):
                return found
        return b""

    def _content_of(self, number: int) -> bytes:
        return self.content(self.sections[number]) if number < len(self.sections) else b""

    def _table(self, shape: np.dtype[np.void], offset: int, count: int) -> Array:
        data = self.file.read(offset, count * shape.itemsize)
        return np.frombuffer(data if len(data) == count * shape.itemsize else b"", shape)


def _rows(data: bytes, shape: np.dtype[np.void]) -> Array:
    return np.frombuffer(data, shape, len(data) // shape.itemsize)


def build_id_in(notes: bytes, order: str = "=") -> bytes:
    ids = (body for *key, body in _notes(notes, order) if key == [b"GNU\0", NT_GNU_BUILD_ID])
    return next(ids, b"")[:LONGEST_BUILD_ID]


def _notes(data: bytes, order: str) -> Iterator[tuple[bytes, int, bytes]]:
    at = 0
    while at + 12 <= len(data):
        name_size, size, kind = struct.unpack_from(order + "III", data, at)
        body = at + 12 + (name_size + 3 & ~3)
        yield data[at + 12 : at + 12 + name_size], kind, data[body : body + size]
        at = body + (size + 3 & ~3)
