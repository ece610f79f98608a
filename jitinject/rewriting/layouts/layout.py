"""The interface of a layout: sampled code in, ELF files and their mappings out.

A layout is a module with a function `place` of the type `Layout`. What all layouts need besides,
such as the region map, is added by `planner.py`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from elfgen.writer import Module
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.layouts.redirects import Redirects
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import Array
from jitinject.symbols.functions import Readers
from jitinject.symbols.jit_code import JitSymbols


class SampledCode(NamedTuple):
    survey: Survey
    selections: Sequence[Selection]
    """Of the processes that can see JIT code."""
    symbols: JitSymbols
    everything: bool
    """Code without hits is to be shown too."""

    @property
    def readers(self) -> Readers:
        return self.symbols.readers


class PlannedFiles(Protocol):
    """Planned files, known by their number. Their content stays on disk until it is written."""

    def __len__(self) -> int: ...

    def names(self, numbers: Array) -> list[str]: ...

    def batches(self) -> list[range]:
        """All numbers in order, in runs whose content fits into memory."""

    def content(self, batch: range) -> Iterator[Module]: ...


class Placement(NamedTuple):
    files: PlannedFiles
    mappings: list[Array]
    """For each selection its `NEW_MAPPING`s, in order of time."""
    loads: list[int]
    """For each selection, how many different loads those show."""
    redirects: Redirects | None = None
    """How samples are to change, if they are."""


Layout = Callable[[SampledCode], Placement]
