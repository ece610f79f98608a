"""Lists the living processes a hundred times a second, without taking that time from them."""

import os
import time
from collections import deque
from contextlib import suppress

OLDEST_LIST = 0.1
"""Seconds. A process that has ended may be listed for so long."""


class LivePids:
    """Reads all of /proc again only when the kernel has handed out a new pid."""

    def __init__(self) -> None:
        self._pids: set[int] = set()
        self._due = 0.0
        self._newest: deque[bytes] = deque([b""], 3)
        """At the last three calls: a process shows in /proc a moment after it has its pid."""

    def now(self) -> set[int]:
        self._newest.append(_newest_pid())
        if len(set(self._newest)) > 1 or time.monotonic() >= self._due:
            self._pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
            self._due = time.monotonic() + OLDEST_LIST
        return self._pids


def _newest_pid() -> bytes:
    with suppress(OSError), open("/proc/loadavg", "rb", buffering=0) as file:
        return file.read(256).rpartition(b" ")[2]
    return os.urandom(8)  # so that it never seems to stay the same
