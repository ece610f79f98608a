"""The parts of the ELF specification that we write."""

import struct
from enum import IntEnum, IntFlag
from functools import cache

import numpy as np

TEXT_OFFSET = 0x40
"""Where the code begins, as file offset and as address: right behind the ELF header.

Viewers take all that precedes the code for part of the module, which then overlaps the method
before it in memory. So the program headers come after the code.
"""

SIGNATURE = b"written by elfgen\0"
"""The `.comment` section, and the last bytes of every file."""

BUILD_ID_SIZE = 20
ET_DYN = 3
NT_GNU_BUILD_ID = 3
GLOBAL_FUNCTION = 0x12
SHN_ABS = 0xFFF1
LOCAL_SYMBOLS = 3
"""The null symbol and two sentinels precede the functions."""


class Machine(IntEnum):
    """`e_machine`."""

    X86 = 3
    PPC = 20
    PPC64 = 21
    S390 = 22
    ARM = 40
    X86_64 = 62
    AARCH64 = 183
    RISCV = 243


MACHINES_OF_32_BITS = frozenset({Machine.X86, Machine.PPC, Machine.ARM})

MACHINE_FLAGS: dict[int, int] = {
    Machine.ARM: 0x05000000,  # EABI version 5
    Machine.PPC64: 2,  # ELFv2: symbols point at code, not at function descriptors
    Machine.RISCV: 5,  # compressed instructions, double-float ABI
}


class SectionType(IntEnum):
    PROGBITS = 1
    SYMTAB = 2
    STRTAB = 3
    NOTE = 7
    NOBITS = 8
    DYNSYM = 11


class SectionFlag(IntFlag):
    ALLOC = 2
    EXECINSTR = 4
    COMPRESSED = 0x800


class SegmentType(IntEnum):
    LOAD = 1
    NOTE = 4
    GNU_EH_FRAME = 0x6474E550


class SegmentFlag(IntFlag):
    EXECUTE = 1
    READ = 4


class Layouts:
    """The structures of one ELF class and byte order."""

    def __init__(self, bits: int, big_endian: bool) -> None:
        self.wide = bits == 64
        self.order = order = ">" if big_endian else "<"
        self.word = "Q" if self.wide else "I"
        self.word_size = bits // 8
        self.ident = b"\x7fELF" + bytes([1 + self.wide, 1 + big_endian, 1])
        self.header = self.shape(
            "ident:16s type:H machine:H version:I entry:word phoff:word shoff:word flags:I "
            "ehsize:H phentsize:H phnum:H shentsize:H shnum:H shstrndx:H"
        )
        self.section = self.shape(
            "name:I type:I flags:word addr:word offset:word size:word link:I info:I "
            "addralign:word entsize:word"
        )
        extent = "offset:word vaddr:word paddr:word filesz:word memsz:word"
        if self.wide:
            self.segment = self.shape(f"type:I flags:I {extent} align:word")
            self.symbol = self.shape("name:I info:B other:B shndx:H value:word size:word")
        else:
            self.segment = self.shape(f"type:I {extent} flags:I align:word")
            self.symbol = self.shape("name:I value:word size:word info:B other:B shndx:H")
        # namesz, descsz, type and name; the id follows
        self.note = struct.pack(f"{order}III4s", 4, BUILD_ID_SIZE, NT_GNU_BUILD_ID, b"GNU")

    def shape(self, fields: str) -> np.dtype[np.void]:
        """A structure without padding, from `name:type` in the letters of `struct`."""
        kinds = {"B": "u1", "H": "u2", "I": "u4", "word": f"u{self.word_size}", "16s": "S16"}
        pairs = (field.split(":") for field in fields.split())
        return np.dtype([(name, self.order + kinds[kind]) for name, kind in pairs])


layouts_for = cache(Layouts)
