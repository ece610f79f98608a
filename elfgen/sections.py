"""The sections that a file can have, and templates for the headers that describe them."""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from elfgen.columns import Ints, Pieces, as_pieces, packed
from elfgen.layouts import (
    ET_DYN,
    LOCAL_SYMBOLS,
    MACHINE_FLAGS,
    SIGNATURE,
    Layouts,
    SectionFlag,
    SectionType,
)


@dataclass(frozen=True, eq=False)
class SectionKind:
    name: str
    type: int = SectionType.PROGBITS
    flags: int = 0
    align: int = 1


Kinds = tuple[SectionKind, ...]

TEXT = SectionKind(".text", flags=SectionFlag.ALLOC | SectionFlag.EXECINSTR)
EH_FRAME_HDR = SectionKind(".eh_frame_hdr", flags=SectionFlag.ALLOC, align=4)
EH_FRAME = SectionKind(".eh_frame", flags=SectionFlag.ALLOC, align=4)
SYMTAB = SectionKind(".symtab", SectionType.SYMTAB, align=8)

# A file begins with one of these four,
WITHOUT_CODE = (SectionKind(".absent_text", SectionType.NOBITS, SectionFlag.ALLOC),)
CODE = (TEXT,)
WITH_TABLES = (TEXT, EH_FRAME_HDR, EH_FRAME)
MIRRORED = (*WITH_TABLES, SectionKind(".unwind_mirror", align=4))
# and goes on with these.
ALWAYS = (
    SYMTAB,
    SectionKind(".strtab", SectionType.STRTAB),
    *(SectionKind(f".debug_{name}") for name in ("info", "line", "aranges", "abbrev")),
    SectionKind(".note.gnu.build-id", SectionType.NOTE, align=4),
    SectionKind(".shstrtab", SectionType.STRTAB),
    SectionKind(".comment"),
)


class Template:
    """All that the files with the same sections and machine have in common."""

    def __init__(self, first: Kinds, machine: int, elf: Layouts) -> None:
        kinds = (*first, *ALWAYS)
        self.aligns = [kind.align for kind in kinds[:-1]]
        """The comment is left out: it stands last, behind the headers."""
        self._identity = hashlib.sha1(b"%d%s" % (machine, elf.ident), usedforsecurity=False)
        self.names = b"\0"
        self._machine = machine
        self._elf = elf
        self._count = 1 + len(kinds)
        self._addressed = min(len(first), len(WITH_TABLES))
        self._sections = np.zeros(self._count, elf.section)
        for number, kind in enumerate(kinds, 1):
            # The symbols' names follow them.
            link, info, entry = (
                (number + 1, LOCAL_SYMBOLS, elf.symbol.itemsize) if kind is SYMTAB else (0, 0, 0)
            )
            head = (len(self.names), kind.type, kind.flags)
            self._sections[number] = (*head, 0, 0, 0, link, info, kind.align, entry)
            self.names += kind.name.encode() + b"\0"

    def headers(
        self, offsets: Ints, sizes: Ints, segments_at: Ints, segment_count: int
    ) -> tuple[Pieces, Pieces]:
        """Each file's ELF header, and its section headers, which follow the program headers.

        `offsets` and `sizes` have a row for each section, and a column for each file.
        """
        elf = self._elf
        files = len(segments_at)
        sections_at = segments_at + segment_count * elf.segment.itemsize
        sections = np.tile(self._sections, (files, 1))
        sections["addr"][:, 1 : 1 + self._addressed] = offsets[: self._addressed].T
        sections["offset"][:, 1:-1], sections["size"][:, 1:-1] = offsets.T, sizes.T
        sections["offset"][:, -1] = sections_at + self._sections.nbytes
        sections["size"][:, -1] = len(SIGNATURE)
        headers = packed(
            elf.header, files, ident=elf.ident, type=ET_DYN, machine=self._machine, version=1,
            phoff=segments_at, shoff=sections_at, flags=MACHINE_FLAGS.get(self._machine, 0),
            ehsize=elf.header.itemsize, phentsize=elf.segment.itemsize, phnum=segment_count,
            shentsize=elf.section.itemsize, shnum=self._count, shstrndx=self._count - 2,
        )  # fmt: skip
        return headers, as_pieces(sections)

    def build_id(self, content: bytes) -> bytes:
        digest = self._identity.copy()
        digest.update(content)
        return digest.digest()


template_for = cache(Template)
