"""Runs commands as whole processes, and measures what each costs and leaves behind."""

import os
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from fixtures.workloads import call, tool

ONLY_ONCE = 8
"""A command that takes more seconds than this is not run again."""
PAUSE_PER_LOOK = 20
"""Watching memory takes one part in so many of a core."""


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    processor_seconds: float


class Left(NamedTuple):
    files: int
    disk_bytes: int


def run(words, folder, *, watched=False, once_there_is=None):
    """The peak is the largest process's; if `watched`, that of all its processes together.

    With `once_there_is`, only what they take after that file has appeared counts.
    """
    os.sync()
    environment = {**os.environ, "HOME": str(folder), "DEBUGINFOD_URLS": ""}
    with tempfile.NamedTemporaryFile("r") as largest, tempfile.TemporaryFile() as messages:
        began, together = time.perf_counter(), 0
        process = subprocess.Popen(
            [tool("time"), "-f", "%M %U %S", "-o", largest.name, *words],
            cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=messages,
        )  # fmt: skip
        while watched and process.poll() is None:
            if once_there_is and not once_there_is.exists():
                time.sleep(0.05)
                continue
            looked = time.thread_time()
            together = max(together, _memory_of_family(process.pid))
            time.sleep(PAUSE_PER_LOOK * (time.thread_time() - looked))
        process.wait()
        seconds = time.perf_counter() - began
        messages.seek(0)
        assert process.returncode == 0, f"{words}: {messages.read()[-2000:]}"
        kilobytes, user, system = map(float, largest.read().split())
        peak = together if once_there_is else max(together, 1024 * int(kilobytes))
        return Run(seconds, peak, user + system)


def _memory_of_family(pid):
    """The proportional set sizes, so that what workers share with their parent counts once."""
    total = 0
    with suppress(OSError):  # it has just ended
        sizes = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
        total = 1024 * sum(map(int, sizes))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_memory_of_family, children.read_text().split()))
    return total


@contextmanager
def tidied(folder):
    """Removes whatever appears in `folder` meanwhile. Yields a function that measures that."""
    before = set(folder.iterdir())

    def left():
        new = _as_input(set(folder.iterdir()) - before)
        listing = call("find", "-files0-from", "-", "-printf", "%y %i %b\n", input=new)
        entries = [line.split() for line in listing.splitlines()]
        blocks = {inode: int(count) for _, inode, count in entries}  # hard links count once
        return Left(sum(kind != b"d" for kind, _, _ in entries), 512 * sum(blocks.values()))

    try:
        yield left
    finally:
        remove(set(folder.iterdir()) - before)


def remove(paths):
    call("xargs", "-0", "rm", "-rf", "--", input=_as_input(paths))


def _as_input(paths):
    return b"\0".join(map(os.fsencode, paths))


def wants_another(times, rounds):
    return not times or (len(times) < rounds and times[0] < ONLY_ONCE)


def ratio(times, base_times):
    """The median of the rounds' ratios; for a command that ran once, against the median."""
    if len(times) != len(base_times):
        return median(times) / median(base_times)
    return median(one / base for one, base in zip(times, base_times, strict=True))
