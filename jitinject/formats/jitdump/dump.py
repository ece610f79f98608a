"""Reads a jitdump. Its header and index are kept in memory, and its code stays on disk."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from construct import ConstructError

from elfgen import Target
from jitinject.formats.jitdump import layouts, unwinding
from jitinject.formats.jitdump.code import Body, Tier
from jitinject.formats.jitdump.index import LARGEST_TABLES, NONE, Table, index
from jitinject.formats.jitdump.layouts import fixed_part, layouts_for
from jitinject.formats.jitdump.text import on_one_line
from jitinject.formats.jitdump.walk import Walk
from jitinject.support.arrays import NEVER, Array, Ints
from jitinject.support.errors import JitinjectError, Unavailable
from jitinject.support.source import Source

_TIER_OF_LEVEL = np.array(
    [Tier.UNKNOWN, Tier.INTERPRETED, *[Tier.BASELINE] * 3, Tier.OPTIMIZED], np.int8
)
"""By HotSpot's compilation level plus one."""
NAMES_AT_ONCE = 4096
"""A name is read together with its code."""


def is_dump(file: Source) -> bool:
    return file.read(0, 4) in layouts.MAGICS


class Dump:
    def __init__(self, file: Source) -> None:
        if not is_dump(file):
            raise Unavailable(f"it is {file.describe()}, not a jitdump")
        if file.size < layouts.HEADER_SIZE:
            raise Unavailable("it ends within its header")
        self.file = file
        self.name = file.name
        self.layouts = layouts_for(layouts.MAGICS[file.read(0, 4)])
        self._header = file.read(0, layouts.HEADER_SIZE)
        header = self.layouts.header.parse(self._header)
        self.version: int = header.version
        self.machine: int = header.machine
        self.pid: int = header.pid
        self.time: int = min(header.time, NEVER - 1)
        self.uses_tsc = bool(header.flags & layouts.USES_TSC)
        self.is_read_by_us = header.padding == layouts.READ_BY_US
        # Mono states a size of 8; one beyond any header is damage, which the walk steps over.
        self._start = (
            header.size if layouts.HEADER_SIZE < header.size <= 4096 else layouts.HEADER_SIZE
        )
        self.index = index(file, self._start, self.layouts)
        self.loads = self.index.loads
        self.moves = self.index.moves
        self.damage = self.index.damage
        self.addresses = self.loads.address
        self.sizes = self.loads.code_size
        self.indices = self.loads.index
        self._batches: dict[int, dict[int, bytes]] = {}
        self._check_header()

    @property
    def big_endian(self) -> bool:
        return bool(self.layouts.order == ">")

    def names(self, loads: Sequence[int]) -> list[bytes]:
        batches = np.array_split(np.array(loads, np.int64), 1 + len(loads) // NAMES_AT_ONCE)
        records = (record for batch in batches for record in self._read_loads(batch))
        return [on_one_line(one[layouts.LOAD_SIZE :].partition(b"\0")[0]) for one in records]

    def bodies(self, loads: Ints) -> list[Body]:
        parts = zip(
            self._read_loads(loads),
            self.sizes[loads].tolist(),
            self.debug_infos(loads),
            self._eh_frames(loads),
            strict=True,
        )
        bodies = []
        for record, size, debug_info, eh_frame in parts:
            name_end = record.find(0, layouts.LOAD_SIZE)
            code = record[-size:] if len(record) - size > name_end else None
            name = on_one_line(record[layouts.LOAD_SIZE : name_end])
            bodies.append(Body(name, code, debug_info, eh_frame))
        return bodies

    def debug_infos(self, loads: Ints) -> list[bytes]:
        return self._read(self.index.debug_infos, self.index.debug_info_of[loads], LARGEST_TABLES)

    def inlined_frames(self, loads: Ints) -> list[bytes]:
        found = self.index
        return self._read(found.inlined_frames, found.inlined_frames_of[loads], LARGEST_TABLES)

    def tiers(self, loads: Ints) -> Array:
        """The `Tier` of each load, as far as the dump says."""
        frames = self.jvm_frames(loads)
        levels = frames["level"].astype(np.int64)
        # A wrapper around a native method has the interpreter's level, but is machine code.
        is_known = (levels >= 1) & (levels <= 4)
        tiers: Array = _TIER_OF_LEVEL[np.where(is_known, levels + 1, 0)]
        return tiers

    def jvm_frames(self, loads: Ints) -> Array:
        """The `jvm_frame` record of each load. All fields are -1 for a load that has none."""
        shape = fixed_part(self.layouts.jvm_frame)
        records = self._read(self.index.jvm_frames, self.index.jvm_frame_of[loads], LARGEST_TABLES)
        fixed = (record[: shape.itemsize].ljust(shape.itemsize, b"\xff") for record in records)
        return np.frombuffer(b"".join(fixed), shape)

    def _read(self, table: Table, rows: Array, limit: int = NEVER) -> list[bytes]:
        if not len(table):
            return [b""] * len(rows)
        sizes = table.size[rows].astype(np.int64)
        sizes *= (rows != NONE) & (sizes <= limit)
        records = self.file.read_each(table.offset[rows], sizes)
        self._check_header()
        return records

    def _read_loads(self, loads: Ints) -> list[bytes]:
        """A dump may grow while we run. But a process with the same pid starts it anew."""
        records = self._read(self.loads, loads)
        shape = fixed_part(self.layouts.load)
        found = np.frombuffer(b"".join(record[: shape.itemsize] for record in records), shape)
        times_agree = np.minimum(found["time"], NEVER - 1) == self.loads.time[loads]
        if not np.all(times_agree & (found["index"] == self.indices[loads])):
            raise self._rewritten()
        return records

    def _check_header(self) -> None:
        if self.file.read(0, layouts.HEADER_SIZE) != self._header:
            raise self._rewritten()

    def _rewritten(self) -> JitinjectError:
        return JitinjectError(
            f"{self.name} was rewritten while it was read, and is now another run's. "
            "Copy a dump before its runtime starts again, and give the copy with --dump."
        )

    def _eh_frames(self, loads: Ints) -> list[bytes]:
        table = self.index.unwinding_infos
        if not self._has_batches:
            records = self._read(table, self.index.unwinding_info_of[loads], LARGEST_TABLES)
            return [one and unwinding.eh_frame_in(one, self.layouts.order) for one in records]
        batches = table.offset.searchsorted(self.loads.offset[loads]) - 1
        pairs = zip(batches.tolist(), self.addresses[loads].tolist(), strict=True)
        return [self._batch(number).get(address, b"") for number, address in pairs]

    @cached_property
    def _has_batches(self) -> bool:
        firsts = self.index.unwinding_infos.offset[:1].tolist()
        return any(unwinding.is_for_a_batch(self.file.part(at, self.file.size)) for at in firsts)

    def _batch(self, number: int) -> dict[int, bytes]:
        if number not in self._batches:
            (record,) = self._read(self.index.unwinding_infos, np.array([number]), LARGEST_TABLES)
            target = Target(self.machine, self.big_endian)
            self._batches[number] = unwinding.eh_frames_of_batch(record, target) if record else {}
        return self._batches[number]

    def records(self) -> Iterator[tuple[int, Any]]:
        """The offset and parsed form of each sound record, or of its prefix if the rest fails."""
        for block, starts, sizes in Walk(self.file, self.layouts).records(self._start):
            for offset, size in zip((block.offset + starts).tolist(), sizes.tolist(), strict=True):
                record = self.file.read(offset, size)
                parsed = self.layouts.prefix.parse(record)
                with suppress(KeyError, ConstructError, OverflowError):
                    parsed = self.layouts.records[parsed.id].parse(record)
                yield offset, parsed
