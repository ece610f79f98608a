"""Writes a tar file that unpacks into one folder."""

import io
import os
import re
import tarfile
import time
from contextlib import ExitStack
from pathlib import PurePosixPath

from jitinject.source import Source

_SUFFIX = re.compile(r"(\.tar)?(\.(gz|tgz|xz|bz2))?$")
GZIP_LEVEL = 3


class Tarball:
    """The name's suffix chooses the compression. What is added twice is stored once."""

    def __init__(self, fd: int, name: str) -> None:
        self._top = PurePosixPath(_SUFFIX.sub("", name, count=1).strip(".") or "profile")
        self._paths: set[str] = set()
        self._contents: dict[bytes, str] = {}
        self._open = ExitStack()
        self._tar = self._open.enter_context(_writer(self._open.enter_context(_file(fd)), name))

    def add(self, path: PurePosixPath | str, content: Source | bytes, same_as: bytes = b"") -> None:
        """Files with one `same_as` have the same content."""
        if not (entry := self._entry(path)):
            return
        if same_as and self._contents.setdefault(same_as, entry.name) != entry.name:
            entry.type, entry.linkname = tarfile.LNKTYPE, self._contents[same_as]
            self._tar.addfile(entry)
        elif isinstance(content, Source):
            entry.size = content.size
            self._tar.addfile(entry, content.as_stream())
        else:
            entry.size = len(content)
            self._tar.addfile(entry, io.BytesIO(content))

    def link(self, path: PurePosixPath, target: str) -> None:
        if entry := self._entry(path):
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            self._tar.addfile(entry)

    def close(self) -> None:
        self._open.close()

    def _entry(self, path: PurePosixPath | str) -> tarfile.TarInfo | None:
        entry = tarfile.TarInfo(str(self._top / path))
        if entry.name in self._paths:
            return None
        self._paths.add(entry.name)
        entry.mode, entry.mtime = 0o600, int(time.time())
        return entry


def _file(fd: int) -> io.BufferedWriter:
    return os.fdopen(fd, "wb", closefd=False)


def _writer(file: io.BufferedWriter, name: str) -> tarfile.TarFile:
    if name.endswith((".gz", ".tgz")):
        return tarfile.open(name="", fileobj=file, mode="w:gz", compresslevel=GZIP_LEVEL)
    if name.endswith(".xz"):
        return tarfile.open(fileobj=file, mode="w:xz")
    if name.endswith(".bz2"):
        return tarfile.open(fileobj=file, mode="w:bz2")
    return tarfile.open(fileobj=file, mode="w")
