"""A recording in the one form that the rest of the program sees, whatever perf wrote."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jitinject.formats.perfdata.events import Events
from jitinject.formats.perfdata.features import Features
from jitinject.support.source import Source


class ThreadIdentity(NamedTuple):
    pid: int
    name: str


@dataclass(frozen=True)
class Recording:
    name: str
    order: str
    """The byte order, as `struct` writes it."""
    events: Events
    features: Features
    stream: Source
    """The records, uncompressed."""
    form: str = "file"
    compressed: bool = False
    unfinished: bool = False
    """perf did not get to close it."""
    preamble: bytes = b""
    """Of a file: all that precedes the records, which an output repeats as it is."""
    bitmap_word: str = "Q"
    closing_feature: bytes = field(default=b"", repr=False)
    """Of a pipe: the record that ends the features; its number differs between versions."""
    kernel_files: dict[str, Source] = field(default_factory=dict)
    """Of `perf record --kcore`: the copies of the kernel, by their path in the folder."""
    with_copies: Source | None = None
    """The compressed records, if `stream` lacks their copied stacks. Only unwinding reads them."""
    previous_end: int = 0
    """Of a later piece of `--switch-output`: the latest time in the pieces before it."""
    inherited_threads: dict[int, ThreadIdentity] = field(default_factory=dict)
    """Of such a piece: by tid, the threads that lived at that time."""
