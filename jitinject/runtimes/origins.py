"""Declares how a runtime traces generated code back to its sources, as source maps allow."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

from jitinject.runtimes.v8.script_text import ScriptText
from jitinject.support.errors import Unavailable
from jitinject.support.report import Notice
from jitinject.support.store.files import FileLayer

LARGEST_TEXT = 128 << 20


class TextFile(NamedTuple):
    """A script or a source map on disk."""

    identity: Hashable
    """The same for all paths that lead to the file."""
    modified: float
    """On the wall clock, in seconds."""
    content: Callable[[], bytes]
    """Reads it, or raises `Unavailable`."""


Read = Callable[[bytes], TextFile]
"""Finds a path as a recorded process meant it, or raises `Unavailable`."""


class TooLarge(Unavailable):
    """The file is there, but beyond `LARGEST_TEXT`."""


class TracedScript(Protocol):
    """A script with its source map. Lines and columns count from 0; None is "not mapped"."""

    def method(self, name: bytes, line: int, column: int) -> bytes | None:
        """Returns the stable name of the function that begins there, in its original terms."""

    def position(self, line: int, column: int) -> tuple[bytes, int] | None:
        """Returns the original file and line."""


class Origins(Protocol):
    """Traces names and lines, and returns others unchanged. Lines and columns count from 1."""

    def __hash__(self) -> int: ...

    def method(self, stable_name: bytes) -> bytes:
        """Returns the name with the function's original name, file and line."""

    def traces(self, path: bytes) -> bool:
        """Says whether this file has a source map."""

    def position(self, path: bytes, line: int, column: int) -> tuple[bytes, int]:
        """Returns the original file and line."""

    def compiled(self, path: bytes, text: ScriptText) -> TracedScript | None:
        """Traces a script by the text that the runtime compiled, whatever its file holds now."""


OriginsFactory = Callable[[Read, float, Callable[[Notice], None]], Origins]
"""Takes a way to read, the wall-clock time at which the recording ended, and a way to warn."""


def reader(files: FileLayer, container: int | None) -> Read:
    """Returns a `Read` for paths in the root of the process `container`, or in ours for None."""

    def read(path: bytes) -> TextFile:
        found = files.find(path, container)

        def content() -> bytes:
            with files.lend(found) as source:
                if source.size > LARGEST_TEXT:
                    raise TooLarge(f"it is larger than {LARGEST_TEXT >> 20} MiB")
                return source.read(0, source.size)

        return TextFile(found.identity, found.status.st_mtime, content)

    return read
