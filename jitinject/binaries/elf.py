"""Build ids of ELF files that others wrote, and of the running kernel."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from elfgen.layouts import NT_GNU_BUILD_ID, SIGNATURE
from jitinject.errors import EXHAUSTED, Unavailable
from jitinject.source import Source

LONGEST_BUILD_ID = 20
"""perf keeps no more of one."""
MOST_HEADERS = 1 << 16
LARGEST_NOTES = 1 << 20
OUR_TAIL = 2048
_OUR_NOTE = re.compile(rb"GNU\0(.{20})\0\.(?:absent_)?text\0", re.DOTALL)
"""In our own files the note stands right before the names of the sections."""


def parsed(file: Source) -> Any:
    from elftools.elf.elffile import ELFFile  # 80 ms to import

    return ELFFile(file.as_stream())


def program_headers(elf: Any) -> Iterator[Any]:
    """Reads the headers alone: `iter_segments` would parse the whole dynamic section first."""
    if elf.num_segments() + elf.num_sections() > MOST_HEADERS:
        raise ValueError("too many headers")
    for number in range(elf.num_segments()):
        elf.stream.seek(elf["e_phoff"] + number * elf["e_phentsize"])
        yield elf.structs.Elf_Phdr.parse_stream(elf.stream)


class Symbol(NamedTuple):
    start: int
    end: int
    name: str


def functions_in(file: Source) -> list[Symbol]:
    """In order of address; none if the file cannot be parsed."""
    with suppress(Exception):  # pyelftools answers a malformed file with errors of any type
        return sorted(
            Symbol(one["st_value"], one["st_value"] + one["st_size"], one.name)
            for one in parsed(file).get_section_by_name(".symtab").iter_symbols()
            if one["st_info"]["type"] == "STT_FUNC"
        )
    return []


def is_whole(file: Source) -> bool:
    """Whether it is an ELF file that reaches as far as its headers say."""
    with suppress(Exception):  # as above
        elf = parsed(file)
        at, size = elf["e_shoff"], elf["e_shentsize"]
        headers = (file.read(at + size * number, size) for number in range(elf["e_shnum"]))
        sections = map(elf.structs.Elf_Shdr.parse, headers)  # `iter_sections` would read them too
        ends = [one.sh_offset + one.sh_size for one in sections if one.sh_type != "SHT_NOBITS"]
        ends = ends or [one["p_offset"] + one["p_filesz"] for one in elf.iter_segments()]
        return bool(max(ends) <= file.size)
    return False


def build_id_of(file: Source) -> bytes:
    """Empty for an ELF file without one. Raises `Unavailable` for anything but an ELF file."""
    if file.read(0, 4) != b"\x7fELF":
        raise Unavailable(f"it is {file.describe()}, not an ELF file")
    tail = file.read(max(file.size - OUR_TAIL, 0), OUR_TAIL)
    if tail.endswith(SIGNATURE) and (note := _OUR_NOTE.search(tail)):
        return note[1]  # an archive takes thousands of these, and pyelftools 2 ms for each
    try:
        notes = (note for note in _notes(parsed(file)) if note["n_type"] == "NT_GNU_BUILD_ID")
        return next((bytes.fromhex(note["n_desc"])[:LONGEST_BUILD_ID] for note in notes), b"")
    except Exception as error:  # pyelftools answers a malformed file with errors of any type
        if isinstance(error, OSError) and error.errno in EXHAUSTED:
            raise
        raise Unavailable("it is a damaged ELF file") from None


def _notes(elf: Any) -> Iterator[Any]:
    from elftools.elf.notes import iter_notes

    for segment in program_headers(elf):
        if segment.p_type == "PT_NOTE" and segment.p_filesz <= LARGEST_NOTES:
            yield from iter_notes(elf, segment.p_offset, segment.p_filesz)
    for section in elf.iter_sections("SHT_NOTE"):
        if section["sh_size"] <= LARGEST_NOTES:
            yield from section.iter_notes()


def same_build_id(recorded: bytes, actual: bytes) -> bool:
    """Old versions of perf pad a short id with zeroes."""
    return recorded.ljust(LONGEST_BUILD_ID, b"\0") == actual.ljust(LONGEST_BUILD_ID, b"\0")


def kernel_build_id() -> bytes:
    with suppress(OSError, struct.error):
        notes = Path("/sys/kernel/notes").read_bytes()
        at = 0
        while at < len(notes):
            name_size, size, kind = struct.unpack_from("III", notes, at)
            name = notes[at + 12 : at + 12 + name_size]
            at = at + 12 + (name_size + 3 & ~3)
            if name == b"GNU\0" and kind == NT_GNU_BUILD_ID:
                return notes[at : at + size][:LONGEST_BUILD_ID]
            at += size + 3 & ~3
    return b""


def own_vdso() -> bytes:
    """The kernel's library as this process has it; empty if that cannot be read."""
    with suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            if line.endswith(b"[vdso]"):
                start, end = (int(bound, 16) for bound in line.split()[0].split(b"-"))
                return os.pread(memory.fileno(), end - start, start)
    return b""
