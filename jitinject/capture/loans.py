"""The files that a living process writes only for us, and that it must stop writing at the end.

Each `record` that needs such a file holds a shared lock on it, and the last one removes it.
"""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from jitinject.capture.folders import PRIVATE
from jitinject.capture.leftovers import Leftover, is_named_like_one, place_in
from jitinject.runtimes.runtime import Runtime
from jitinject.support.processes import open_files
from jitinject.support.source import Source
from jitinject.support.store.roots import resolved_in


class _File(NamedTuple):
    path: Path
    """As the process knows it."""
    folder: int
    fd: int


def written_by(pid: int) -> set[Path]:
    """Returns the dumps and perf maps that a process has open."""
    return {path for path in map(Path, open_files(pid).values()) if is_named_like_one(path.name)}


class Loan:
    def __init__(self, pid: int, runtime: Runtime, paths: Iterable[Path]) -> None:
        self._pid = pid
        self._runtime = runtime
        self._cleanup = ExitStack()
        self._files: list[_File] = []
        for path in sorted(paths):
            with suppress(OSError):
                self._files.append(self._opened(path))

    def is_shared(self) -> bool:
        """Whether another `record` has the same loan."""
        try:
            for file in self._files:
                fcntl.flock(file.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def share(self) -> None:
        for file in self._files:
            with suppress(OSError):
                fcntl.flock(file.fd, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def end(self, folder: Path) -> Iterator[Leftover]:
        """Copies the files into `folder`. One that cannot be copied stays where it is."""
        is_last = bool(self._files) and not self.is_shared()
        if is_last and self._runtime.detach:
            self._runtime.detach(self._pid)
        for file in self._files:
            size = os.fstat(file.fd).st_size
            if (copy := place_in(folder, file.path.name, size)) and _copied(file.fd, size, copy):
                if is_last:
                    _remove(file)
                yield Leftover(copy, self._pid, size)
        self.close()

    def close(self) -> None:
        self._files.clear()
        self._cleanup.close()

    def _opened(self, path: Path) -> _File:
        with resolved_in(f"/proc/{self._pid}/root", os.fsencode(path)) as (parent, name):
            self._cleanup.callback(os.close, folder := os.dup(parent))
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        self._cleanup.callback(os.close, fd)
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode) or os.fsdecode(name) != path.name:
            raise FileNotFoundError(path)
        return _File(path, folder, fd)


def _copied(fd: int, size: int, target: Path) -> bool:
    try:
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
            Source("", fd, size).copy_to(copy.fileno())
    except OSError:
        target.unlink(missing_ok=True)
        return False
    return True


def _remove(file: _File) -> None:
    with suppress(OSError):
        now = os.stat(file.path.name, dir_fd=file.folder, follow_symlinks=False)
        if os.path.samestat(now, os.fstat(file.fd)):
            os.unlink(file.path.name, dir_fd=file.folder)
        if file.path.parent.name.startswith(PRIVATE):  # another `record` may have made it
            os.rmdir(file.path.parent)
