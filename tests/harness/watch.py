"""Runs the tests, reports their peak use of the machine, and stops them before they exhaust it.

python -m tests.harness.watch COMMAND...
"""

import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import NamedTuple

import psutil

INTERVAL = 0.25
MEGABYTE = 10**6


class Use(NamedTuple):
    memory: int
    """Resident megabytes, of all processes together."""
    disk: int
    """Megabytes by which the free space for temporary files has shrunk."""
    processes: int

    def __str__(self):
        return f"{self.memory:,} MB of memory, {self.disk:,} MB of disk, {self.processes} processes"


CAPS = Use(memory=6000, disk=8000, processes=500)


def free_space():
    return shutil.disk_usage(tempfile.gettempdir()).free


def family_of(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def resident(process):
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss
    return 0


def watch(command, caps=CAPS):
    """Returns the command's exit code and its peaks. Past a cap, all its processes are killed."""
    free, peak = free_space(), Use(0, 0, 0)
    with subprocess.Popen(command) as tests:
        root = psutil.Process(tests.pid)
        while tests.returncode is None:
            family = family_of(root)
            memory, disk = sum(map(resident, family)), free - free_space()
            peak = Use(*map(max, peak, (memory // MEGABYTE, disk // MEGABYTE, len(family))))
            if any(used > cap for used, cap in zip(peak, caps, strict=True)):
                print(f"\nStopping the tests, which may take {caps}", file=sys.stderr)
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            with suppress(subprocess.TimeoutExpired):
                tests.wait(INTERVAL)
    return tests.returncode, peak


def pass_on(number, _):
    for child in psutil.Process().children():
        child.send_signal(number)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches pytest too, which reports
    signal.signal(signal.SIGTERM, pass_on)
    code, peak = watch(sys.argv[1:])
    print(f"At the peak: {peak}", file=sys.stderr)
    sys.exit(code)
