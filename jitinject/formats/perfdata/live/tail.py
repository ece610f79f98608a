"""Reads perf's output as it comes, from a file in memory, and frees what has been read.

A pipe would be simpler. But in that form all ids of an event must fit into one record, so perf
refuses to record more than 8,000 threads times processors, and a service has more.
"""

import mmap
import os
import struct

from jitinject.formats.perfdata import fileform, layouts
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.trimming import LEAST_ROOM, Trimmer
from jitinject.support.source import Source

READ_AT_ONCE = 1 << 20
FREED_AT_ONCE = 2 << 20
_HEADER = struct.Struct(layouts.NATIVE + layouts.RECORD_HEADER)

Records = list[tuple[int, bytes]]
"""Each after its type."""


def recording_in(fd: int) -> Recording:
    """It has no features until perf has finished."""
    return fileform.read(Source("perf's output", fd, os.fstat(fd).st_size), layouts.NATIVE)


class Tail:
    def __init__(self, fd: int) -> None:
        """perf must have written its header."""
        self._fd = fd
        self.recording = recording_in(fd)
        self.position = self.recording.stream.start
        self._freed = self.position + -self.position % mmap.PAGESIZE
        self._buffer = memoryview(bytearray(READ_AT_ONCE))
        self._trimmer = Trimmer.of(self.recording.events, layouts.NATIVE)
        self.is_behind = False

    def read(self) -> Records:
        """Returns some new records, without the room that their copies did not fill.

        The features that perf appends at last begin like a record of size 0.
        """
        buffer, trimmer = self._buffer, self._trimmer
        filled = os.preadv(self._fd, [buffer], self.position)
        records = []
        at = 0
        while at + _HEADER.size <= filled:
            kind, _, size = _HEADER.unpack_from(buffer, at)
            if not _HEADER.size <= size <= filled - at:
                break
            record = buffer[at : at + size]
            if size > LEAST_ROOM and trimmer and kind == Record.SAMPLE:
                records.append((kind, b"".join(trimmer.trimmed_sample(record))))
            else:
                records.append((kind, record.tobytes()))
            at += size
        self.position += at
        self.is_behind = at > 0 and filled == READ_AT_ONCE
        self._free()
        return records

    def _free(self) -> None:
        if self.position - self._freed >= FREED_AT_ONCE:
            with mmap.mmap(self._fd, FREED_AT_ONCE, offset=self._freed) as read:
                read.madvise(mmap.MADV_REMOVE)
            self._freed += FREED_AT_ONCE
