"""Reads the methods of a JVM's classes, which our agent lists for the interpreter's frames."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.index import LARGEST_TABLES
from jitinject.formats.jitdump.layouts import PREFIX_SIZE, fixed_part
from jitinject.support.arrays import ADDRESS_LIMIT, Ints

LONGEST_NAME = 1 << 17
"""A class file cannot hold a string half as long."""


class _Class(NamedTuple):
    methods: bytes
    lines: bytes
    text: bytes


class JvmMethods:
    """The address, the bytecode and the time of each method. Names and lines stay on disk."""

    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        self._method = fixed_part(dump.layouts.jvm_method)
        self._line = struct.Struct(dump.layouts.order + "IIi")
        records = dump.index.jvm_methods
        tables = [one.methods for one in self._read(np.arange(len(records)))]
        counts = np.array(list(map(len, tables)), np.int64) // self._method.itemsize
        self._rows = methods = np.frombuffer(b"".join(tables), self._method)
        self.addresses: Ints = np.minimum(methods["address"], ADDRESS_LIMIT).astype(np.int64)
        self.bytecodes: Ints = np.minimum(methods["bytecode"], ADDRESS_LIMIT).astype(np.int64)
        self.sizes: Ints = methods["size"].astype(np.int64)
        self.times: Ints = np.repeat(records.time, counts)
        self._classes = np.repeat(np.arange(len(counts)), counts)

    def source_lines(self, methods: Ints, offsets: Ints) -> Iterator[SourceLine]:
        """Yields the line of each `offsets[i]` in `methods[i]`. -1 asks for no line."""
        different, classes = np.unique(self._classes[methods], return_inverse=True)
        owners = list(self._read(different))
        size = self._line.size
        asked = zip(classes.tolist(), self._rows[methods].tolist(), offsets.tolist(), strict=True)
        for owner, (*_, name_at, first, count), offset in asked:
            _, table, text = owners[owner]
            lines = list(self._line.iter_unpack(table[size * first : size * (first + count)]))
            row = max(bisect_right(lines, offset, key=itemgetter(0)) - 1, 0)
            _, line, file_at = lines[row] if lines else (0, 0, -1)
            file = _string(text, file_at) if file_at >= 0 else None
            yield SourceLine(_name(text, name_at), file, line * (offset >= 0))

    def _read(self, classes: Ints) -> Iterator[_Class]:
        """A record that does not hold as much as it says has no methods."""
        records = self._dump.index.jvm_methods
        counts = struct.Struct(self._dump.layouts.order + "II")
        methods_at = PREFIX_SIZE + counts.size
        sizes = np.minimum(records.size[classes], LARGEST_TABLES).astype(np.int64)
        for record in self._dump.file.read_each(records.offset[classes], sizes):
            methods, lines = counts.unpack_from(record, PREFIX_SIZE)
            lines_at = methods_at + methods * self._method.itemsize
            text_at = lines_at + lines * self._line.size
            record *= text_at < len(record)
            yield _Class(record[methods_at:lines_at], record[lines_at:text_at], record[text_at:])


def _string(text: bytes, start: int) -> bytes:
    return text[start : max(text.find(0, start, start + LONGEST_NAME), 0)]


def _name(text: bytes, start: int) -> bytes:
    owner = _string(text, 0)
    name = _string(text, start)
    if descriptor := _string(text, start + len(name) + 1):
        return b"L%s;%s%s" % (owner, name, descriptor)
    return owner.replace(b"/", b".") + b"." + name
