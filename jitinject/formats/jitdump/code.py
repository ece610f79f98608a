"""Defines what dumps and perf maps have in common: numbered pieces of code, with their names."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from jitinject.support.arrays import Array, Ints

LARGEST_CODE = 1 << 30
IMPOSSIBLE_CODE = "impossible code, past the limit of 1 GiB in size or of 2^56 in address"
MOST_DAMAGE = 10_000
"""After so many damaged places, the rest of a dump is given up."""
MADE_UP_CODE = 1 << 55
MADE_UP_ENDINGS = MADE_UP_CODE + (1 << 54)
"""Addresses that no process uses: for interpreted frames, and for those that end a stack."""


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
    is_made_up: bool
    """Whether the unwinder made it, to name frames that have no code. No report should list it."""

    def names(self, loads: Sequence[int]) -> list[bytes]: ...

    def bodies(self, loads: Ints) -> list[Body]: ...

    def tiers(self, loads: Ints) -> Array:
        """The `Tier` of each load."""
