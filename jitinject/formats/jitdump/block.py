"""Holds a stretch of a dump in memory, and checks many of its records at once."""

import struct
from typing import Any, NamedTuple

import numpy as np

from jitinject.formats.jitdump import layouts
from jitinject.formats.jitdump.layouts import Layouts, RecordId, fixed_part
from jitinject.support.arrays import Array, Ints, Mask, unaligned
from jitinject.support.source import Source

PADDING = 16
"""A record is shorter than its content plus this."""


class Block(NamedTuple):
    offset: int
    data: bytes
    room: int
    """The bytes from `offset` to the end of the dump."""
    layouts: Layouts

    @classmethod
    def read(cls, dump: Source, offset: int, size: int, formats: Layouts) -> "Block":
        """Reads a block, and pads it so that it can hold the fixed part of any record."""
        data = dump.read(offset, size).ljust(layouts.MOVE_SIZE, b"\xff")
        return cls(offset, data, dump.size - offset, formats)

    def fields(self, declaration: Any, starts: Ints) -> Array:
        """The fixed parts of the records at `starts`; nonsense for one that the block cuts off."""
        shape = fixed_part(declaration)
        raw = unaligned(np.frombuffer(self.data, np.uint8), f"V{shape.itemsize}")
        found: Array = raw[np.minimum(starts, len(raw) - 1)].view(shape)
        return found

    def hop(self) -> Ints:
        """Follows the sizes from the block's start, as long as they are possible."""
        starts: list[int] = []
        size_at = struct.Struct(self.layouts.order + "4xI").unpack_from
        data = self.data
        add = starts.append
        at = 0
        last = min(len(data), self.room) - layouts.PREFIX_SIZE
        least = layouts.PREFIX_SIZE
        while at <= last:
            (size,) = size_at(data, at)
            if size < least:
                break
            add(at)
            at += size
        return np.array(starts, np.int64)

    def name_ends(self, loads: Ints) -> Ints:
        """Where the names of the loads end, terminator included; 0 if not in this block."""
        find = self.data.find
        return np.array([find(0, at) for at in (loads + layouts.LOAD_SIZE).tolist()], np.int64) + 1

    def consistent(self, starts: Ints) -> Mask:
        """Whether the records lie in the dump and their sizes agree with their content."""
        prefix = self.fields(self.layouts.prefix, starts)
        kinds = prefix["id"]
        sizes = prefix["size"].astype(np.int64)
        spare = np.full(len(starts), -1)
        for kind in set(kinds[kinds <= layouts.LAST_STANDARD_ID].tolist()):
            these = np.flatnonzero(kinds == kind)
            spare[these] = self._spare(kind, starts[these], sizes[these])
        seen = starts + np.minimum(sizes, layouts.MOVE_SIZE) <= len(self.data)
        return (spare >= 0) & (spare < PADDING) & (starts + sizes <= self.room) & seen

    def _spare(self, kind: int, starts: Ints, sizes: Ints) -> Ints:
        """The bytes that records of one kind have beyond their content; negative if too few."""
        if kind == RecordId.CODE_LOAD:
            after_name = starts + sizes - (name_ends := self.name_ends(starts))
            code = _small(self.fields(self.layouts.load, starts)["code_size"])
            with_code = np.where(after_name >= code, after_name - code, after_name)
            return np.where(name_ends > 0, with_code, -1)
        if kind == RecordId.DEBUG_INFO:
            count = _small(self.fields(self.layouts.debug_info, starts)["count"])
            names = sizes - layouts.DEBUG_INFO_SIZE - count * layouts.LINE_ENTRY_SIZE
            return np.where(count > 0, np.minimum(names - count, 0), names)
        if kind == RecordId.UNWINDING_INFO:
            tables = _small(self.fields(self.layouts.unwinding_info, starts)["tables_size"])
            return sizes - layouts.UNWINDING_INFO_SIZE - tables
        return sizes - (layouts.MOVE_SIZE if kind == RecordId.CODE_MOVE else layouts.PREFIX_SIZE)


def _small(sizes: Array) -> Ints:
    return np.minimum(sizes, 2**32).astype(np.int64)
