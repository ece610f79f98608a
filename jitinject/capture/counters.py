"""perf's own events, which we switch and read through duplicates of its descriptors.

The kernel applies each request to all threads that have inherited the event.
"""

import fcntl
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from jitinject.formats.perfdata.events import Event
from jitinject.support.processes import duplicate, open_files

ENABLE, DISABLE, IDENTIFY = 0x2400, 0x2401, 0x80082407
"""Requests for ioctl."""
ID_SIZE = 8


class Counter:
    """One event, in all threads and on all processors."""

    def __init__(self, event: Event) -> None:
        self.event = event
        self.fds: list[int] = []
        self.ids: set[int] = set()

    def switch(self, on: bool) -> None:
        for fd in self.fds:
            fcntl.ioctl(fd, ENABLE if on else DISABLE)

    def count(self) -> int:
        return sum(int.from_bytes(os.read(fd, 64)[:8], sys.byteorder) for fd in self.fds)


def counters_of(perf: int, events: Sequence[Event], cleanup: ExitStack) -> list[Counter]:
    """Raises `OSError` where the kernel does not hand them over."""
    counters = [Counter(event) for event in events]
    by_id = {
        one.event.ids[at : at + ID_SIZE]: one
        for one in counters
        for at in range(0, len(one.event.ids), ID_SIZE)
    }
    for number, target in open_files(perf).items():
        if target == "anon_inode:[perf_event]":
            cleanup.callback(os.close, fd := duplicate(perf, number))
            if counter := by_id.get(own_id := fcntl.ioctl(fd, IDENTIFY, bytes(ID_SIZE))):
                counter.fds.append(fd)
                counter.ids.add(int.from_bytes(own_id, sys.byteorder))
    if not all(one.fds for one in counters):
        raise PermissionError("perf's descriptors cannot be listed")
    return counters
