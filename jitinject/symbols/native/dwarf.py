"""The lines and the inlined functions of native code, as the library `symbolic` reads them."""

import os
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from typing import NamedTuple

from elfgen.layouts import SegmentType
from jitinject.formats.elf import ElfFile

NAMELESS = ("", "?", "<unnamed>", "<name omitted>")
"""Its words for a name that is missing, or that `dwz` has moved to a file of its own."""
LAST_LINE = 2**31 - 1


class Position(NamedTuple):
    function: str
    """Mangled, and empty if it is not known."""
    file: str
    line: int


def size_of_dwarf(elf: ElfFile) -> int:
    section = elf.section(b".debug_info")
    return 0 if section is None else int(section["size"])


def positions_at(elf: ElfFile, addresses: Iterable[int]) -> list[list[Position]] | None:
    """Returns for each address its function, and then those that were inlined there.

    All of the file is read at once, whatever is asked. Returns None if that fails.
    """
    if not find_spec("symbolic"):  # It is only built for x86-64 and Arm.
        return None
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    file = elf.file
    first = int(elf.segments_of(SegmentType.LOAD)["vaddr"][:1].sum())
    image = file.read(0, file.size)
    try:
        table = next(Archive.from_bytes(image).iter_objects()).make_symcache()
        found = (table.lookup(max(address - first, 0))[::-1] for address in addresses)
        return [[_position(one.symbol, one.full_path, one.line) for one in own] for own in found]
    except (SymbolicError, StopIteration):
        return None


def _position(function: str, file: str | None, line: int) -> Position:
    function = "" if function in NAMELESS else sys.intern(function)  # Each look-up has a copy.
    if file and 0 < line <= LAST_LINE:
        return Position(function, sys.intern(os.path.normpath(file)), line)
    return Position(function, "", 0)
