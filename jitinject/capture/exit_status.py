"""Learns from the kernel how the recorded command ended, although it is perf's child.

perf exits as its command did, except that it cannot pass on a death by SIGINT while it has that
signal blocked: it then exits with 0. From Linux 6.15 on, a pidfd keeps the true status.
"""

import fcntl
import os
import select
import struct
from contextlib import suppress
from pathlib import Path

PIDFD_GET_INFO = 0xC040FF0B
PIDFD_INFO_EXIT = 1 << 3
PIDFD_INFO = struct.Struct("=Q 52x i")
"""Which fields are wanted or filled in, and the status as `wait` gives it."""


class CommandWatch:
    """Holds a pidfd of the child of `perf`."""

    def __init__(self, perf: int) -> None:
        self._children = Path(f"/proc/{perf}/task/{perf}/children")
        self._pid = 0
        self._fd: int | None = None

    def look(self) -> None:
        """Finds the command among the children of perf.

        Call it often. Where perf is a script, other children can come before the command.
        """
        if self._fd is not None and not self.has_ended():
            return
        with suppress(OSError, AttributeError):  # the latter for a Python without pidfd_open
            children = self._children.read_bytes().split()
            if children and int(children[0]) != self._pid:
                self.close()
                self._pid = int(children[0])
                self._fd = os.pidfd_open(self._pid)

    def has_ended(self) -> bool:
        if self._fd is None:
            return False
        poll = select.poll()
        poll.register(self._fd, select.POLLIN)
        return bool(poll.poll(0))

    def exit_code(self) -> int | None:
        """Returns the code as a shell would show it, or None if the kernel does not tell."""
        if self._fd is None:
            return None
        try:
            answer = fcntl.ioctl(self._fd, PIDFD_GET_INFO, PIDFD_INFO.pack(PIDFD_INFO_EXIT, 0))
        except OSError:
            return None
        filled, status = PIDFD_INFO.unpack(answer)
        return (
            as_in_a_shell(os.waitstatus_to_exitcode(status)) if filled & PIDFD_INFO_EXIT else None
        )

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def as_in_a_shell(returncode: int) -> int:
    """Returns the code that a shell would show: 128 plus its number for a death by a signal."""
    return returncode if returncode >= 0 else 128 - returncode
