"""Writes a dump for a process that writes none, with the code that `record` has read from it."""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from jitinject.formats.jitdump import layouts
from jitinject.formats.jitdump.inlined import NONE
from jitinject.formats.jitdump.layouts import PREFIX_SIZE, RecordId


class Position(NamedTuple):
    caller: int
    """The position at which it was inlined, or `NONE`."""
    method: bytes
    file: bytes
    line: int


class Load(NamedTuple):
    place: range
    name: bytes
    code: bytes = b""
    offsets: Sequence[tuple[int, int]] = ()
    """From 0 on, each with the number of its position."""
    positions: Sequence[Position] = ()


class GrowingDump:
    def __init__(self, pid: int, machine: int, time: int) -> None:
        self._pid = pid
        self._loads = 0
        header = layouts.MAGIC, 1, layouts.HEADER_SIZE, machine, layouts.READ_BY_US, pid, time, 0
        self.unsaved = bytearray(struct.pack("=6I2Q", *header))

    def add(self, load: Load, time: int) -> None:
        start, size = load.place.start, len(load.place)
        if load.offsets:
            self._record(RecordId.DEBUG_INFO, time, _lines(load))
        if any(one.caller != NONE for one in load.positions):
            self._record(RecordId.INLINED_FRAMES, time, _inlined_frames(load))
        self._loads += 1
        fixed = struct.pack("=2I4Q", self._pid, self._pid, start, start, size, self._loads)
        self._record(RecordId.CODE_LOAD, time, fixed + load.name + b"\0" + load.code)

    def _record(self, kind: RecordId, time: int, body: bytes) -> None:
        self.unsaved += struct.pack("=2IQ", kind, PREFIX_SIZE + len(body), time) + body


def _lines(load: Load) -> bytes:
    parts = [struct.pack("=2Q", load.place.start, len(load.offsets))]
    before = None
    for offset, number in load.offsets:
        *_, file, line = load.positions[number]
        name = layouts.SAME_FILE if file == before else file
        parts.append(struct.pack("=Q2i", load.place.start + offset, line, 0) + name + b"\0")
        before = file
    return b"".join(parts)


def _inlined_frames(load: Load) -> bytes:
    texts = dict.fromkeys(text for one in load.positions for text in (one.method, one.file))
    strings = {text: number for number, text in enumerate(texts)}
    numbers = list(chain.from_iterable(load.offsets))
    for caller, method, file, line in load.positions:
        numbers += caller, strings[method], strings[file] if file else NONE, 0, 0, line, 0
    counts = len(load.offsets), len(load.positions), len(strings)
    tables = struct.pack(f"=4Q{len(numbers)}i", load.place.start, *counts, *numbers)
    return tables + b"\0".join(strings) + b"\0"
