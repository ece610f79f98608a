"""Decodes `co_linetable` into the offsets at which lines end, and those lines; 0 for none."""

from collections.abc import Iterator
from contextlib import suppress

UNIT = 2
"""Bytes of an instruction."""
NO_LINE_310 = -128
ONE_LINE, NO_COLUMNS, LONG_FORM, NO_LINE = 10, 13, 14, 15
"""The forms of an entry. The three from `ONE_LINE` on add 0, 1 and 2 to the line."""


def decoded(table: bytes, first_line: int, minor: int) -> tuple[list[int], list[int]]:
    ends, lines = [0], [first_line]
    for size, line in (_pairs if minor == 10 else _entries)(table, first_line):
        if line == lines[-1]:
            ends[-1] += size
        elif size:
            ends.append(ends[-1] + size)
            lines.append(line)
    return ends, lines


def _pairs(table: bytes, line: int) -> Iterator[tuple[int, int]]:
    for size, change in zip(table[::2], memoryview(table).cast("b")[1::2], strict=False):
        line += 0 if change == NO_LINE_310 else change
        yield size, 0 if change == NO_LINE_310 else line


def _entries(table: bytes, line: int) -> Iterator[tuple[int, int]]:
    """Only the first byte of an entry has its top bit set."""
    with suppress(IndexError):
        for at, head in enumerate(table):
            if head & 0x80:
                form = head >> 3 & 15
                if form in (NO_COLUMNS, LONG_FORM):
                    line += _signed_number(table, at + 1)
                elif ONE_LINE < form < NO_COLUMNS:
                    line += form - ONE_LINE
                yield UNIT * ((head & 7) + 1), 0 if form == NO_LINE else line


def _signed_number(table: bytes, at: int) -> int:
    number = 0
    for shift in range(0, 36, 6):
        number |= (table[at] & 63) << shift
        if not table[at] & 64:
            break
        at += 1
    return -(number >> 1) if number & 1 else number >> 1
