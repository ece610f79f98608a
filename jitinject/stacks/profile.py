"""What a recording comes to: its distinct stacks, and how much each thread spent in each."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise, repeat
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from jitinject.arrays import Array, Ints
from jitinject.report import Notice

T = TypeVar("T", bound=Hashable)

NUMBER = np.dtype(np.uint32)
"""A stack is kept as the bytes of such numbers, from the outermost caller to the sampled code."""


class Code(StrEnum):
    """The kinds of code that a frame can lie in."""

    JIT = "jit"
    INLINED = "inlined"
    NATIVE = "native"
    KERNEL = "kernel"
    UNKNOWN = "unknown"


class Method(NamedTuple):
    name: str
    binary: str = ""
    """Tells native functions of one name apart; JIT code has none."""


class Frame(NamedTuple):
    method: Method
    code: Code
    file: str = ""
    line: int = 0


class Thread(NamedTuple):
    pid: int
    process: str
    tid: int
    name: str


class Numbering(dict[T, int], Generic[T]):
    """Gives each value that it is asked for the next free number. Its keys are in that order."""

    def __missing__(self, value: T) -> int:
        number = self[value] = len(self)
        return number

    def of(self, values: Iterable[T]) -> Ints:
        """The number of each, without a Python step: `len` is asked anew for every value."""
        return np.fromiter(map(self.setdefault, values, map(len, repeat(self))), np.int64)


class Tallies(NamedTuple):
    """Columns of a table: so many samples of an event found a thread in a stack."""

    stack: Ints
    thread: Ints
    event: Ints
    samples: Ints
    weight: Ints
    """The sum of their periods."""

    def where(self, rows: Array) -> "Tallies":
        return Tallies(*(column[rows] for column in self))

    @classmethod
    def summed(cls, parts: Sequence["Tallies"]) -> "Tallies":
        """The rows of all parts, with one row for each stack, thread and event."""
        rows = cls(*map(np.concatenate, zip(*parts, strict=True)))
        rows = rows.where(np.lexsort((rows.event, rows.thread, rows.stack)))
        keys = rows[:3]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
        sums = (np.add.reduceat(column, firsts) for column in (rows.samples, rows.weight))
        return cls(*(key[firsts] for key in keys), *sums)


@dataclass(frozen=True)
class Stacks:
    """Stacks end to end: stack `i` is `numbers[bounds[i] : bounds[i + 1]]`. None is empty."""

    numbers: Array
    bounds: Ints

    @classmethod
    def joined(cls, stacks: Sequence[bytes]) -> "Stacks":
        ends = np.append(0, np.fromiter(map(len, stacks), np.int64).cumsum() // NUMBER.itemsize)
        return cls(np.frombuffer(b"".join(stacks), NUMBER), ends)

    def each(self) -> list[bytes]:
        data, bounds = self.numbers.tobytes(), self.bounds * NUMBER.itemsize
        return [data[start:end] for start, end in pairwise(bounds.tolist())]

    def translated(self, table: Ints) -> "Stacks":
        """With `table[number]` for each number."""
        return Stacks(table.astype(NUMBER)[self.numbers], self.bounds)

    @cached_property
    def innermost(self) -> Array:
        return self.numbers[self.bounds[1:] - 1]


@dataclass(frozen=True)
class Origin:
    """What was recorded. A field is empty where the recording does not say."""

    file: str
    command: str
    host: str
    began: str
    """As in ISO 8601."""
    seconds: float


@dataclass(frozen=True)
class Profile:
    origin: Origin
    frames: list[Frame]
    stacks: Stacks
    """Of frame numbers; distinct and sorted, so that neighbours begin alike."""
    threads: list[Thread]
    events: list[str]
    tallies: Tallies
    deepest: int = 0
    """The frames after which the kernel cut a call chain; 0 for other stacks."""
    lost: int = 0
    """Records for which the kernel had no room."""
    lacks_inlined_frames: bool = False
    missing_files: Sequence[str] = ()
    """ELF files with sampled JIT code."""
    missing_binaries: Sequence[str] = ()
    """Native ones with sampled code."""
    warnings: tuple[Notice, ...] = ()

    def sampled_events(self) -> list[str]:
        return [self.events[number] for number in np.flatnonzero(np.bincount(self.tallies.event))]

    def tallies_of(self, event: str) -> Tallies:
        return self.tallies.where(
            np.array([one == event for one in self.events])[self.tallies.event]
        )


def merged(stacks: Iterable[bytes]) -> tuple[Stacks, Ints]:
    """The distinct stacks in sorted order, and the place of each given one among them."""
    numbering = Numbering[bytes]()
    numbers, distinct = numbering.of(stacks), list(numbering)
    order = sorted(range(len(distinct)), key=distinct.__getitem__)
    return Stacks.joined([distinct[number] for number in order]), np.argsort(order)[numbers]
