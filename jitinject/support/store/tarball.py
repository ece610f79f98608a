"""Writes a tar file that unpacks into one folder."""

import io
import os
import re
import tarfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO

import zstandard

from jitinject.support.errors import JitinjectError
from jitinject.support.source import Source

_SUFFIX = re.compile(r"(\.tar)?(\.t?(gz|xz|bz2|zst))?$", re.IGNORECASE)
_NOT_WRITTEN = (".zip", ".7z", ".rar", ".lz", ".lz4", ".lzma", ".lzo", ".br", ".z", ".tbz")
GZIP_LEVEL = 3


class Tarball:
    """The name's suffix chooses the compression. What is added twice is stored once."""

    def __init__(self, fd: int, name: str) -> None:
        self._top = PurePosixPath(_SUFFIX.sub("", name, count=1).strip(".") or "profile")
        self._paths: set[str] = set()
        self._contents: dict[bytes, str] = {}
        self._open = ExitStack()
        self._tar = self._open.enter_context(_writer(fd, name))

    def add(self, path: PurePosixPath | str, content: Source | bytes, same_as: bytes = b"") -> None:
        """Files with one `same_as` have the same content."""
        if not (entry := self._entry(path)):
            return
        if same_as and self._contents.setdefault(same_as, entry.name) != entry.name:
            entry.type = tarfile.LNKTYPE
            entry.linkname = self._contents[same_as]
            self._tar.addfile(entry)
        elif isinstance(content, Source):
            entry.size = content.size
            self._tar.addfile(entry, content.as_stream())
        else:
            entry.size = len(content)
            self._tar.addfile(entry, io.BytesIO(content))

    def link(self, path: PurePosixPath, target: str) -> None:
        if entry := self._entry(path):
            entry.type = tarfile.SYMTYPE
            entry.linkname = target
            self._tar.addfile(entry)

    def close(self) -> None:
        self._open.close()

    def _entry(self, path: PurePosixPath | str) -> tarfile.TarInfo | None:
        entry = tarfile.TarInfo(str(self._top / path))
        if entry.name in self._paths:
            return None
        self._paths.add(entry.name)
        entry.mode = 0o600
        entry.mtime = int(time.time())
        return entry


@contextmanager
def _writer(fd: int, name: str) -> Iterator[tarfile.TarFile]:
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise JitinjectError(
            f"cannot write {name}: an archive is a tar file. "
            "End its name with .tar, .tar.gz, .tar.zst, .tar.xz or .tar.bz2."
        )
    with ExitStack() as stack:
        file = stack.enter_context(os.fdopen(fd, "wb", closefd=False))
        yield stack.enter_context(_tar_file(file, suffix, stack))


def _tar_file(file: IO[bytes], suffix: str, stack: ExitStack) -> tarfile.TarFile:
    if suffix in (".gz", ".tgz"):
        return tarfile.open(name="", fileobj=file, mode="w:gz", compresslevel=GZIP_LEVEL)
    if suffix in (".xz", ".txz"):
        return tarfile.open(fileobj=file, mode="w:xz")
    if suffix in (".bz2", ".tbz2"):
        return tarfile.open(fileobj=file, mode="w:bz2")
    if suffix in (".zst", ".tzst"):
        packer = zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False)
        return tarfile.open(fileobj=stack.enter_context(packer), mode="w|")
    return tarfile.open(fileobj=file, mode="w")
