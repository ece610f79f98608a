"""Reads the call frame information that a JIT wrote, and writes it anew for its place in a file.

The rules for unwinding are kept byte for byte. Their pointers are not: they only held where the
JIT had put the tables. Personality routines are dropped; a profiler throws no exceptions.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from elfgen.layouts import TEXT_OFFSET, Layouts
from elfgen.model import Function

UDATA4 = 0x03
SDATA4 = 0x0B
PCREL = 0x10
DATAREL = 0x30
POINTER_FORMATS = {0x02: "H", 0x03: "I", 0x04: "Q", 0x0A: "h", 0x0B: "i", 0x0C: "q"}
HEADER_ENCODINGS = bytes([1, PCREL | SDATA4, UDATA4, DATAREL | SDATA4])
_NONSENSE = (IndexError, KeyError, ValueError, struct.error)


class UnwindEntry(NamedTuple):
    """How to unwind through `size` bytes from `start` on."""

    start: int
    size: int
    common: bytes
    """The body of the common information entry, with pointers in our encoding."""
    rules: bytes


class _Common(NamedTuple):
    body: bytes
    encoding: int
    augmented: bool


def frames_of(function: Function, elf: Layouts) -> list[UnwindEntry]:
    """The function's frames at their addresses in the file; none if its tables make no sense."""
    try:
        frames = list(_parse(function.eh_frame, (function.size + 7) & ~7, elf))
    except _NONSENSE:
        return []
    base = TEXT_OFFSET + function.offset
    return [
        UnwindEntry(base + start, min(size, function.size - start), common, rules)
        for start, size, common, rules in _onto_code(frames, function.size)
    ]


def tables_by_start(table: bytes, address: int, elf: Layouts) -> dict[int, bytes]:
    """Splits a table that lay at `address` into a `Function.eh_frame` for each piece of code."""
    tables = {}
    with suppress(*_NONSENSE):
        for frame in _parse(table, address, elf):
            header_at = ((frame.size + 7) & ~7) - _header_size(1)
            tables[frame.start] = write_tables([frame._replace(start=0)], header_at, elf)[1]
    return tables


def _onto_code(frames: list[UnwindEntry], size: int) -> list[UnwindEntry]:
    """Corrects for a JIT whose pointers assume another place, as LLVM's do."""
    if all(0 <= frame.start < size for frame in frames):
        return frames
    if inside := [frame for frame in frames if 0 <= frame.start <= size - frame.size < size]:
        return inside
    fitting = frames if len(frames) == 1 else [frame for frame in frames if frame.size == size]
    return [fitting[0]._replace(start=0)] if len(fitting) == 1 else []


def _parse(table: bytes, address: int, elf: Layouts) -> Iterator[UnwindEntry]:
    commons: dict[int, _Common] = {}
    at = 0
    while at + 8 <= len(table):
        length, back = struct.unpack_from(elf.order + "II", table, at)
        if length == 0:
            return
        if not 4 <= length <= len(table) - at - 4:
            raise ValueError("an entry runs past the table")
        body = table[at + 8 : at + 4 + length]
        if back == 0:
            commons[at] = _parse_common(body, elf)
        else:
            common = commons[at + 4 - back]
            pointer = _pointer_format(common.encoding, elf)
            start, size = struct.unpack_from(elf.order + 2 * pointer, body)
            rules = 2 * struct.calcsize(elf.order + pointer)
            if common.augmented:
                rules += 1 + body[rules]
            if common.encoding & 0x70 == PCREL:
                start += address + at + 8
            if size > 0:
                yield UnwindEntry(start, size, common.body, body[rules:])
        at += 4 + length


@lru_cache(maxsize=64)
def _parse_common(body: bytes, elf: Layouts) -> _Common:
    factors = body.index(0, 1) + 1
    letters = body[1 : factors - 1]
    at = _after_leb128(body, _after_leb128(body, factors))
    factors_end = rules = at = at + 1 if body[0] == 1 else _after_leb128(body, at)
    encoding = 0
    if letters:
        if not letters.startswith(b"z"):
            raise ValueError("an augmentation of unknown length")
        rules = at + 1 + body[at]
        at += 1
    for letter in letters[1:].decode():
        if letter == "R":
            encoding = body[at]
        elif letter == "P":
            at += struct.calcsize(elf.order + _pointer_format(body[at], elf))
        at += letter in "LPR"
    flags = bytes(letter for letter in letters if letter in b"SBG")
    ours = [body[:1], b"zR", flags, b"\0", body[factors:factors_end], bytes([1, PCREL | SDATA4])]
    return _Common(b"".join([*ours, body[rules:]]), encoding, bool(letters))


def _after_leb128(data: bytes, at: int) -> int:
    while data[at] & 0x80:
        at += 1
    return at + 1


def _pointer_format(encoding: int, elf: Layouts) -> str:
    return POINTER_FORMATS[encoding & 0x0F] if encoding & 0x0F else elf.word.lower()


def write_tables(frames: Sequence[UnwindEntry], address: int, elf: Layouts) -> tuple[bytes, bytes]:
    """`.eh_frame_hdr` as it reads at `address`, and the `.eh_frame` that follows it directly."""
    header_size = _header_size(len(frames))
    header = bytearray(HEADER_ENCODINGS)
    header += struct.pack(elf.order + "iI", header_size - 4, len(frames))
    table = bytearray()
    commons: dict[bytes, int] = {}
    for frame in sorted(frames):
        if frame.common not in commons:
            commons[frame.common] = len(table)
            table += _entry(0, frame.common, elf)
        at = header_size + len(table)
        header += struct.pack(elf.order + "ii", frame.start - address, at)
        extent = struct.pack(elf.order + "iiB", frame.start - (address + at + 8), frame.size, 0)
        table += _entry(len(table) + 4 - commons[frame.common], extent + frame.rules, elf)
    return bytes(header), bytes(table + bytes(4))


def _header_size(frames: int) -> int:
    return 12 + 8 * frames


def _entry(back: int, body: bytes, elf: Layouts) -> bytes:
    padded = body + bytes(-len(body) % 4)
    return struct.pack(elf.order + "II", 4 + len(padded), back) + padded
