"""Bounds what `record --wall` costs a program whose threads switch very often.

Each wait costs a copy of the stack. At 100,000 switches a second that is gigabytes, and the program
runs at a third of its speed. So the copies have a budget, and perf is told to pause the event of
the waits while the budget is overdrawn. The small records that time each wait are not paused.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jitinject.capture.options import Option
from jitinject.capture.wall import WAIT_EVENT

BYTES_PER_SECOND = 128 << 20
BURST = 256 << 20
"""Bytes that can be saved up. They cover a JVM's start, or 8,000 switches with copies of 32 kB."""
RESUME_AT = 32 << 20
LOOK_INTERVAL = 0.02
"""Seconds, or more where counting takes long."""
MOST_TIME_COUNTING = 0.1


class Governor:
    """Pauses and resumes the event through the FIFO of perf's `--control`."""

    def __init__(self, fifo: Path, fd: int, copy_size: int, pids: Iterable[int] | None) -> None:
        """`pids` are the roots of the recorded process trees; None for the whole system."""
        self.option = Option("--control", f"fifo:{fifo}")
        self._fd = fd
        self._copy_size = copy_size
        self._counter = _SwitchCounter(pids)
        self._budget: float = BURST
        self._is_paused = False
        self._looked = time.monotonic()
        self._due = 0.0

    def look(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        income = (now - self._looked) * BYTES_PER_SECOND
        self._looked = now
        self._budget = min(self._budget + income, BURST)
        if not self._is_paused:
            self._budget -= self._copy_size * self._counter.since_last_call()
            if self._budget < 0:
                self._pause(True)
        elif self._budget >= RESUME_AT:
            self._counter.since_last_call()
            self._pause(False)
        self._due = now + max(LOOK_INTERVAL, (time.monotonic() - now) / MOST_TIME_COUNTING)

    def _pause(self, is_paused: bool) -> None:
        with suppress(BlockingIOError):  # perf has stopped reading
            os.write(self._fd, f"{'disable' if is_paused else 'enable'} {WAIT_EVENT}\n".encode())
            self._is_paused = is_paused


@contextmanager
def governed(copy_size: int, pids: Iterable[int] | None) -> Iterator[Governor]:
    with tempfile.TemporaryDirectory(prefix="jitinject-") as folder:
        fifo = Path(folder, "control")
        os.mkfifo(fifo, 0o600)
        fd = os.open(fifo, os.O_RDWR | os.O_NONBLOCK)
        try:
            yield Governor(fifo, fd, copy_size, pids)
        finally:
            os.close(fd)


class _SwitchCounter:
    """Counts the context switches of process trees, from /proc."""

    def __init__(self, pids: Iterable[int] | None) -> None:
        self._roots = None if pids is None else list(pids)
        self._counts = self._read()

    def since_last_call(self) -> int:
        before = self._counts
        self._counts = self._read()
        return sum(max(count - before.get(tid, 0), 0) for tid, count in self._counts.items())

    def _read(self) -> dict[str, int]:
        """Returns the switches of each thread so far."""
        if self._roots is None:
            return {"all": _sum_of(rb"^ctxt (\d+)", "/proc/stat")}
        counts = {}
        pending = list(self._roots)
        for pid in pending:
            with suppress(OSError):
                for tid in os.listdir(f"/proc/{pid}/task"):
                    folder = f"/proc/{pid}/task/{tid}"
                    counts[tid] = _sum_of(rb"_ctxt_switches:\s*(\d+)", f"{folder}/status")
                    with suppress(OSError):
                        pending += map(int, Path(folder, "children").read_bytes().split())
        return counts


def _sum_of(pattern: bytes, path: str) -> int:
    with suppress(OSError), open(path, "rb") as file:
        return sum(map(int, re.findall(pattern, file.read(), re.MULTILINE)))
    return 0
