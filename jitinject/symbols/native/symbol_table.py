"""The functions of a binary, by address. Of several names for one, it takes perf's choice."""

import lzma
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from elfgen.layouts import SectionFlag, SectionType
from jitinject.formats.elf import FUNCTION, LARGEST_SECTION, ElfFile, Symbols
from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source, write_all
from jitinject.support.store.scratch import nameless_file

LABEL, OBJECT, INDIRECT_FUNCTION = 0, 1, 10
"""Types of symbols. Code that was written in assembler can have any of them."""
GLOBAL, WEAK = 1, 2
MOST_ALIASES = 64
STUB_SIZE = 16
STUBS_HEADS = (0, 16, 32)
"""The room that a linker leaves before the first stub of the PLT."""
HIGHEST = 1 << 62


class _Part(NamedTuple):
    symbols: Symbols
    limits: Ints
    """Where the section of each symbol ends."""
    suffix: bytes = b""


class SymbolTable:
    def __init__(self, binary: ElfFile, debug_file: ElfFile | None) -> None:
        kinds = (SectionType.SYMTAB, SectionType.DYNSYM)
        parts = [_code_in(elf, kind) for elf in (debug_file, binary) if elf for kind in kinds]
        self._parts = [*parts, *_packed_away(binary), *_stubs(binary)]
        rows = [part.symbols.rows for part in self._parts]
        starts, sizes, names, bindings = (
            np.concatenate([one[field].astype(np.int64) for one in rows])
            for field in ("value", "size", "name", "info")
        )
        order = np.lexsort((-sizes, starts))
        self._starts = starts[order]
        self._sizes = sizes[order].clip(0, HIGHEST)
        self._names = names[order]
        self._bindings = bindings[order] >> 4
        self._part_of = np.repeat(np.arange(len(rows)), list(map(len, rows)))[order]
        limits = np.concatenate([part.limits for part in self._parts])[order]
        following = np.append(self._starts, HIGHEST)[
            self._starts.searchsorted(self._starts, "right")
        ]
        self._ends = np.where(
            self._sizes, self._starts + self._sizes, np.minimum(following, limits)
        )

    def symbols_at(self, addresses: Ints) -> Ints:
        """Returns the number of the innermost symbol around each address, or `NOBODY`."""
        if not len(self._starts):
            return np.full(len(addresses), NOBODY)
        last = (self._starts.searchsorted(addresses, "right") - 1).clip(0)
        nearest = self._starts.searchsorted(self._starts[last])
        furthest = np.maximum.accumulate(self._ends)
        around = furthest.searchsorted(furthest[last])
        found = np.where(addresses < self._ends[nearest], nearest, around)
        is_inside = (self._starts[found] <= addresses) & (addresses < self._ends[found])
        return np.where(is_inside, found, NOBODY)

    def name(self, symbol: int) -> bytes:
        start = self._starts[symbol]
        first, end = self._starts.searchsorted([start, start + 1]).tolist()
        if end == first + 1:
            return self._own_name(first)
        return self._own_name(max(range(first, end)[:MOST_ALIASES], key=self._rank))

    def _rank(self, symbol: int) -> tuple[int, ...]:
        name = self._own_name(symbol)
        binding = int(self._bindings[symbol])
        underscores = len(name) - len(name.lstrip(b"_"))
        has_size = bool(self._sizes[symbol])
        return has_size, binding != WEAK, binding == GLOBAL, -underscores, len(name)

    def _own_name(self, symbol: int) -> bytes:
        (_, names), _, suffix = self._parts[int(self._part_of[symbol])]
        at = int(self._names[symbol])
        return names[at : names.find(0, at)] + suffix


def _code_in(elf: ElfFile, kind: SectionType) -> _Part:
    """Arm's `$x` and `$d` only say where code and data begin."""
    rows, names = elf.symbols(kind)
    sections = elf.sections
    rows = rows[(rows["shndx"] < len(sections)) & (rows["name"] > 0) & (rows["name"] < len(names))]
    own = sections[rows["shndx"]]
    is_wanted = np.isin(rows["info"] & 0xF, (LABEL, OBJECT, FUNCTION, INDIRECT_FUNCTION))
    is_wanted &= (own["flags"] & SectionFlag.EXECINSTR.value > 0) & (rows["value"] < HIGHEST)
    is_mark = np.frombuffer(names, np.uint8)[rows["name"]] == ord("$")
    is_wanted &= ~is_mark | (rows["size"] > 0)
    limits = (own["addr"] + own["size"])[is_wanted].astype(np.int64)
    return _Part(Symbols(rows[is_wanted], names), limits)


def _packed_away(binary: ElfFile) -> Iterator[_Part]:
    """Fedora and its kin leave a small ELF file with the symbols in each stripped binary."""
    if (section := binary.section(b".gnu_debugdata")) is not None:
        with suppress(lzma.LZMAError, Unavailable), open(nameless_file(), "wb") as copy:
            image = lzma.LZMADecompressor().decompress(binary.content(section), LARGEST_SECTION)
            write_all(copy.fileno(), image)
            yield _code_in(ElfFile(Source("", copy.fileno(), len(image))), SectionType.SYMTAB)


def _stubs(binary: ElfFile) -> Sequence[_Part]:
    """The stubs of the PLT have no symbols. They come in the order of the words that they read."""
    sections = (binary.section(name) for name in (b".plt.sec", b".plt"))
    if (plt := next((one for one in sections if one is not None), None)) is None:
        return []
    imported, names = binary.imports()
    head = int(plt["size"]) - STUB_SIZE * len(imported)
    if head not in STUBS_HEADS or plt["addr"] >= HIGHEST:
        return []
    rows: Array = imported.copy()
    rows["value"] = int(plt["addr"]) + head + STUB_SIZE * np.arange(len(rows))
    rows["size"] = STUB_SIZE
    return [_Part(Symbols(rows, names), np.zeros(len(rows), np.int64), b"@plt")]
