"""Saves the end of a Python process's dump, which it loses unless it exits normally.

CPython writes its dump through a C stream and flushes it only at a normal exit. The workers of
`multiprocessing` never get there, and the functions that they met last are the hot ones. So we
read the stream's buffer from their memory while they run, which neither stops nor changes them.
When one has ended without writing that buffer, we append it to its dump.
"""

import os
import re
import stat
import struct
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from elfgen.layouts import SectionType
from jitinject.formats.elf import ElfFile
from jitinject.formats.jitdump.code import is_dump_path
from jitinject.runtimes import cpython
from jitinject.support.errors import Unavailable
from jitinject.support.processes import PARENT, executable_files, stat_field
from jitinject.support.source import Source, write_all
from jitinject.support.store.roots import pid_in_container

STREAM = struct.Struct("=I 28x Q Q 56x Q i")
"""Of glibc's FILE on 64 bits: flags, start and end of what is unwritten, the next FILE, its fd."""
STREAM_MAGIC = 0xFBAD
ALL_STREAMS = "_IO_list_all"
MOST_STREAMS = 256
LARGEST_BUFFER = 4 << 20
MOST_PROCESSES = 200
"""Each takes one of our descriptors for as long as it lives."""
SLOWEST = 0.1
"""Seconds between two looks at an old process. One without a dump gets ten times fewer."""

_LIBC = re.compile(rb"^(\w+)-\w+ \S+ 0+ \S+ \d+ +(/.*/libc[-.][^/\n]*)$", re.MULTILINE)


@dataclass
class _Stream:
    """The stream of one process's dump."""

    address: int
    number: int
    """The dump's descriptor in that process."""
    fd: int
    """Ours, to append with."""
    written: int = -1
    unwritten: bytes = b""
    """What the buffer held when the dump had `written` bytes."""


@dataclass
class _Process:
    since: float
    due: float = 0
    stream: _Stream | None = None


class DumpEnds:
    """Watches `pids`, our own descendants and theirs. Call `look` often, and `close` at the end."""

    def __init__(self, pids: Collection[int], live: set[int]) -> None:
        self._seen = live
        self._family = {pid: _Process(time.monotonic()) for pid in pids}
        self._streams = 0

    def look(self, live: set[int]) -> None:
        now = time.monotonic()
        for pid in sorted(live - self._seen):
            if (
                parent := int(stat_field(pid, PARENT) or 0)
            ) == os.getpid() or parent in self._family:
                self._family[pid] = _Process(now)
        self._seen = live
        for pid in self._family.keys() - live:
            self._finish(self._family.pop(pid), has_ended=True)
        for pid, process in self._family.items():
            if process.due <= now:
                self._look_at(pid, process)
                slowest = SLOWEST if process.stream else 10 * SLOWEST
                process.due = now + min((now - process.since) / 10, slowest)

    def close(self) -> None:
        """Completes the dumps of ended processes.

        One that still runs will write its buffer itself.
        """
        for pid, process in self._family.items():
            self._finish(process, has_ended=not executable_files(pid))
        self._family.clear()

    def _look_at(self, pid: int, process: _Process) -> None:
        with suppress(OSError, struct.error, OverflowError):  # it has ended, or is not ours to read
            if not process.stream and self._streams < MOST_PROCESSES:
                process.stream = _find_stream(pid)
                self._streams += bool(process.stream)
            if process.stream:
                _read_buffer(pid, process.stream)

    def _finish(self, process: _Process, has_ended: bool) -> None:
        if not (stream := process.stream):
            return
        with suppress(OSError):
            if has_ended and os.fstat(stream.fd).st_size == stream.written:
                write_all(stream.fd, stream.unwritten)
        os.close(stream.fd)
        self._streams -= 1


def _find_stream(pid: int) -> _Stream | None:
    mapped = executable_files(pid)
    if not any(map(is_dump_path, mapped)) or not cpython.RUNTIME.runs_in(mapped):
        return None
    if not (libc := _LIBC.search(Path(f"/proc/{pid}/maps").read_bytes())):
        return None
    path = b"/proc/%d/root%s" % (pid, libc[2])
    if not (offset := _list_offset(_Library.at(path))):
        return None
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        pointer = os.pread(memory.fileno(), 8, int(libc[1], 16) + offset)
        (address,) = struct.unpack("=Q", pointer)
        for _ in range(MOST_STREAMS):
            if not address:
                break
            *_, following, number = STREAM.unpack(os.pread(memory.fileno(), STREAM.size, address))
            if (fd := _open_own_dump(pid, number)) is not None:
                return _Stream(address, number, fd)
            address = following
    return None


def _open_own_dump(pid: int, number: int) -> int | None:
    """Opens a process's descriptor for appending, if that is its dump and belongs to its user."""
    link = f"/proc/{pid}/fd/{number}"
    with suppress(OSError):
        name = f"jit-{pid_in_container(pid) or pid}.dump"
        found = os.open(link, os.O_PATH)
        try:
            same = f"/proc/self/fd/{found}"  # the process cannot swap this one
            status = os.fstat(found)
            is_its_own = stat.S_ISREG(status.st_mode) and status.st_uid == os.lstat(link).st_uid
            if is_its_own and os.path.basename(os.readlink(same)) == name:
                return os.open(same, os.O_RDWR | os.O_APPEND)
        finally:
            os.close(found)
    return None


def _read_buffer(pid: int, stream: _Stream) -> None:
    """Keeps the earlier reading if the process writes meanwhile."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        written = os.fstat(stream.fd).st_size
        fields = os.pread(memory.fileno(), STREAM.size, stream.address)
        flags, start, end, _, number = STREAM.unpack(fields)
        is_open = flags >> 16 == STREAM_MAGIC and number == stream.number
        if not is_open or not 0 <= end - start <= LARGEST_BUFFER:
            return
        unwritten = os.pread(memory.fileno(), end - start, start)
    # Between writing the buffer and emptying it, the stream holds what the dump ends with.
    is_written = os.pread(stream.fd, len(unwritten), max(written - len(unwritten), 0)) == unwritten
    if not is_written and os.fstat(stream.fd).st_size == written:
        stream.written = written
        stream.unwritten = unwritten


@dataclass(frozen=True)
class _Library:
    """A file, which is the same under the path of every process."""

    device: int
    inode: int
    path: bytes = field(compare=False)

    @classmethod
    def at(cls, path: bytes) -> "_Library":
        status = os.stat(path)
        return cls(status.st_dev, status.st_ino, path if stat.S_ISREG(status.st_mode) else b"")


@cache
def _list_offset(libc: _Library) -> int:
    """Returns where a 64-bit glibc keeps the first of its streams; 0 for any other library."""
    with open(libc.path, "rb") as file, suppress(Unavailable):
        elf = ElfFile(Source("", file.fileno(), os.fstat(file.fileno()).st_size))
        if elf.is_wide:
            return elf.symbols(SectionType.DYNSYM).address_of(ALL_STREAMS.encode()) or 0
    return 0
