"""The few records that become objects: mappings, forks, names, and the TSC's conversion."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Misc, Record
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints
from jitinject.support.source import DELETED

PATH_MAX = 4096
ANONYMOUS = (b"//anon", b"/dev/zero", b"/anon_hugepage", b"[heap]", b"[stack", b"/SYSV")
ARENAS = (*ANONYMOUS, b"[anon", b"/memfd:")
MEMORY_FOLDERS = (b"/dev/shm/", b"/run/shm/", b"/dev/hugepages/")


class Mapping(NamedTuple):
    position: int
    """The record's offset in the stream."""
    time: int
    pid: int
    start: int
    end: int
    pgoff: int
    name: bytes
    user: bool
    executable: bool
    shared: bool = False
    device: int = 0
    inode: int = 0
    build_id: bytes = b""
    huge_pages: bool = False
    is_jit_file: bool = False
    """Its file has turned out to be a JIT's memory, and no binary."""

    @property
    def anonymous(self) -> bool:
        """Whether no file backs it that a viewer could take names from."""
        return self.is_jit_file or self.name.startswith(ARENAS)

    @property
    def may_be_memory(self) -> bool:
        """Whether it is anonymous, or of a kind of file that JITs use as memory."""
        fleeting = self.name.endswith(DELETED) or self.name.startswith(MEMORY_FOLDERS)
        unusual = fleeting or self.shared or self.huge_pages
        return self.anonymous or (unusual and not self.build_id)

    @property
    def path(self) -> bytes:
        return self.name.removesuffix(DELETED)


class Fork(NamedTuple):
    """A new process; new threads are of no interest."""

    position: int
    time: int
    pid: int
    parent: int


class Comm(NamedTuple):
    """A process got a name, perhaps by an exec."""

    position: int
    time: int
    pid: int
    name: bytes
    is_exec: bool


class TimeConversion(NamedTuple):
    """perf's time is `zero + (ticks * multiplier >> shift)`."""

    shift: int
    multiplier: int
    zero: int

    def convert(self, ticks: Ints) -> Ints:
        high, low = np.divmod(ticks.view(np.uint64), 1 << self.shift)
        scaled = high * self.multiplier + (low * self.multiplier >> self.shift)
        converted: Ints = (scaled + self.zero).view(np.int64)  # wraps around, as in the kernel
        return converted


SideBand = Mapping | Fork | Comm
SIDE_BAND = (Record.MMAP, Record.MMAP2, Record.COMM, Record.FORK)


def side_band(window: Window, times: Ints) -> Iterator[SideBand | TimeConversion]:
    """A record that is too short for its fields says nothing."""
    wanted = np.flatnonzero(np.isin(window.types, list(_PARSERS), kind="sort"))
    columns = [window.types, window.bounds[:-1], window.bounds[1:], times]
    data = window.data.data
    for kind, start, end, time in np.column_stack(columns)[wanted].tolist():
        record = data[start:end].tobytes()
        if found := parsed(kind, record, window.order, window.offset + start, time):
            yield found


def parsed(
    kind: int, record: bytes, order: str, position: int, time: int
) -> SideBand | TimeConversion | None:
    try:
        return _PARSERS[kind](record, order, position, time)
    except struct.error:
        return None


def _name(record: bytes, after: str) -> bytes:
    return record[struct.calcsize(after) :].partition(b"\0")[0][:PATH_MAX]


def _mapping(record: bytes, order: str, position: int, time: int) -> Mapping:
    kind, misc, _, pid, _, start, length, pgoff = struct.unpack_from(order + layouts.MMAP, record)
    extent = (position, time, pid, start, start + length, pgoff)
    user = misc & Misc.CPU_MODE == Misc.USER
    executable = not misc & Misc.MMAP_DATA
    if kind == Record.MMAP:
        return Mapping(*extent, _name(record, order + layouts.MMAP), user, executable)
    identity, _, flags = struct.unpack_from(order + layouts.MMAP2, record)[-3:]
    name = _name(record, order + layouts.MMAP2)
    shared = bool(flags & layouts.MAP_SHARED)
    if misc & Misc.MMAP_BUILD_ID:
        return Mapping(*extent, name, user, executable, shared, 0, 0, identity[4 : 4 + identity[0]])
    major, minor, inode, _ = struct.unpack(order + layouts.FILE_IDENTITY, identity)
    device = major << 32 | minor
    huge_pages = bool(flags & layouts.MAP_HUGETLB)
    return Mapping(*extent, name, user, executable, shared, device, inode, huge_pages=huge_pages)


def _fork(record: bytes, order: str, position: int, time: int) -> Fork | None:
    _, misc, _, pid, parent, *_ = struct.unpack_from(order + layouts.FORK, record)
    seen_happen = time and not misc & Misc.FORK_EXEC  # perf makes up forks for what already runs
    return Fork(position, time, pid, parent) if pid != parent and seen_happen else None


def _comm(record: bytes, order: str, position: int, time: int) -> Comm | None:
    _, misc, _, pid, tid = struct.unpack_from(order + layouts.COMM, record)
    name = _name(record, order + layouts.COMM)
    is_exec = bool(misc & Misc.COMM_EXEC)
    return Comm(position, time, pid, name, is_exec) if pid == tid else None


def _time_conversion(record: bytes, order: str, position: int, time: int) -> TimeConversion | None:
    shift, multiplier, zero = struct.unpack_from(order + layouts.TIME_CONV, record)[3:]
    return TimeConversion(shift, multiplier, zero) if multiplier and shift < 64 else None


_PARSERS: dict[int, Callable[[bytes, str, int, int], SideBand | TimeConversion | None]] = {
    Record.MMAP: _mapping,
    Record.MMAP2: _mapping,
    Record.COMM: _comm,
    Record.FORK: _fork,
    Record.TIME_CONV: _time_conversion,
}


def file_of(record: bytes, order: str) -> tuple[bytes, bytes, int]:
    """The name, identity and misc by which perf knows a mapping's file."""
    kind, misc, _ = struct.unpack_from(order + layouts.RECORD_HEADER, record)
    if kind == Record.MMAP:
        return _name(record, order + layouts.MMAP), b"", misc
    identity = struct.unpack_from(order + layouts.MMAP2, record)[-3]
    return _name(record, order + layouts.MMAP2), identity, misc


def narrowed(record: bytes, order: str, start: int, end: int) -> bytes:
    """A mapping's record, for a part of its range."""
    shape = struct.Struct(order + layouts.MMAP)
    *head, whole_start, _, pgoff = shape.unpack_from(record)
    pgoff = (pgoff + start - whole_start) % 2**64
    return shape.pack(*head, start, end - start, pgoff) + record[shape.size :]
