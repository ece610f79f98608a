"""Outputs that appear whole or not at all.

An output is prepared under a fixed hidden name beside its place, and locked. What a killed run
leaves there is no longer locked, so the next run can tell it from a rival's and clear it.
"""

import fcntl
import os
import signal
import stat
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jitinject.errors import EXHAUSTED, JitinjectError

PARTIAL = ".jitinject-partial"
LONGEST_STEM = 100


@dataclass(frozen=True)
class Access:
    """Who may read the input, and so at most who may read what is made from it."""

    mode: int = 0o600
    group: int = -1

    @classmethod
    def like(cls, status: os.stat_result) -> "Access":
        return cls(status.st_mode & 0o044 | 0o600, status.st_gid)

    def file_mode(self, group: int) -> int:
        """For a file of `group`: to another group, our readers' group is just "others"."""
        return self.mode if group == self.group or self.mode & 0o044 == 0o044 else 0o600

    def folder_mode(self, group: int) -> int:
        mode = self.file_mode(group)
        return mode | (mode & 0o444) >> 2


def new_group(folder: Path) -> int:
    """The group that a new file in `folder` gets."""
    status = folder.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()


def partial_beside(path: Path) -> Path:
    """A long name is cut to leave room, but must not come to equal its ELF folder's."""
    name = os.fsencode(path.name)
    if len(name) > LONGEST_STEM:
        name = b"%s-%08x" % (name[:LONGEST_STEM], zlib.crc32(name))
    return path.with_name(f".{os.fsdecode(name)}{PARTIAL}")


def lock(fd: int, what: Path) -> None:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _busy(what) from None


def _busy(what: Path) -> JitinjectError:
    return JitinjectError(
        f"another jitinject is writing {what}. Wait for it, or choose another name."
    )


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and the like, for steps that must all happen once one has."""
    held = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
    if threading.current_thread() is not threading.main_thread():
        yield  # handlers run in the main thread, and do not stop this one
        return
    arrived: list[int] = []
    before = {one: signal.signal(one, lambda number, _: arrived.append(number)) for one in held}
    try:
        yield
    finally:
        for one, handler in before.items():
            signal.signal(one, handler)
        for number in arrived[:1]:
            signal.raise_signal(number)


class StagedFile:
    """A file that takes the place of `path` at `commit`, and is removed at `close` otherwise."""

    def __init__(self, path: Path, access: Access) -> None:
        self.path = Path(os.path.realpath(path))
        self._committed = False
        if self.path.exists() and not self.path.is_file():
            raise JitinjectError(f"{path} is not a regular file. Name a file as the output.")
        self._partial = partial_beside(self.path)
        try:
            self._clear_leftover()
            mode = access.file_mode(new_group(self.path.parent))
            self.fd = os.open(self._partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            raise JitinjectError(
                f"cannot write {path}: {error.strerror}. Choose another place with -o."
            ) from None
        try:
            lock(self.fd, path)
            if not os.fstat(self.fd).st_nlink:  # a rival took it for a leftover, before the lock
                raise _busy(path)
        except BaseException:
            self.close()
            raise

    def _clear_leftover(self) -> None:
        with suppress(FileNotFoundError):
            fd = os.open(self._partial, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                lock(fd, self.path)
                self._partial.unlink()
            finally:
                os.close(fd)

    def commit(self) -> None:
        os.replace(self._partial, self.path)
        self._committed = True

    def close(self) -> None:
        if not self._committed and os.fstat(self.fd).st_nlink:
            self._partial.unlink(missing_ok=True)
        os.close(self.fd)
