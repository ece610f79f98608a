"""A layer: the code that one file gives one process, at its addresses and in order of time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jitinject.formats.jitdump.code import CodeFile
from jitinject.support.arrays import Array, Ints, Mask, distinct, ranges
from jitinject.support.arrays.ownership import Ownership

VACATED = -1
"""In place of a load: from this birth on the range holds no code that we know."""
NOWHERE = -1
"""In place of an address."""


@dataclass(frozen=True, eq=False)
class Layer:
    file: int
    """The number of the dump or perf map."""
    loads: Array
    starts: Ints
    sizes: Array
    births: Ints
    shared: bool = False
    """In memory that forks share, so they also see the code that comes after the fork."""
    fallback: bool = False
    """Without times, like a perf map, and only for what no other layer names."""
    is_punctual: bool = False
    """Whether no code of it is reported late."""
    moved_from: Ints | None = None
    """Where each row's code was before, or `NOWHERE`; until `moves.py` has added vacancies."""

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.starts, self.starts + self.sizes, self.births)

    @cached_property
    def vacancies(self) -> Ints:
        return np.flatnonzero(self.loads == VACATED)

    def rows(self, wanted: Ints | Mask) -> "Layer":
        columns = ["loads", "starts", "sizes", "births"]
        if self.moved_from is not None:
            columns.append("moved_from")
        return replace(self, **{name: getattr(self, name)[wanted] for name in columns})


def perf_map_layer(number: int, perf_map: CodeFile) -> Layer:
    loads = np.arange(len(perf_map.addresses), dtype=np.int32)
    births = np.zeros(len(loads), np.int64)
    return Layer(number, loads, perf_map.addresses, perf_map.sizes, births, fallback=True)


def timeless_layer(number: int, code: CodeFile) -> Layer:
    """Returns the layer for code that is there at all times."""
    return replace(perf_map_layer(number, code), fallback=False)


def without_times(layer: Layer) -> Layer:
    """Returns the layer for unusable times. An address with several owners goes to none."""
    starts = np.sort(layer.starts)
    ends = np.sort(layer.starts + layer.sizes)
    edges = distinct(np.concatenate([starts, ends]))
    owners = starts.searchsorted(edges[:-1], "right") - ends.searchsorted(edges[:-1], "right")
    _, starts, ends = ranges.rejoin(np.zeros_like(owners), edges[:-1], edges[1:], owners > 1)
    return replace(
        layer,
        loads=np.append(layer.loads, np.full(len(starts), VACATED)),
        starts=np.append(layer.starts, starts),
        sizes=np.append(layer.sizes, ends - starts),
        births=np.append(layer.births, np.repeat(layer.births[-1:], len(starts))),
        moved_from=None,
    )


def as_fallback(layer: Layer) -> Layer:
    """Returns the layer for code of unknown processes: where only one piece ever lay."""
    ends = layer.starts + layer.sizes
    alone = layer.rows(ranges.overlapping(layer.starts, ends, layer.starts, ends) == 1)
    return replace(alone, births=np.zeros_like(alone.births), fallback=True, moved_from=None)
