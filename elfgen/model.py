"""What goes into an ELF file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from elfgen.layouts import MACHINES_OF_32_BITS, Layouts, layouts_for

Column = Sequence[int] | NDArray[np.integer]


@dataclass(frozen=True)
class Target:
    """The processor that runs the code. `bits` defaults to the machine's usual width."""

    machine: int
    big_endian: bool = False
    bits: int | None = None

    @cached_property
    def layouts(self) -> Layouts:
        usual = 32 if self.machine in MACHINES_OF_32_BITS else 64
        return layouts_for(self.bits or usual, self.big_endian)


@dataclass(frozen=True, slots=True)
class Lines:
    """From `offsets[i]` on, the code stems from line `numbers[i]` of `paths[files[i]]`.

    Rows may come in any order. Those outside the code are left out; of two at one offset the
    later counts.
    """

    offsets: Column
    numbers: Column
    files: Column
    paths: Sequence[bytes]


@dataclass(frozen=True, slots=True)
class Function:
    """A named run of machine code."""

    name: bytes
    size: int
    code: bytes | None = None
    """`size` bytes, or None where they are unknown."""
    offset: int = 0
    """The distance from `TEXT_OFFSET`, for files with several functions."""
    lines: Lines | None = None
    eh_frame: bytes = b""
    """Call frame information, written as if it lay at the code's end rounded up to 8."""
    column: int = 0
    """The column of every line row. hotspot tells code at one address apart by it."""
