"""Looks up the inlined frames at given offsets, in many records at once.

A record is a tree of positions, and says which of them each offset of the code has. The records'
tables are put end to end, so that one search finds every innermost position, and one step for each
level of inlining finds all their callers.

    offsets      0 -> position 1      24 -> position 2
    positions    0: lookup:87     1: lookup:88     2: get:556, inlined at position 1
    asked        30  5            gives   get:556, lookup:88  |  lookup:88
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.layouts import INLINED_FRAMES_SIZE, Layouts, fixed_part
from jitinject.support.arrays import Array, Ints, Mask, joined

NONE = -1
DEEPEST = 1024
"""A record that inlines more deeply is taken to go round in a circle."""
OFFSET_BITS = 32


class InlinedFrames(NamedTuple):
    """One row for each frame; those of one question come from the innermost outwards."""

    questions: Ints
    names: Ints
    files: Ints
    """Numbers in `strings`; a file can be `NONE`."""
    lines: Ints
    strings: list[bytes]
    sound: Mask
    """For each record. The questions about the others have no frames."""


def frames_at(
    records: Sequence[bytes], asked: Ints, offsets: Ints, formats: Layouts
) -> InlinedFrames:
    """Returns the frames at the byte `offsets[i]` of the code of `records[asked[i]]`."""
    tables = _Tables(records, formats)
    questions = np.flatnonzero(tables.sound[asked])
    positions, known = tables.innermost(asked[questions], offsets[questions])
    has_line = np.zeros(len(asked), np.bool_)
    has_line[questions] = known

    levels: list[tuple[Ints, Ints]] = []
    while len(questions) and len(levels) < DEEPEST:
        levels.append((questions, positions))
        callers = tables.callers[positions]
        questions = questions[callers != NONE]
        positions = callers[callers != NONE]
    tables.sound[asked[questions]] = False
    questions, positions = (joined([level[column] for level in levels]) for column in (0, 1))

    # Code before the first offset is the compiled function's own, without a line.
    wanted = tables.sound[asked[questions]]
    wanted &= has_line[questions] | (tables.callers[positions] == NONE)
    questions = questions[wanted]
    positions = positions[wanted]
    lines = tables.lines[positions] * has_line[questions]
    names = tables.names[positions]
    files = tables.files[positions]
    return InlinedFrames(questions, names, files, lines, tables.strings, tables.sound)


class _Tables:
    """The tables of all records end to end, with numbers that count from the very first row."""

    def __init__(self, records: Sequence[bytes], formats: Layouts) -> None:
        parts = [_split(record, formats) for record in records]
        offsets, offset_counts = _rows([part[0] for part in parts], fixed_part(formats.code_offset))
        positions, position_counts = _rows(
            [part[1] for part in parts], fixed_part(formats.position)
        )
        self.strings = [string for part in parts for string in part[2]]
        string_counts = np.array([len(part[2]) for part in parts], np.int64)

        self.sound = offset_counts > 0
        of_offset = np.repeat(np.arange(len(parts)), offset_counts)
        of_position = np.repeat(np.arange(len(parts)), position_counts)
        self._positions = self._linked(offsets["position"], of_offset, position_counts, lowest=0)
        self.callers = self._linked(positions["caller"], of_position, position_counts, lowest=NONE)
        self.names = self._linked(positions["name"], of_position, string_counts, lowest=0)
        self.files = self._linked(positions["file"], of_position, string_counts, lowest=NONE)
        self.lines = positions["line"]

        self._keys = of_offset << OFFSET_BITS | offsets["offset"]
        self._first_rows = np.cumsum(offset_counts) - offset_counts
        if np.any(self._keys[1:] < self._keys[:-1]):
            ascending = np.argsort(self._keys, kind="stable")
            self._keys = self._keys[ascending]
            self._positions = self._positions[ascending]

    def _linked(self, numbers: Array, record_of_row: Ints, counts: Ints, lowest: int) -> Ints:
        """From numbers within each record's own table. One outside it makes the record unsound."""
        numbers = numbers.astype(np.int64)
        self.sound[record_of_row[(numbers < lowest) | (numbers >= counts[record_of_row])]] = False
        firsts = np.cumsum(counts) - counts
        return np.where(numbers == NONE, NONE, numbers + firsts[record_of_row])

    def innermost(self, records: Ints, offsets: Ints) -> tuple[Ints, Mask]:
        """Each offset's position, and whether it has one; if not, it gets its record's first."""
        rows = self._keys.searchsorted(records << OFFSET_BITS | offsets, "right") - 1
        first_rows = self._first_rows[records]
        return self._positions[np.maximum(rows, first_rows)], rows >= first_rows


def _split(record: bytes, formats: Layouts) -> tuple[bytes, bytes, list[bytes]]:
    """Offsets, positions and strings; all empty if the record does not hold as many as it says."""
    if record:
        counts = struct.unpack_from(formats.order + "3Q", record, INLINED_FRAMES_SIZE - 24)
        positions_at = INLINED_FRAMES_SIZE + counts[0] * fixed_part(formats.code_offset).itemsize
        strings_at = positions_at + counts[1] * fixed_part(formats.position).itemsize
        strings = record[strings_at:].split(b"\0", min(counts[2], len(record)))
        if 0 < counts[2] < len(strings):
            offsets = record[INLINED_FRAMES_SIZE:positions_at]
            return offsets, record[positions_at:strings_at], strings[:-1]
    return b"", b"", []


def _rows(tables: list[bytes], shape: np.dtype[np.void]) -> tuple[Array, Ints]:
    sizes = np.array([len(table) for table in tables], np.int64)
    return np.frombuffer(b"".join(tables), shape), sizes // shape.itemsize
