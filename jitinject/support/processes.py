"""Other programs: what /proc says of the living, and what their scripts and trial runs say."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jitinject.support.source import DELETED

STATE, PARENT, START_TIME = 0, 1, 19
"""Places among the fields of /proc/PID/stat that follow the name."""
LONGEST_SCRIPT = 1 << 20


def executable_files(pid: int, with_removed: bool = True) -> list[bytes]:
    """Returns the paths that a live process has mapped executable, as it spells them itself."""
    try:
        root = os.readlink(b"/proc/%d/root" % pid).rstrip(b"/")
        lines = Path(f"/proc/{pid}/maps").read_bytes().splitlines()
    except OSError:
        return []
    rows = (line.split(maxsplit=5) for line in lines)
    paths = (row[5] for row in rows if len(row) == 6 and b"x" in row[1] and row[5][:1] == b"/")
    inside = (path[len(root) :] if path.startswith(root + b"/") else path for path in paths)
    wanted = (path for path in inside if with_removed or not path.endswith(DELETED))
    return list(dict.fromkeys(path.removesuffix(DELETED) for path in wanted))


def stat_field(pid: int, place: int) -> bytes | None:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[place]
    return None


def text_of(path: str) -> str:
    """The start of a regular file, or nothing. Reading a pipe would rob the program."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(LONGEST_SCRIPT).partition(b"\0")[0])
    return ""


def tried(
    *words: str, environment: Mapping[str, str] | None = None, seconds: float | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a program without input. All that it prints is in `stdout`."""
    return subprocess.run(
        words, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT, errors="replace", timeout=seconds,
    )  # fmt: skip
