"""DWARF 4 sections: one compile unit per function, with its subprogram and its line table.

A function without lines gets them too. hotspot knows a location by address, file, line and
column, so without a row of its own new code would keep the name that its address had before.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from struct import Struct

from elfgen.layouts import TEXT_OFFSET, Layouts
from elfgen.lines import UNKNOWN_FILE, Opcode, Rows
from elfgen.model import Function

VERSION = 4
UNKNOWN_PATH = b"??"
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


UNIT, SUBPROGRAM = 1, 2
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
END_SEQUENCE = b"\0\1\1"


class _Formats:
    def __init__(self, elf: Layouts) -> None:
        order, word = elf.order, elf.word
        # length, version, abbreviations, address size; then the unit's fixed attributes
        self.unit = Struct(f"{order}IHIB B2{word}I")
        self.subprogram = Struct(f"{order}B2{word}III")
        # length, version, header length
        self.line_header = Struct(f"{order}IHI")
        self.set_address = Struct(f"{order}3s{word}")
        self.set_address_opcode = bytes([0, 1 + elf.word_size, 2])
        # length, version, unit, address size, segment size; one range and the terminator
        self.ranges = Struct(f"{order}IHIBB4x4{word}")


_formats = cache(_Formats)


def debug_sections(
    functions: Sequence[Function], rows: Sequence[Rows], elf: Layouts
) -> tuple[bytearray, bytearray, bytearray]:
    """The contents of `.debug_info`, `.debug_line` and `.debug_aranges`."""
    formats = _formats(elf)
    info, line, ranges = bytearray(), bytearray(), bytearray()
    for function, own in zip(functions, rows, strict=True):
        start = TEXT_OFFSET + function.offset
        end = start + function.size
        paths = [UNKNOWN_PATH]
        if function.lines:
            paths += [c_string(path) or UNKNOWN_PATH for path in function.lines.paths]
        ranges += formats.ranges.pack(
            formats.ranges.size - 4, 2, len(info), elf.word_size, 0, start, function.size, 0, 0
        )
        rest = b"%s\0%s\0%s%s\0\0" % (
            FOLDER,
            paths[own.file - UNKNOWN_FILE],
            formats.subprogram.pack(SUBPROGRAM, start, end, own.file, own.line, function.column),
            c_string(function.name),
        )
        length = formats.unit.size - 4 + len(rest)
        info += formats.unit.pack(length, VERSION, 0, elf.word_size, UNIT, start, end, len(line))
        info += rest
        line += _line_table(formats, paths, start, end, function.column, own.program)
    return info, line, ranges


def _line_table(
    formats: _Formats, paths: list[bytes], start: int, end: int, column: int, rows: bytes
) -> bytes:
    header = b"%s%s%s\0" % (LINE_PARAMETERS, AFTER_PATH.join(paths), AFTER_PATH)
    program = (
        formats.set_address.pack(formats.set_address_opcode, start),
        _set_column(column),
        rows,
        formats.set_address.pack(formats.set_address_opcode, end),
        END_SEQUENCE,
    )
    body = b"".join((header, *program))
    length = formats.line_header.size - 4 + len(body)
    return formats.line_header.pack(length, VERSION, len(header)) + body


def _set_column(column: int) -> bytearray:
    encoded = bytearray((Opcode.SET_COLUMN,))
    while column > 0x7F:
        encoded.append(column & 0x7F | 0x80)
        column >>= 7
    encoded.append(column)
    return encoded


def c_string(text: bytes) -> bytes:
    """`text` without the one byte that an ELF string cannot hold."""
    return text.replace(b"\0", b"?")
