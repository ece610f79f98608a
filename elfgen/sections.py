"""The sections that a file can have, and templates for the headers that describe them."""

import hashlib
from dataclasses import dataclass
from functools import cache
from struct import Struct

from elfgen.layouts import (
    ET_DYN,
    MACHINE_FLAGS,
    SIGNATURE,
    TEXT_OFFSET,
    Layouts,
    SectionFlag,
    SectionType,
)


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    type: int = SectionType.PROGBITS
    flags: int = 0
    align: int = 1


Kinds = tuple[Kind, ...]

TEXT = Kind(".text", flags=SectionFlag.ALLOC | SectionFlag.EXECINSTR)
EH_FRAME_HDR = Kind(".eh_frame_hdr", flags=SectionFlag.ALLOC, align=4)
EH_FRAME = Kind(".eh_frame", flags=SectionFlag.ALLOC, align=4)
SYMTAB = Kind(".symtab", SectionType.SYMTAB, align=8)

# A file begins with one of these four,
WITHOUT_CODE = (Kind(".absent_text", SectionType.NOBITS, SectionFlag.ALLOC),)
CODE = (TEXT,)
WITH_TABLES = (TEXT, EH_FRAME_HDR, EH_FRAME)
MIRRORED = (TEXT, EH_FRAME_HDR, Kind(".eh_frame", align=4), Kind(".unwind_mirror", align=4))
"""For stacks that will be unwound. libdw finds `.eh_frame` by name, so it is not loaded here: the
module would reach into the next one, and perf then drops one of the two for good."""
# and goes on with these.
ALWAYS = (
    SYMTAB,
    Kind(".strtab", SectionType.STRTAB),
    *(Kind(f".debug_{name}") for name in ("info", "line", "aranges", "abbrev")),
    Kind(".note.gnu.build-id", SectionType.NOTE, align=4),
    Kind(".shstrtab", SectionType.STRTAB),
    Kind(".comment"),
)

FIELDS = 10
ADDRESS, OFFSET, SIZE = 3, 4, 5
"""Positions among the fields of a section header."""


class Template:
    """All that the files with the same sections and machine have in common."""

    def __init__(self, first: Kinds, machine: int, elf: Layouts) -> None:
        kinds = (*first, *ALWAYS)
        self.aligns = [kind.align for kind in kinds[:-1]]
        """The comment is left out: it stands last, behind the headers."""
        self.identity = hashlib.sha1(b"%d%s" % (machine, elf.ident), usedforsecurity=False)
        self.names = b"\0"
        self._machine, self._elf, self._count = machine, elf, 1 + len(kinds)
        self._addressed = min(len(first), len(WITH_TABLES))
        self._shape = Struct(
            f"{elf.order}{elf.section.size}x" + elf.section.format[1:] * len(kinds)
        )
        self._fields: list[int] = []
        for number, kind in enumerate(kinds, 1):
            # The symbols' names follow them, and only the null symbol is local.
            link, info, entry = (number + 1, 1, elf.symbol.size) if kind is SYMTAB else (0, 0, 0)
            self._fields += map(int, (len(self.names), kind.type, kind.flags, 0, 0, 0))
            self._fields += (link, info, kind.align, entry)
            self.names += kind.name.encode() + b"\0"

    def headers(
        self, offsets: list[int], sizes: list[int], segments_at: int, segments_size: int
    ) -> tuple[bytes, bytes]:
        """The ELF header, and the section headers that follow the program headers."""
        elf, sections_at, fields = self._elf, segments_at + segments_size, self._fields.copy()
        fields[ADDRESS : FIELDS * self._addressed : FIELDS] = offsets[: self._addressed]
        fields[OFFSET::FIELDS] = *offsets, sections_at + self._shape.size
        fields[SIZE::FIELDS] = *sizes, len(SIGNATURE)
        header = elf.header.pack(
            elf.ident, ET_DYN, self._machine, 1, 0, segments_at, sections_at,
            MACHINE_FLAGS.get(self._machine, 0), elf.header.size,
            elf.segment.size, segments_size // elf.segment.size,
            elf.section.size, self._count, self._count - 2,
        )  # fmt: skip
        return header.ljust(TEXT_OFFSET, b"\0"), self._shape.pack(*fields)


template_for = cache(Template)
