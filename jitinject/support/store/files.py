"""The file layer: every input is read through it, and each distinct file is opened once.

A path is first looked up without opening it, which finds out which file it is, and whether it is
a regular one. A file that is needed again later is held open. When the descriptors for that run
out, it is copied into one nameless file instead, and closed.
"""

import os
import resource
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self, cast

from jitinject.support.errors import EXHAUSTED, Unavailable
from jitinject.support.source import Source
from jitinject.support.store.roots import pid_in_container, resolved_in
from jitinject.support.store.scratch import nameless_file

SPARE_DESCRIPTORS = 40
"""Left for the interpreter, the output, the cache, and the way into a container."""
MOST_HELD = 512
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC
_KINDS = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket"}

Identity = tuple[int, int]


@dataclass(frozen=True)
class Found:
    """A regular file."""

    path: bytes
    pid: int | None
    """The process in whose root the path is meant; None for ours."""
    status: os.stat_result

    @property
    def identity(self) -> Identity:
        return self.status.st_dev, self.status.st_ino

    @property
    def name(self) -> str:
        return ("" if self.pid is None else f"/proc/{self.pid}/root") + os.fsdecode(self.path)


class Files:
    """Open files and remembered look-ups, to share between calls of `inject()`.

    A path is looked up once for as long as this lives, even if that fails. With `recheck`, every
    call looks again, and reads anew what has changed. Close it, or use it in a `with` statement.
    """

    def __init__(self, *, recheck: bool = False) -> None:
        self._layer = FileLayer()
        self._recheck = recheck

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._layer.close()


def layer_for_run(files: Files) -> "FileLayer":
    """Returns the file layer inside `files`, ready for a new run."""
    if files._recheck:
        files._layer.forget_changed()
    return files._layer


