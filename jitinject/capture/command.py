"""The recorded command. It is our child, so that it starts as the user's shell would start it.

perf would change its PATH, variables, signals and descriptors, and end it when the recording ends.
"""

import os
import shutil
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
"""Python ignores them from its start, so we cannot know better than that they were not."""


class Command:
    """A process that waits until perf is ready, and then becomes the command."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        self._line, held = socket.socketpair()
        self._exit_code: int | None = None
        self.seconds = 0.0
        """Of processor time, with that of its children, once it has ended."""
        self.pid = os.fork()
        if not self.pid:
            try:
                self._line.close()
                if held.recv(1):
                    _become(words, environment)
            finally:
                os._exit(127)
        held.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, exit codes are lost

    def start(self) -> None:
        with suppress(ConnectionError):
            self._line.send(b"!")
            self._line.recv(1)  # the exec closes the other end

    def close(self) -> None:
        """If it has not been started, it never will be."""
        self._line.close()

    def exit_code(self, wait: bool = False) -> int | None:
        """Returns the code that a shell would show: 128 plus its number for a death by a signal."""
        if self._exit_code is None:
            pid, status, usage = os.wait4(self.pid, 0 if wait else os.WNOHANG)
            if pid:
                code = os.waitstatus_to_exitcode(status)
                self._exit_code = code if code >= 0 else 128 - code
                self.seconds = usage.ru_utime + usage.ru_stime
        return self._exit_code

    def terminate(self) -> None:
        if self.exit_code() is None:
            with suppress(PermissionError):
                os.kill(self.pid, signal.SIGTERM)


def users_environment() -> dict[str, str]:
    """Returns our environment as we got it. In the C locale, Python adds LC_CTYPE at its start."""
    environment = dict(os.environ)
    with suppress(OSError):
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        given = dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)
        if "LC_CTYPE" in given:
            environment["LC_CTYPE"] = given["LC_CTYPE"]
        else:
            environment.pop("LC_CTYPE", None)
    return environment


def _become(words: Sequence[str], environment: Mapping[str, str]) -> None:
    path = shutil.which(words[0]) or words[0]
    if "_" in environment:  # where a shell names the program that it starts
        environment = {**environment, "_": path}
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    with suppress(OSError):
        os.execve(path, list(words), environment)
    # A shell runs a script that has no #! line, and says why anything else cannot be run.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', path, *words[1:]], environment)
