"""Merges the streams of the directory form (`perf record --threads`) into one with rounds.

Invariant: when a round ends, every stream has been written up to the same time. Viewers can then
sort a round at a time, instead of holding the whole recording.
"""

import os
from collections.abc import Sequence

import numpy as np

from jitinject.formats.perfdata import framing, layouts
from jitinject.formats.perfdata.events import Events
from jitinject.formats.perfdata.fields import stamps
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.walk import windows
from jitinject.support.arrays import NEVER
from jitinject.support.source import Source, write_all

ROUND_BYTES = 4 << 20


class _Lane:
    """One stream, and how far it has been read and written."""

    def __init__(self, stream: Source, order: str, events: Events, step: int) -> None:
        self.stream = stream
        self._events = events
        self._windows = windows(stream, order, step)
        self.written = 0
        self._ends = self._latest = np.empty(0, np.int64)
        self._read_on()

    def _read_on(self) -> None:
        self.horizon = NEVER
        if window := next(self._windows, None):
            self._latest = np.maximum.accumulate(stamps(window, self._events).times)
            self._ends = window.offset + np.append(window.bounds[:-1], window.size)
            self.horizon = int(self._latest[-1])

    def write_until(self, time: int, fd: int) -> None:
        while self.horizon < NEVER:
            end = int(self._ends[self._latest.searchsorted(time, "right")])
            self.stream.part(self.written, end - self.written).copy_to(fd)
            self.written = max(end, self.written)
            if self.horizon > time:
                return
            self._read_on()


def merge(streams: Sequence[Source], order: str, events: Events, fd: int) -> tuple[Source, bool]:
    """Writes the merged records to `fd`. Returns them, and whether all streams ended cleanly."""
    step = max(ROUND_BYTES // len(streams), layouts.LARGEST_RECORD + 1)
    lanes = [_Lane(stream, order, events, step) for stream in streams]
    while (time := min(lane.horizon for lane in lanes)) < NEVER:
        for lane in lanes:
            lane.write_until(time, fd)
        write_all(fd, framing.record(Record.FINISHED_ROUND, b"", order))
    clean = all(lane.written == lane.stream.size for lane in lanes)
    return Source(streams[0].name, fd, os.fstat(fd).st_size), clean
