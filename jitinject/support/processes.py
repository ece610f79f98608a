"""Other programs: what /proc says of the living, and what their scripts and trial runs say."""

import ctypes
import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from jitinject.support.source import DELETED

STATE, PARENT, USER_TIME, SYSTEM_TIME, START_TIME = 0, 1, 11, 12, 19
"""Places among the fields of /proc/PID/stat that follow the name."""
LONGEST_SCRIPT = 1 << 20
PIDFD_OPEN, PIDFD_GETFD = 434, 438
"""System calls, which have these numbers on every machine."""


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


def is_alive(pid: int) -> bool:
    return stat_field(pid, STATE) not in (None, b"Z")


def described(pid: int) -> str:
    """Returns `4711 (java)`."""
    with suppress(OSError):
        return f"{pid} ({os.fsdecode(Path(f'/proc/{pid}/comm').read_bytes().strip())})"
    return str(pid)


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def descendants(pids: Collection[int]) -> list[int]:
    """Leaves out ourselves and what we have started, unless that is among `pids`."""
    children: dict[int, list[int]] = {}
    for pid in all_pids():
        if pid != os.getpid() and pid not in pids:
            children.setdefault(int(stat_field(pid, PARENT) or 0), []).append(pid)
    family = list(pids)
    for pid in family:
        family += children.pop(pid, [])
    return list(filter(is_alive, family[len(pids) :]))


def open_files(pid: int) -> dict[int, str]:
    """Returns what each descriptor of a process leads to."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def duplicate(pid: int, fd: int) -> int:
    """Returns a descriptor of ours for what another process has open."""
    process = _system_call(PIDFD_OPEN, pid, 0)
    try:
        return _system_call(PIDFD_GETFD, process, fd, 0)
    finally:
        os.close(process)


def _system_call(*arguments: int) -> int:
    if (result := _libc().syscall(*map(ctypes.c_long, arguments))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def text_of(path: str) -> str:
    """The start of a regular file, or nothing. Reading a pipe would rob the program."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(LONGEST_SCRIPT).partition(b"\0")[0])
    return ""


def tried(
    *words: str,
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
    fds: Sequence[int] = (),
) -> subprocess.CompletedProcess[str]:
    """Runs a program without input. All that it prints is in `stdout`."""
    return subprocess.run(
        words, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT, errors="replace", timeout=seconds, pass_fds=fds,
    )  # fmt: skip
