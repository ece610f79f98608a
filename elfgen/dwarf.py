"""DWARF 4 sections: one compile unit per function, with its subprogram and its line table.

A function without lines gets them too. hotspot knows a location by address, file, line and
column, so without a row of its own new code would keep the name that its address had before.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache, lru_cache

from elfgen.columns import ByFile, Ints, Pieces, joined, lengths, packed
from elfgen.layouts import Layouts
from elfgen.lines import UNKNOWN_FILE, Opcode, encode_rows
from elfgen.model import Function

VERSION = 4
RANGES_VERSION = 2
LENGTH_SIZE = 4
"""A length leaves itself out."""
UNKNOWN_PATH = b"??"
LONGEST_PATH = 4096
FOLDER = b"."
"""Without a compilation directory, eu-addr2line puts "(null)" before relative paths."""


class Tag(IntEnum):
    COMPILE_UNIT = 0x11
    SUBPROGRAM = 0x2E


class Attribute(IntEnum):
    NAME = 0x03
    STMT_LIST = 0x10
    LOW_PC = 0x11
    HIGH_PC = 0x12
    COMP_DIR = 0x1B
    DECL_COLUMN = 0x39
    DECL_FILE = 0x3A
    DECL_LINE = 0x3B


class Form(IntEnum):
    ADDR = 0x01
    DATA4 = 0x06
    STRING = 0x08
    SEC_OFFSET = 0x17


UNIT = 1
SUBPROGRAM = 2
# fmt: off
ABBREVIATIONS = bytes([
    UNIT, Tag.COMPILE_UNIT, True,
    Attribute.LOW_PC, Form.ADDR,
    Attribute.HIGH_PC, Form.ADDR,
    Attribute.STMT_LIST, Form.SEC_OFFSET,
    Attribute.COMP_DIR, Form.STRING,
    Attribute.NAME, Form.STRING,
    0, 0,
    SUBPROGRAM, Tag.SUBPROGRAM, False,
    Attribute.LOW_PC, Form.ADDR,
    Attribute.HIGH_PC, Form.ADDR,
    Attribute.DECL_FILE, Form.DATA4,
    Attribute.DECL_LINE, Form.DATA4,
    Attribute.DECL_COLUMN, Form.DATA4,
    Attribute.NAME, Form.STRING,
    0, 0,
    0,
])
LINE_PARAMETERS = bytes([
    1, 1, True,  # instruction length, operations per instruction, default_is_stmt
    0, 1, 13,  # line base and range (no special opcode is used), opcode base
    0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1,  # operands of the standard opcodes
    0,  # no include directories
])
# fmt: on
AFTER_PATH = bytes(4)  # its terminator; no directory, time or size
SET_ADDRESS = 2
END_SEQUENCE = b"\0\1\1"


class _Shapes:
    def __init__(self, elf: Layouts) -> None:
        self.unit = elf.shape(
            "length:I version:H abbreviations:I address_size:B "
            "abbreviation:B low_pc:word high_pc:word stmt_list:I"
        )
        self.subprogram = elf.shape(
            "abbreviation:B low_pc:word high_pc:word file:I line:I column:I"
        )
        self.line_header = elf.shape("length:I version:H header_length:I")
        self.set_address = elf.shape("extended:B length:B opcode:B address:word")
        self.ranges = elf.shape(
            "length:I version:H unit:I address_size:B segment_size:B padding:I "
            "start:word size:word no_start:word no_size:word"
        )


_shapes = cache(_Shapes)


def debug_sections(
    functions: Sequence[Function], starts: Ints, ends: Ints, by_file: ByFile, elf: Layouts
) -> list[Pieces]:
    """`.debug_info`, `.debug_line` and `.debug_aranges`, each for every file."""
    shapes = _shapes(elf)
    count = len(functions)
    rows = encode_rows(functions)
    tables = _line_tables(functions, starts, ends, rows.programs, elf)

    first_paths = [
        _path(function.lines.paths[number]) if function.lines and number >= 0 else UNKNOWN_PATH
        for function, number in zip(
            functions, (rows.files - UNKNOWN_FILE - 1).tolist(), strict=True
        )
    ]
    subprograms = packed(
        shapes.subprogram, count, abbreviation=SUBPROGRAM, low_pc=starts, high_pc=ends,
        file=rows.files, line=rows.lines, column=[function.column for function in functions],
    )  # fmt: skip
    names = [c_string(function.name) for function in functions]
    rests = joined(FOLDER + b"\0", first_paths, b"\0", subprograms, names, b"\0\0")
    heads = packed(
        shapes.unit, count, length=shapes.unit.itemsize - LENGTH_SIZE + lengths(rests),
        version=VERSION, address_size=elf.word_size,
        abbreviation=UNIT, low_pc=starts, high_pc=ends, stmt_list=by_file.offsets(tables),
    )  # fmt: skip
    units = joined(heads, rests)
    ranges = packed(
        shapes.ranges, count, length=shapes.ranges.itemsize - LENGTH_SIZE, version=RANGES_VERSION,
        unit=by_file.offsets(units), address_size=elf.word_size, start=starts, size=ends - starts,
    )  # fmt: skip
    return [by_file.sections(pieces) for pieces in (units, tables, ranges)]


def _line_tables(
    functions: Sequence[Function], starts: Ints, ends: Ints, programs: Pieces, elf: Layouts
) -> Pieces:
    shapes = _shapes(elf)
    count = len(functions)

    def set_address(addresses: Ints) -> Pieces:
        fields = {"length": 1 + elf.word_size, "opcode": SET_ADDRESS}
        return packed(shapes.set_address, count, **fields, address=addresses)

    file_tables = [
        AFTER_PATH.join([UNKNOWN_PATH, *map(_path, function.lines.paths if function.lines else ())])
        for function in functions
    ]
    headers = joined(LINE_PARAMETERS, file_tables, AFTER_PATH + b"\0")
    columns = [_set_column(function.column) for function in functions]
    bodies = joined(
        headers, set_address(starts), columns, programs, set_address(ends), END_SEQUENCE
    )
    length = shapes.line_header.itemsize - LENGTH_SIZE + lengths(bodies)
    heads = packed(
        shapes.line_header, count, length=length, version=VERSION, header_length=lengths(headers)
    )
    return joined(heads, bodies)


@lru_cache(maxsize=4096)
def _path(path: bytes) -> bytes:
    """Each function repeats its paths, so one that no file can have keeps only its end."""
    return c_string(path[-LONGEST_PATH:]) or UNKNOWN_PATH


@lru_cache(maxsize=4096)
def _set_column(column: int) -> bytes:
    encoded = bytearray((Opcode.SET_COLUMN,))
    while column > 0x7F:
        encoded.append(column & 0x7F | 0x80)
        column >>= 7
    encoded.append(column)
    return bytes(encoded)


def c_string(text: bytes) -> bytes:
    """`text` without the one byte that an ELF string cannot hold."""
    return text.replace(b"\0", b"?")
