"""Reads symbols and source lines back from an ELF file that elfgen wrote, and from no other.

It knows only the few opcodes that elfgen uses, and decodes a function's rows when they are first
asked for. pyelftools would take a minute for the files of a large profile.
"""

import struct
from bisect import bisect_right
from functools import cache
from typing import NamedTuple

import numpy as np

from elfgen.dwarf import AFTER_PATH, END_SEQUENCE, LINE_PARAMETERS, UNKNOWN_PATH
from elfgen.layouts import GLOBAL_FUNCTION, layouts_for
from elfgen.lines import UNKNOWN_FILE, Opcode

SET_ADDRESS_SIZE = 3
"""Without the address."""


class Line(NamedTuple):
    file: str = ""
    number: int = 0


class _Table(NamedTuple):
    """The line table of one function, undecoded."""

    paths: bytes
    program: bytes


class ElfReader:
    """Raises `ValueError` or `struct.error` where the file is damaged."""

    def __init__(self, image: bytes) -> None:
        order = ">" if image[5] == 2 else "<"
        word = "Q" if image[4] == 2 else "I"
        section = _section(image, order, word, b".debug_line")
        address = struct.Struct(order + word)
        head = struct.Struct(order + "IHI")
        at = 0
        self.functions: dict[int, _Table] = {}
        """By the offset in the file at which the function begins."""
        while at < len(section):
            length, _, header_length = head.unpack_from(section, at)
            program = at + head.size + header_length
            end = at + 4 + length
            paths = section[at + head.size + len(LINE_PARAMETERS) : program]
            start = address.unpack_from(section, program + SET_ADDRESS_SIZE)[0]
            set_address = SET_ADDRESS_SIZE + address.size
            rows = section[program + set_address : end - len(END_SEQUENCE) - set_address]
            self.functions[start], at = _Table(paths, rows), end
        self._decoded = cache(self._decode)
        self.image = image
        shape = layouts_for(8 * address.size, order == ">").symbol
        symbols = np.frombuffer(_section(image, order, word, b".symtab"), shape)
        symbols = symbols[symbols["info"] == GLOBAL_FUNCTION]
        self._starts = symbols["value"].tolist()
        self._sizes = symbols["size"].tolist()
        self._name_offsets = dict(zip(self._starts, symbols["name"].tolist(), strict=True))
        self._names = _section(image, order, word, b".strtab")

    def function_at(self, offset: int) -> int | None:
        """Returns the offset at which the function around `offset` begins."""
        row = bisect_right(self._starts, offset) - 1
        inside = row >= 0 and offset < self._starts[row] + self._sizes[row]
        return self._starts[row] if inside and self._starts[row] in self.functions else None

    def name(self, function: int) -> bytes:
        at = self._name_offsets[function]
        return self._names[at : self._names.find(0, at)]

    def line(self, function: int, distance: int) -> Line:
        """Returns the source of the byte at `distance` from the start of a function."""
        distances, rows, paths = self._decoded(function)
        file, number = rows[bisect_right(distances, distance) - 1]
        path = paths[file - UNKNOWN_FILE]
        return Line(path, number) if path else Line()

    def _decode(self, function: int) -> tuple[list[int], list[tuple[int, int]], list[str]]:
        paths, program = self.functions[function]
        distances = []
        rows = []
        distance = 0
        file = UNKNOWN_FILE
        line = 1
        stream = iter(program)
        for opcode in stream:
            if opcode == _COPY:
                distances.append(distance)
                rows.append((file, line))
                continue
            operand = shift = 0
            for byte in stream:
                operand = operand | (byte & 0x7F) << shift
                shift = shift + 7
                if byte < 0x80:
                    break
            if opcode == _ADVANCE_PC:
                distance += operand
            elif opcode == _ADVANCE_LINE:
                line += operand - (operand >> shift - 1 << shift)  # its top bit is the sign
            elif opcode == _SET_FILE:
                file = operand
        known = (b"" if one == UNKNOWN_PATH else one for one in paths.split(AFTER_PATH))
        return distances, rows, [path.decode(errors="replace") for path in known]


# As plain numbers, which compare three times as fast.
_COPY = Opcode.COPY.value
_ADVANCE_PC = Opcode.ADVANCE_PC.value
_ADVANCE_LINE = Opcode.ADVANCE_LINE.value
_SET_FILE = Opcode.SET_FILE.value


def _section(image: bytes, order: str, word: str, wanted: bytes) -> bytes:
    # After the identification, type, machine and version: entry, segments, sections, flags, ...
    table, *_, size, count, names = struct.unpack_from(f"{order}3{word}I6H", image, 24)[2:]
    shape = struct.Struct(f"{order}II4{word}")  # name, type, flags, address, offset, size
    headers = [shape.unpack_from(image, table + number * size) for number in range(count)]
    for name, *_, offset, length in headers:
        if image.startswith(wanted + b"\0", headers[names][-2] + name):
            return image[offset : offset + length]
    raise ValueError(f"no section {wanted!r}")
