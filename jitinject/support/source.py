"""Bytes in an open file, read by position, so that readers and threads can share a descriptor."""

import errno
import io
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

import numpy as np

from jitinject.support.arrays import Bytes, Ints
from jitinject.support.errors import JitinjectError

CHUNK = 1 << 20
DELETED = b" (deleted)"
"""What the kernel adds to the path of a file that is gone."""
STANDARD_STREAM = "-"
WORTH_A_READ = 8192
"""Copying so many bytes takes as long as a system call."""

_CANNOT_COPY_IN_KERNEL = {errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF}

_SIGNATURES = {
    b"PERFILE2": "a perf recording",
    b"2ELIFREP": "a perf recording",
    b"PERFFILE": "a recording by a perf from before 2012",
    b"DTiJ": "a jitdump",
    b"JiTD": "a jitdump",
    b"\x7fELF": "an ELF file",
    b"\x1f\x8b": "a gzip file",
    b"\x28\xb5\x2f\xfd": "a zstd file",
    b"\xfd7zXZ": "an xz file",
    b"BZh": "a bzip2 file",
    b"PK\x03\x04": "a zip file",
    b"\xff\xfe": "a text file in UTF-16",
    b"\xfe\xff": "a text file in UTF-16",
    b"FLR\0": "a Java Flight Recorder file",
}


@dataclass(frozen=True, slots=True)
class Source:
    """`size` bytes of a descriptor from `start` on. Whoever opened the descriptor closes it."""

    name: str
    fd: int
    size: int
    start: int = 0

    def part(self, offset: int, size: int) -> "Source":
        size = max(min(size, self.size - offset), 0)
        return replace(self, start=self.start + offset, size=size)

    def read(self, offset: int, size: int) -> bytes:
        """The bytes at `offset`; fewer than `size` only where the source ends."""
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        data = os.pread(self.fd, size, self.start + offset)
        if len(data) < size:
            raise self._shrank()
        return data

    def read_each(self, offsets: Ints, sizes: Ints) -> list[bytes]:
        """Parts that lie close together are read at once."""
        first = int(offsets.min(initial=self.size, where=sizes > 0))
        span = int((offsets + sizes).max(initial=0, where=sizes > 0)) - first
        extents = zip((offsets - first).tolist(), sizes.tolist(), strict=True)
        if span > min(WORTH_A_READ * len(sizes), 16 * CHUNK):
            return [self.read(first + at, size) if size else b"" for at, size in extents]
        data = self.read(first, span)
        return [data[at : at + size] for at, size in extents]

    def read_array(self, offset: int, size: int) -> Bytes:
        """Like `read`, into a writable array that is aligned for any type."""
        array = np.empty(max(min(size, self.size - offset), 0), np.uint8)
        if os.preadv(self.fd, [array.data], self.start + offset) < len(array):
            raise self._shrank()
        return array

    def copy_to(self, fd: int) -> None:
        """Writes all of it at the position of `fd`, inside the kernel where that is possible."""
        done = 0
        try:
            while done < self.size:
                count = os.copy_file_range(self.fd, fd, self.size - done, self.start + done)
                if not count:
                    break
                done += count
        except OSError as error:
            if error.errno not in _CANNOT_COPY_IN_KERNEL:
                raise
        for offset in range(done, self.size, CHUNK):
            write_all(fd, self.read(offset, CHUNK))

    def save(self, path: Path, mode: int) -> None:
        """Copies it to a new file."""
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            self.copy_to(file.fileno())

    def as_stream(self) -> IO[bytes]:
        return cast(IO[bytes], _Stream(self))

    def describe(self) -> str:
        """What kind of file this is, for a message about the wrong one."""
        head = self.read(0, 512)
        for signature, kind in _SIGNATURES.items():
            if head.startswith(signature):
                return kind
        if not head:
            return "empty"
        if head[257:262] == b"ustar":
            return "a tar file"
        return "a binary file of an unknown kind" if b"\0" in head else "a text file"

    def _shrank(self) -> JitinjectError:
        return JitinjectError(
            f"{self.name} became shorter while it was read. Wait for its writer, or use a copy."
        )


class _Stream(io.RawIOBase):
    """A `Source` as a file object, for tarfile."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._source.read(self._position, size if size >= 0 else self._source.size)
        self._position += len(data)
        return data


def write_all(fd: int, data: bytes | bytearray | memoryview) -> None:
    done = os.write(fd, data)
    while done < len(data):
        done += os.write(fd, memoryview(data)[done:])
