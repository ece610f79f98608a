"""Files without a name, which vanish when they are closed, however the program ends."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

Scratch = Callable[[], int]
"""Gives the descriptor of a new, nameless file, which stays open until the run ends."""
AMPLE = 1 << 30


def scratch_files(folder: Path | None, cleanup: ExitStack) -> Scratch:
    def scratch() -> int:
        fd = nameless_file(folder)
        cleanup.callback(os.close, fd)
        return fd

    return scratch


def nameless_file(folder: Path | None = None) -> int:
    """Opens one in `folder` if that has room, or else in the folder for temporary files."""
    with suppress(OSError):
        if folder and _free(folder) >= min(AMPLE, _free(os.environ.get("TMPDIR") or "/tmp")):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR | os.O_CLOEXEC, 0o600)
    import tempfile  # slow to import, and most runs need no scratch file

    fd, path = tempfile.mkstemp(prefix="jitinject-")
    os.unlink(path)
    return fd


def _free(folder: Path | str) -> int:
    with suppress(OSError):
        status = os.statvfs(folder)
        return status.f_bavail * status.f_frsize
    return 0
