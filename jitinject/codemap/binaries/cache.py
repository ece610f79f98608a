"""A build-id cache in perf's layout, with a bound on its size.

The folder may be shared with perf, so a ledger says what is ours: `DIR/.jitinject/ID` is a link to
each entry's file, and the link's time is that of the last use. A ledger link is made before its
entry and removed after it, so whatever a killed run leaves is on the ledger, and the next run
clears it. All changes happen under one lock, and room is made before a file is copied.
"""

import fcntl
import os
import re
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from jitinject.codemap.binaries import layout
from jitinject.formats.elf import ElfFile
from jitinject.support.errors import EXHAUSTED, JitinjectError, Unavailable
from jitinject.support.source import Source

DEFAULT_SIZE = 10**9
LEDGER = ".jitinject"
_BUILD_ID = re.compile(r"([0-9a-f]{2}){2,20}")


def home() -> Path:
    """Our folder among the user's caches."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(base) if os.path.isabs(base) else Path.home() / ".cache") / "jitinject"


def default_folder() -> Path:
    return home() / "buildid"


class Entry(NamedTuple):
    build_id: str
    file: PurePosixPath
    """Below the cache's folder."""
    size: int
    used: float

    @property
    def path(self) -> str:
        """Where the binary was when it was recorded."""
        folder = str(self.file.parent.parent)
        return folder if folder.startswith("[") else f"/{folder}"


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None, size: int = DEFAULT_SIZE) -> None:
        self.folder = Path(os.path.abspath(folder or default_folder()))
        self.size = size
        self._entries: dict[str, Entry] = {}
        """Known while the lock is held; the least recently used come first."""

    def file_of(self, build_id: bytes) -> Path | None:
        """The binary, if the folder holds the whole of it."""
        entry = self.folder / layout.link_path(build_id)
        for path in (entry / "elf", entry / "vdso", entry):  # old versions of perf link to the file
            with suppress(OSError, Unavailable):
                if path.is_file():
                    with path.open("rb") as file:
                        content = Source(str(path), file.fileno(), path.stat().st_size)
                        return path if ElfFile(content).is_whole() else None
        return None

    @contextmanager
    def locked(self, create: bool = True) -> Iterator["Cache"]:
        """The methods below need the lock."""
        ledger = self.folder / LEDGER
        if not create and not ledger.is_dir():
            yield self
            return
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            ledger.mkdir(exist_ok=True)
            fd = os.open(ledger, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            raise JitinjectError(
                f"cannot use {self.folder} as the cache: {error.strerror}. "
                "Choose another folder with --cache-dir."
            ) from None
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            entries = filter(None, map(self._checked, filter(_BUILD_ID.fullmatch, os.listdir(fd))))
            self._entries = {one.build_id: one for one in sorted(entries, key=lambda one: one.used)}
            yield self
        finally:
            os.close(fd)

    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def touch(self, build_id: bytes) -> bool:
        """Marks a binary as used, and says whether the folder holds it, by our doing or not.

        An entry of ours that was cut short, as by a power cut, is removed to be made again.
        """
        whole = self.file_of(build_id) is not None
        if entry := self._entries.pop(build_id.hex(), None):
            if whole:
                os.utime(self.folder / LEDGER / entry.build_id, follow_symlinks=False)
                self._entries[entry.build_id] = entry
            else:
                self._remove(entry.build_id, entry.file)
        return whole

    def add(self, path: bytes, build_id: bytes, content: Source, spare: set[str]) -> None:
        """Makes room, though not by removing the ids in `spare`; raises `Unavailable` if none."""
        spared = sum(entry.size for entry in self._entries.values() if entry.build_id in spare)
        if spared + content.size > self.size:
            raise Unavailable("it does not fit into --cache-size")
        self.prune(self.size - content.size, spare)
        file = layout.entry_folder(path, build_id) / layout.entry_name(path)
        link = self.folder / layout.link_path(build_id)
        if not self._inside(file) or any(map(os.path.lexists, (self.folder / file, link))):
            raise Unavailable("something else is in its place")
        (self.folder / LEDGER / build_id.hex()).symlink_to(f"../{file}")
        try:
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            content.save(_partial(self.folder / file), 0o600)
            _partial(self.folder / file).rename(self.folder / file)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(layout.link_target(file.parent))  # only now is the entry whole
        except BaseException as error:
            self._remove(build_id.hex(), file)
            if isinstance(error, OSError) and error.errno not in EXHAUSTED:
                raise Unavailable(str(error.strerror).lower()) from None
            raise
        self._entries[build_id.hex()] = Entry(build_id.hex(), file, content.size, time.time())

    def prune(self, size: int, spare: Container[str] = ()) -> list[Entry]:
        """Removes the least recently used entries until the rest fit into `size`."""
        total = sum(entry.size for entry in self._entries.values())
        removed = []
        for entry in self.entries():
            if total > size and entry.build_id not in spare:
                self._remove(entry.build_id, entry.file)
                removed.append(self._entries.pop(entry.build_id))
                total -= entry.size
        return removed

    def _inside(self, file: PurePosixPath) -> bool:
        """Whether the way to a file has no link and no `..` in it."""
        return os.path.realpath(self.folder / file.parent) == str(
            self.folder.resolve() / file.parent
        )

    def _checked(self, build_id: str) -> Entry | None:
        """The entry of a ledger link, if that is whole; otherwise its remains are removed."""
        note = self.folder / LEDGER / build_id
        file = PurePosixPath(os.readlink(note).removeprefix("../") if note.is_symlink() else "")
        if file.is_absolute() or file.parent.name != build_id or not self._inside(file):
            return None
        link = self.folder / layout.link_path(bytes.fromhex(build_id))
        if link.exists() and (self.folder / file).is_file():
            return Entry(build_id, file, (self.folder / file).stat().st_size, note.lstat().st_mtime)
        self._remove(build_id, file)
        return None

    def _remove(self, build_id: str, file: PurePosixPath) -> None:
        link = layout.link_path(bytes.fromhex(build_id))
        with suppress(OSError):
            if os.readlink(self.folder / link) == layout.link_target(file.parent):
                (self.folder / link).unlink()
        for remains in (self.folder / file, _partial(self.folder / file)):
            with suppress(FileNotFoundError, NotADirectoryError):
                remains.unlink()
        for folder in (*file.parents[:-1], *link.parents[:-1]):
            with suppress(OSError):
                (self.folder / folder).rmdir()
        (self.folder / LEDGER / build_id).unlink()


def _partial(file: Path) -> Path:
    return file.with_name(".jitinject-partial")
