"""Where code came from, for a runtime whose programs are often generated from other sources."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from jitinject.errors import Unavailable
from jitinject.report import Notice
from jitinject.store.files import FileLayer

LARGEST_TEXT = 128 << 20


class Text(NamedTuple):
    content: bytes
    modified: float
    """On the wall clock, in seconds."""


Read = Callable[[bytes], Text]
"""Reads a path as a recorded process meant it, or raises `Unavailable`."""


class TooLarge(Unavailable):
    """The file is there, but beyond `LARGEST_TEXT`."""


class Origins(Protocol):
    """What it cannot trace back it returns as it is. Lines and columns count from 1."""

    def method(self, stable_name: bytes) -> bytes:
        """The name with the function's original name, file and line."""

    def traces(self, path: bytes) -> bool:
        """Whether `position` may know better for this file."""

    def position(self, path: bytes, line: int, column: int) -> tuple[bytes, int]:
        """The original file and line."""


OriginsFactory = Callable[[Read, float, Callable[[Notice], None]], Origins]
"""Takes a way to read, the wall-clock time at which the recording ended, and a way to warn."""


def reader(files: FileLayer, container: int | None) -> Read:
    """`container` is the process in whose root paths are meant; None for ours."""

    def read(path: bytes) -> Text:
        found = files.find(path, container)
        with files.lend(found) as source:
            if source.size > LARGEST_TEXT:
                raise TooLarge(f"it is larger than {LARGEST_TEXT >> 20} MiB")
            return Text(source.read(0, source.size), found.status.st_mtime)

    return read
