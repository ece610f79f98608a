"""Gives addresses to frames that have no code of their own, and describes them in a jitdump.

A call chain can hold only addresses. With a dump for these, all later stages treat an interpreted
frame, or the frame that ends an unfinished stack, as they treat compiled code.
"""

import struct

from elfgen import Machine
from jitinject.formats.jitdump import layouts
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.jvm_methods import SourceLine
from jitinject.formats.jitdump.layouts import RecordId
from jitinject.support.source import Source, write_all

LOAD_SIZE = 16
UNKNOWN_LEVEL = -1
INTERPRETER_LEVEL = 0


class MadeUpCode:
    """A load for each different line of a method, one after the other from `base` on."""

    def __init__(self, name: str, base: int, level: int) -> None:
        """`level` is the compilation level that the dump will state."""
        self._name = name
        self._base = base
        self._level = level
        self._numbers: dict[SourceLine, int] = {}

    def address_of(self, line: SourceLine) -> int:
        """The middle of the line's load, since a return address is looked up a byte early."""
        number = self._numbers.setdefault(line, len(self._numbers))
        return self._base + LOAD_SIZE * number + LOAD_SIZE // 2

    def write(self, fd: int) -> Dump:
        """Writes the dump into an empty file."""
        header = struct.pack(
            "<6I2Q", layouts.MAGIC, 1, layouts.HEADER_SIZE, Machine.X86_64, *[0] * 4
        )
        data = b"".join([header, *(self._records(*item) for item in self._numbers.items())])
        write_all(fd, data)
        return Dump(Source(self._name, fd, len(data)), is_made_up=True)

    def _records(self, line: SourceLine, number: int) -> bytes:
        address = self._base + LOAD_SIZE * number
        strings = [line.method, line.file] if line.file else [line.method]
        frame = struct.pack("<Q8i", address, 0, self._level, *[0] * 6)
        frames = struct.pack("<4Q2I", address, 1, 1, len(strings), 0, 0)
        frames += struct.pack("<iIi4I", -1, 0, 1 if line.file else -1, 0, 0, line.line, 0)
        frames += b"".join(string + b"\0" for string in strings)
        lines = struct.pack("<3Q2i", address, 1, address, line.line % 2**31, 0)
        load = struct.pack("<2I4Q", 0, 0, address, address, LOAD_SIZE, number) + line.method + b"\0"
        return (
            _record(RecordId.JVM_FRAME, frame)
            + _record(RecordId.INLINED_FRAMES, frames)
            + (_record(RecordId.DEBUG_INFO, lines + line.file + b"\0") if line.file else b"")
            + _record(RecordId.CODE_LOAD, load + bytes(LOAD_SIZE))
        )


def _record(kind: RecordId, body: bytes) -> bytes:
    return struct.pack("<IIQ", kind, layouts.PREFIX_SIZE + len(body), 0) + body
