"""Outputs that appear whole or not at all.

An output is prepared under a fixed hidden name beside its place, and locked. What a killed run
leaves there is no longer locked, so the next run can tell it from a rival's and clear it.
"""

import ctypes
import fcntl
import os
import signal
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from jitinject.support.errors import EXHAUSTED, JitinjectError

PARTIAL = ".jitinject-partial"
LONGEST_STEM = 100
HELD = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
SIGACTION_ROOM = 256
"""More than a `struct sigaction` takes on any machine."""


@dataclass(frozen=True)
class Access:
    """Who may read the input, and so at most who may read what is made from it."""

    mode: int = 0o600
    group: int = -1

    @classmethod
    def like(cls, status: os.stat_result) -> "Access":
        return cls(status.st_mode & 0o044 | 0o600, status.st_gid)

    def file_mode(self, group: int) -> int:
        """Returns the mode for a file of `group`.

        To another group, our readers are just "others".
        """
        return self.mode if group == self.group or self.mode & 0o044 == 0o044 else 0o600

    def folder_mode(self, group: int) -> int:
        mode = self.file_mode(group)
        return mode | (mode & 0o444) >> 2


def new_group(folder: Path) -> int:
    """Returns the group that a new file in `folder` gets."""
    status = folder.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()


def partial_beside(path: Path) -> Path:
    """Returns the name under which `path` is written until it is whole.

    A long name is cut to leave room, but must not come to equal its ELF folder's.
    """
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
    """Holds back Ctrl-C and the like, for steps that must all happen once one has.

    A mask is not enough: another thread, such as numpy's, would take the signal, and Python would
    still run its handler in the main thread.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    arrived: list[int] = []
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, HELD)
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in HELD:
                    if callable(signal.getsignal(number)):
                        stack.enter_context(_handled(number, lambda one, _: arrived.append(one)))
            yield
    finally:
        for one in arrived:
            signal.raise_signal(one)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _handled(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Python knows only its own handler. One that C code put over it is saved from the kernel."""
    sigaction = ctypes.CDLL(None).sigaction
    saved = ctypes.create_string_buffer(SIGACTION_ROOM)
    sigaction(number, None, saved)
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)
        sigaction(number, saved, None)


class StagedFile:
    """A file that takes the place of `path` at `commit`, and is removed at `close` otherwise."""

    def __init__(self, path: Path, access: Access) -> None:
        self.path = Path(os.path.realpath(path))
        self._committed = False
        self._check_place()
        self._partial = partial_beside(self.path)
        try:
            self._clear_leftover()
            mode = access.file_mode(new_group(self.path.parent))
            self.fd = os.open(self._partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            raise JitinjectError(
                f"cannot write {path}: {error.strerror}. Choose another place."
            ) from None
        try:
            lock(self.fd, path)
            if not os.fstat(self.fd).st_nlink:  # a rival took it for a leftover, before the lock
                raise _busy(path)
        except BaseException:
            self.close()
            raise

    def _may_be_replaced(self) -> bool:
        return self.path.is_file()

    def _check_place(self) -> None:
        if self.path.exists() and not self._may_be_replaced():
            raise JitinjectError(f"{self.path} is not a regular file. Name a file as the output.")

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
