"""Reads the methods of a JVM's classes, which our agent lists for the interpreter's frames."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.index import LARGEST_TABLES
from jitinject.formats.jitdump.layouts import PREFIX_SIZE, fixed_part
from jitinject.support.arrays import ADDRESS_LIMIT, Array, Ints, groups

COUNTS_SIZE = 8
LONGEST_NAME = 1 << 17
"""A class file cannot hold a string half as long."""


class _Class(NamedTuple):
    methods: Array
    lines: Array
    text: bytes


class JvmMethods:
    """The address, the bytecode and the time of each method. Names and lines stay on disk."""

    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        records = dump.index.jvm_methods
        tables = [self._class(number).methods.tobytes() for number in range(len(records))]
        shape = fixed_part(dump.layouts.jvm_method)
        counts = np.array([len(table) for table in tables], np.int64) // shape.itemsize
        methods = np.frombuffer(b"".join(tables), shape)
        self.addresses: Ints = np.minimum(methods["address"], ADDRESS_LIMIT).astype(np.int64)
        self.bytecodes: Ints = np.minimum(methods["bytecode"], ADDRESS_LIMIT).astype(np.int64)
        self.sizes: Ints = methods["size"].astype(np.int64)
        self.times: Ints = np.repeat(records.time, counts)
        self._classes = np.repeat(np.arange(len(counts)), counts)
        self._firsts = np.cumsum(counts) - counts

    def source_lines(self, methods: Ints, offsets: Ints) -> Iterator[tuple[int, SourceLine]]:
        """Yields each `i` with the line of `offsets[i]` in `methods[i]`. -1 asks for no line."""
        for number, questions in groups(self._classes[methods]):
            owner = self._class(number)
            rows = owner.methods[methods[questions] - self._firsts[number]].tolist()
            for question, (*_, name_at, first, count) in zip(questions.tolist(), rows, strict=True):
                lines = owner.lines[first : first + count]
                offset = int(offsets[question])
                _ = 0
                line = 0
                file_at = -1
                if len(lines):
                    _, line, file_at = lines[
                        max(bisect_right(lines["start"], offset) - 1, 0)
                    ].item()
                file = _string(owner.text, file_at) if file_at >= 0 else None
                yield question, SourceLine(_name(owner.text, name_at), file, line * (offset >= 0))

    def _class(self, number: int) -> _Class:
        """A record that does not hold as much as it says has no methods."""
        records = self._dump.index.jvm_methods
        layouts = self._dump.layouts
        size = min(int(records.size[number]), LARGEST_TABLES)
        record = self._dump.file.read(int(records.offset[number]), size)
        method = fixed_part(layouts.jvm_method)
        line = fixed_part(layouts.jvm_line)
        methods, lines = struct.unpack_from(layouts.order + "II", record, PREFIX_SIZE)
        methods_at = PREFIX_SIZE + COUNTS_SIZE
        lines_at = methods_at + methods * method.itemsize
        text_at = lines_at + lines * line.itemsize
        if text_at >= len(record):
            return _Class(np.empty(0, method), np.empty(0, line), b"")
        return _Class(
            np.frombuffer(record, method, methods, methods_at),
            np.frombuffer(record, line, lines, lines_at),
            record[text_at:],
        )


def _string(text: bytes, start: int) -> bytes:
    return text[start : max(text.find(0, start, start + LONGEST_NAME), 0)]


def _name(text: bytes, start: int) -> bytes:
    owner = _string(text, 0)
    name = _string(text, start)
    if descriptor := _string(text, start + len(name) + 1):
        return b"L%s;%s%s" % (owner, name, descriptor)
    return owner.replace(b"/", b".") + b"." + name
