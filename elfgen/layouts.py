"""The parts of the ELF specification that we write."""

from enum import IntEnum, IntFlag
from functools import cache
from struct import Struct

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


class SectionFlag(IntFlag):
    ALLOC = 2
    EXECINSTR = 4


class SegmentType(IntEnum):
    LOAD = 1
    GNU_EH_FRAME = 0x6474E550


class SegmentFlag(IntFlag):
    EXECUTE = 1
    READ = 4


class Layouts:
    """The structures of one ELF class and byte order."""

    def __init__(self, bits: int, big_endian: bool) -> None:
        self.wide = bits == 64
        self.order = order = ">" if big_endian else "<"
        self.word = word = "Q" if self.wide else "I"
        self.word_size = bits // 8
        self.ident = b"\x7fELF" + bytes([1 + self.wide, 1 + big_endian, 1])
        # ident, type, machine, version, entry, phoff, shoff, flags,
        # ehsize, phentsize, phnum, shentsize, shnum, shstrndx
        self.header = Struct(f"{order}16sHHI3{word}I6H")
        # name, type, flags, addr, offset, size, link, info, addralign, entsize
        self.section = Struct(f"{order}II4{word}II2{word}")
        # namesz, descsz, type, name, desc
        self.note = Struct(f"{order}III4s{BUILD_ID_SIZE}s")
        self.segment = Struct(order + ("II6Q" if self.wide else "8I"))
        self.symbol = Struct(order + ("IBBHQQ" if self.wide else "IIIBBH"))

    def pack_segment(
        self, kind: int, flags: int, start: int, file_size: int, memory_size: int, align: int
    ) -> bytes:
        """A program header whose address equals its file offset."""
        extent = (start, start, start, file_size, memory_size)
        if self.wide:
            return self.segment.pack(kind, flags, *extent, align)
        return self.segment.pack(kind, *extent, flags, align)

    def pack_function(self, name: int, address: int, size: int, section: int) -> bytes:
        if self.wide:
            return self.symbol.pack(name, GLOBAL_FUNCTION, 0, section, address, size)
        return self.symbol.pack(name, address, size, GLOBAL_FUNCTION, 0, section)


layouts_for = cache(Layouts)
