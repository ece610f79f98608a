"""Decodes V8's tables of positions. Any bytes are a table."""

from collections.abc import Iterator
from itertools import accumulate

NO_INLINING = -1
SCALES = {0: 1, 1: 2, 2: 1, 3: 2}
"""The prefixes that widen the next instruction."""


def positions(table: bytes, flag_bits: int) -> Iterator[tuple[int, int]]:
    """Yields offsets in the code, ascending, each with its packed position.

    Both are stored as differences: the first above some flags, the second with its sign last.
    """
    numbers = _numbers(table)
    offset, position = -1, 0
    for step, move in zip(numbers, numbers, strict=False):
        offset += step >> flag_bits
        position += move >> 1 ^ -(move & 1)
        yield max(offset, 0), position


def unpacked(position: int) -> tuple[int, int]:
    """Returns the offset in a script and the number of the inlining; -1 for none."""
    return -1 if position & 1 else (position >> 1 & 0x3FFF_FFFF) - 1, (position >> 31 & 0xFFFF) - 1


def baseline_starts(table: bytes, bytecode: bytes, sizes: bytes) -> dict[int, int]:
    """Returns where the machine code of each instruction begins, by its place in the bytecode.

    The table has the length of the prologue, and then that of the code for each instruction.
    """
    starts = {}
    place, count = 0, len(sizes) // 3
    for start in accumulate(_numbers(table)):
        if place + 1 >= len(bytecode) and (place >= len(bytecode) or bytecode[place] in SCALES):
            break
        starts[place] = start
        scale = SCALES.get(bytecode[place], 0)
        place += bool(scale)
        if bytecode[place] >= count:
            break
        place += sizes[scale * count + bytecode[place]]
    return starts


def _numbers(table: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in table:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80 or shift > 63:
            yield number
            number = shift = 0
