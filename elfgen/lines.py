"""Encodes the rows of DWARF line programs, for many functions in one go.

Invariant: a function's rows ascend and the first lies at offset 0, so every instruction has a
row. Where the source is unknown the row says line 0, which DWARF reserves for just that.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elfgen.model import Column, Function

Ints = NDArray[np.int64]
Encoded = list[tuple[NDArray[np.integer] | int, NDArray[np.bool_] | bool]]
"""Byte columns, each with the rows that have that byte."""

UNKNOWN_FILE = 1
"""The file table begins with a placeholder; a function's paths follow."""

LAST_LINE = 2**31 - 1


class Opcode(IntEnum):
    COPY = 1
    ADVANCE_PC = 2
    ADVANCE_LINE = 3
    SET_FILE = 4
    SET_COLUMN = 5


class Rows(NamedTuple):
    """For each function its encoded rows, and the source of its first instruction."""

    programs: list[bytes]
    files: Ints
    lines: Ints


def encode_rows(functions: Sequence[Function]) -> Rows:
    owner, offset, line, file = _sorted_rows(functions)
    first = np.flatnonzero(np.diff(owner, prepend=-1))

    def steps(values: Ints, initial: int) -> Ints:
        step = np.diff(values, prepend=0)
        step[first] = values[first] - initial
        return step

    line_steps = steps(line, 1)
    columns: Encoded = [
        *_operation(Opcode.SET_FILE, file, steps(file, UNKNOWN_FILE) != 0, signed=False),
        *_operation(Opcode.ADVANCE_LINE, line_steps, line_steps != 0, signed=True),
        *_operation(Opcode.ADVANCE_PC, steps(offset, 0), offset != 0, signed=False),
        (Opcode.COPY, True),
    ]
    values = np.empty((len(owner), len(columns)), np.uint8)
    present = np.empty(values.shape, np.bool_)
    lengths = np.zeros(len(owner), np.uint8)
    for at, (value, mask) in enumerate(columns):
        values[:, at], present[:, at] = value, mask
        lengths += mask
    program = values[present].tobytes()
    sizes = np.add.reduceat(lengths, first, dtype=np.int64)
    extents = pairwise([0, *np.cumsum(sizes).tolist()])
    return Rows([program[start:end] for start, end in extents], file[first], line[first])


def _sorted_rows(functions: Sequence[Function]) -> tuple[Ints, Ints, Ints, Ints]:
    """Function, offset, line and file number of the rows that count."""
    tables = [function.lines for function in functions if function.lines]
    counts = [len(function.lines.offsets) if function.lines else 0 for function in functions]
    path_counts = [len(function.lines.paths) if function.lines else 0 for function in functions]
    sizes = np.array([function.size for function in functions])

    def column(unknown: int, given: list[Column]) -> Ints:
        defaults = np.full(len(functions), unknown)
        return np.concatenate([defaults, *given], dtype=np.int64, casting="unsafe")

    everyone = np.arange(len(functions))
    owner = np.concatenate([everyone, np.repeat(everyone, counts)])
    offset = column(0, [table.offsets for table in tables])
    line = column(0, [table.numbers for table in tables])
    path = column(-1, [table.files for table in tables])

    inside = np.flatnonzero((offset >= 0) & (offset < sizes[owner]))
    position = (np.cumsum(sizes) - sizes)[owner[inside]] + offset[inside]
    order = np.argsort(position, kind="stable")
    kept = inside[order[np.diff(position[order], append=-1) != 0]]
    owner = owner[kept]
    offset = offset[kept]
    line = line[kept]
    path = path[kept]

    known = (path >= 0) & (path < np.array(path_counts)[owner]) & (line > 0) & (line <= LAST_LINE)
    return owner, offset, line * known, UNKNOWN_FILE + (path + 1) * known


def _operation(opcode: Opcode, operand: Ints, needed: NDArray[np.bool_], signed: bool) -> Encoded:
    """An opcode with its LEB128 operand."""
    columns: Encoded = [(opcode, needed)]
    while needed.any():
        more = needed & (((operand + 64 if signed else operand) >> 7) != 0)
        columns.append((operand.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7, needed))
        operand = operand >> 7
        needed = more
    return columns
