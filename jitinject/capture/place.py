"""The place of a recording: one `record` at a time writes it, and the last one is kept."""

import fcntl
import os
import re
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jitinject.capture.leftovers import is_named_like_one
from jitinject.support.errors import JitinjectError, explained
from jitinject.support.store.places import TIDY

_LOCK = struct.Struct("hhqqi4x")
"""struct flock: kind, whence, start, length, pid."""


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Locks a byte of the folder that stands for the name. That leaves no file behind."""

    def lock(kind: int) -> bytes:
        return _LOCK.pack(kind, os.SEEK_SET, zlib.crc32(os.fsencode(output.name)), 1, 0)

    with explained(f"creating {output}"):
        try:
            tempfile.TemporaryFile(dir=output.parent).close()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(output.parent.absolute())) from None
        folder = os.open(output.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.fcntl(folder, fcntl.F_OFD_SETLK, lock(fcntl.F_RDLCK))
            other = fcntl.fcntl(folder, fcntl.F_OFD_GETLK, lock(fcntl.F_WRLCK))
            if _LOCK.unpack(other)[0] != fcntl.F_UNLCK:
                raise JitinjectError(
                    f"another `jitinject record` is writing {output}. "
                    "Wait for it, or choose another name with -o."
                )
        yield
    finally:
        os.close(folder)


def dumps_of(output: Path) -> Path:
    return output.with_name(output.name + TIDY)


def make_way(output: Path) -> None:
    """Renames an earlier recording to NAME.old, as perf would, and its dumps with it.

    Earlier pieces keep their names, and so need the dumps where they are.
    """
    old = output.with_name(output.name + ".old")
    if not output.is_file() or not output.stat().st_size:
        return
    if old.is_dir():
        raise JitinjectError(f"{old} is in the way of the earlier {output}. Move it away.")
    output.replace(old)
    if dumps_of(old).is_symlink() or recordings_at(output):
        return
    with suppress(OSError):
        for path in dumps_of(old).iterdir():
            if is_named_like_one(path.name):
                path.unlink()
        dumps_of(old).rmdir()
    with suppress(OSError):
        dumps_of(output).rename(dumps_of(old))


def recordings_at(output: Path) -> dict[Path, tuple[int, int]]:
    """Finds the output and its time-stamped pieces, except empty ones, with their versions."""
    found = {}
    for name in sorted(os.listdir(output.parent)):
        if re.fullmatch(re.escape(output.name) + r"(\.\d{16})?", name):
            with suppress(FileNotFoundError):
                if (status := output.with_name(name).stat()).st_size:
                    found[output.with_name(name)] = status.st_ino, status.st_mtime_ns
    return found
