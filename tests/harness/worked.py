"""Ends when a process has used more processor time: python worked.py PID SECONDS

A test that needs a warm JIT, or so many samples, waits for the work and not for the wall clock,
which on a loaded machine says nothing. It is a program so that `perf record -p` can end with it.
"""

import ctypes
import signal
import sys

PATIENCE = 200
"""Seconds. The clock of a process that has died stands still."""


def until_worked(pid, seconds):
    """The command."""
    return [sys.executable, "-I", "-S", __file__, str(pid), str(seconds)]


def wait(pid, seconds):
    libc, clock = ctypes.CDLL(None), ctypes.c_int()
    timespec = (ctypes.c_long * 2)(int(seconds), int(seconds % 1 * 1e9))
    signal.alarm(PATIENCE)
    error = libc.clock_getcpuclockid(pid, ctypes.byref(clock))
    return error or libc.clock_nanosleep(clock, 0, timespec, None)


if __name__ == "__main__":
    sys.exit(wait(int(sys.argv[1]), float(sys.argv[2])))
