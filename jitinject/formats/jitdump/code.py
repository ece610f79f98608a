"""Defines what dumps and perf maps have in common: numbered pieces of code, with their names."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from jitinject.support.arrays import Array, Ints

DUMP_NAME = re.compile(rb"jit-(?:\d{1,10}-)?(\d{1,10})\.dump")
"""JavaScriptCore puts a tid before the pid."""
LARGEST_CODE = 1 << 30
IMPOSSIBLE_CODE = "impossible code, past the limit of 1 GiB in size or of 2^56 in address"
MOST_DAMAGE = 10_000
"""After so many damaged places, the rest of a dump is given up."""


class Tier(IntEnum):
    """How far a runtime has compiled a piece of code."""

    UNKNOWN = 0
    INTERPRETED = 1
    BASELINE = 2
    OPTIMIZED = 3


class Damage(NamedTuple):
    offset: int
    size: int
    what: str


class SourceLine(NamedTuple):
    method: bytes
    file: bytes | None
    line: int
    """0 if it is not known."""


class Body(NamedTuple):
    """The parts of a load that stay on disk until they are needed."""

    name: bytes
    code: bytes | None = None
    debug_info: bytes = b""
    """The whole record."""
    eh_frame: bytes = b""


class CodeFile(Protocol):
    """A file that describes pieces of code, which are known by their number in it."""

    name: str
    addresses: Ints
    sizes: Array
    indices: Array
    """The runtime's own numbers."""
    damage: list[Damage]

    def names(self, loads: Sequence[int]) -> list[bytes]: ...

    def bodies(self, loads: Ints) -> list[Body]: ...

    def tiers(self, loads: Ints) -> Array:
        """The `Tier` of each load."""


def is_dump_path(path: bytes) -> bool:
    return bool(DUMP_NAME.fullmatch(path.rpartition(b"/")[2]))