class FileLayer:
    def __init__(self) -> None:
        self._found: dict[tuple[bytes, int | None], Found | str] = {}
        self._inner_pids: dict[int, int | None] = {}
        self._open: dict[Identity, Source] = {}
        self._copies: dict[Identity, Source] = {}
        self._unreadable: dict[Identity, str] = {}
        self._spool: int | None = None
        self._rescued: dict[bytes, list[int]] = {}
        self.symfs = b""
        """A folder that holds another machine's files by their paths. They come before ours."""
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._budget = min(max(limit - SPARE_DESCRIPTORS, 4) // 2, MOST_HELD)

    def find(self, path: str | bytes | os.PathLike[str], pid: int | None = None) -> Found:
        """Raises `Unavailable` unless `path` is a regular file, in our root or that of `pid`."""
        path = os.fsencode(path)
        if self.symfs and pid is None and path[:1] == b"/" and os.path.isfile(self.symfs + path):
            path = self.symfs + path
        key = path if pid is not None else _whole(path), pid
        if key not in self._found:
            self._found[key] = self._look_up(path, pid)
        if isinstance(found := self._found[key], str):
            raise Unavailable(found)
        return found if found.path == path else replace(found, path=path)

    def in_container(self, pid: int) -> bool:
        """Whether paths of this process are to be looked up in a root of its own."""
        return self.inner_pid(pid) is not None

    def inner_pid(self, pid: int) -> int | None:
        """Returns the pid that a process in a container knows itself by."""
        if pid not in self._inner_pids:
            self._inner_pids[pid] = pid_in_container(pid)
        return self._inner_pids[pid]

    def hold(self, found: Found) -> Source:
        """Returns the file's content, which stays open for as long as the layer lives."""
        if not self._kept(found):
            self._open[found.identity] = self._opened(found)
            if len(self._open) > self._budget:
                self.settle(found)
        return cast(Source, self._kept(found))

    @contextmanager
    def lend(self, found: Found) -> Iterator[Source]:
        """Opens the file for a caller that needs it only this once."""
        with ExitStack() as stack:
            if not (source := self._kept(found)):
                source = self._opened(found)
                stack.callback(os.close, source.fd)
            yield source

    @property
    def is_full(self) -> bool:
        """Whether the next file to be held would be copied instead."""
        return len(self._open) >= self._budget

    @property
    def copied_bytes(self) -> int:
        return 0 if self._spool is None else os.fstat(self._spool).st_size

    def settle(self, found: Found) -> None:
        """Trades a held file's descriptor for a copy of what it holds now."""
        if found.identity not in self._open or not (source := self._kept(found)):
            return
        if self._spool is None:
            self._spool = nameless_file()
        start = os.lseek(self._spool, 0, os.SEEK_END)
        source.copy_to(self._spool)
        self._copies[found.identity] = replace(source, fd=self._spool, start=start)
        os.close(self._open.pop(found.identity).fd)

    def keep(self, path: bytes, pid: int) -> Found:
        """Holds a file of a live container, so that later look-ups find it when that has gone."""
        found = self._look_up(path, pid)
        if isinstance(found, str):
            raise Unavailable(found)
        self.hold(found)
        self._found[path, pid] = found
        if self._inner_pids.get(pid) is None:
            self._inner_pids[pid] = pid_in_container(pid) or pid
        return found

    def rescue(self, path: bytes, fd: int) -> None:
        """Takes over a file that was at `path`, and has been removed or replaced."""
        self._rescued.setdefault(path, []).append(fd)

    def rescued(self, path: bytes) -> list[bytes]:
        """Returns paths that lead to those files, for other processes too."""
        return [b"/proc/%d/fd/%d" % (os.getpid(), fd) for fd in self._rescued.get(path, ())]

    def forget_changed(self) -> None:
        before = self._found
        self._found = {}
        self._inner_pids = {}
        self._unreadable = {}
        for key, old in before.items():
            if isinstance(old, Found) and _version(self._look_up(*key)) != _version(old):
                self._copies.pop(old.identity, None)
                if source := self._open.pop(old.identity, None):
                    os.close(source.fd)

    def close(self) -> None:
        descriptors = [source.fd for source in self._open.values()] + [self._spool]
        descriptors += [fd for own in self._rescued.values() for fd in own]
        self._rescued = {}
        self._found = {}
        self._open = {}
        self._copies = {}
        self._spool = None
        for fd in descriptors:
            if fd is not None:
                os.close(fd)

    def _kept(self, found: Found) -> Source | None:
        if source := self._open.get(found.identity):  # it may have grown
            return replace(source, name=found.name, size=os.fstat(source.fd).st_size)
        copy = self._copies.get(found.identity)
        return copy and replace(copy, name=found.name)

    def _look_up(self, path: bytes, pid: int | None) -> Found | str:
        try:
            with _way_to(path, pid) as (folder, name):
                status = os.stat(name, dir_fd=folder, follow_symlinks=folder is None)
        except (OSError, ValueError) as error:
            return _reason(error)
        if stat.S_ISREG(status.st_mode):
            return Found(path, pid, status)
        return f"it is {_KINDS.get(stat.S_IFMT(status.st_mode), 'a device')}, not a regular file"

    def _opened(self, found: Found) -> Source:
        if found.identity not in self._unreadable:
            try:
                with _way_to(found.path, found.pid) as (folder, name):
                    fd = os.open(name, _READ | os.O_NOFOLLOW * (folder is not None), dir_fd=folder)
            except OSError as error:
                self._unreadable[found.identity] = _reason(error)
            else:
                status = os.fstat(fd)
                if os.path.samestat(status, found.status) and stat.S_ISREG(status.st_mode):
                    return Source(found.name, fd, status.st_size)
                os.close(fd)
                self._unreadable[found.identity] = "it was replaced by another file"
        raise Unavailable(self._unreadable[found.identity])


def _whole(path: bytes) -> bytes:
    """Makes a path absolute: the working folder may change between calls that share their files."""
    if path and not path.startswith(b"/"):
        with suppress(FileNotFoundError):  # the working folder has been removed
            return os.path.join(os.getcwdb(), path)
    return path


@contextmanager
def _way_to(path: bytes, pid: int | None) -> Iterator[tuple[int | None, bytes]]:
    if pid is None:
        yield None, path
    else:
        with resolved_in(f"/proc/{pid}/root", path) as place:
            yield place


def _reason(error: OSError | ValueError) -> str:
    if not isinstance(error, OSError):
        return "that is no path"
    if error.errno in EXHAUSTED:
        raise error
    return (error.strerror or str(error)).lower()


def _version(found: Found | str) -> tuple[object, ...]:
    if isinstance(found, str):
        return ()
    return found.identity, found.status.st_size, found.status.st_mtime_ns, found.status.st_ctime_ns
