"""Turns a dump or a perf map into layers: pieces of code at their addresses, in order of time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jitinject.arrays import Array, Ints, Mask, distinct, groups, ranges
from jitinject.arrays.ownership import Ownership
from jitinject.discovery.catalog import DumpUse
from jitinject.discovery.clocks import Clock
from jitinject.jitdump.code import CodeFile
from jitinject.jitdump.dump import Dump
from jitinject.perfdata.memory import extents
from jitinject.perfdata.processes import Process, Processes

VACATED = -1
"""In place of a load: from this birth on the range holds no code that we know."""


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
    """A perf map: without times, and only for what no dump names."""

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.starts, self.starts + self.sizes, self.births)

    @cached_property
    def vacancies(self) -> Ints:
        return np.flatnonzero(self.loads == VACATED)

    def rows(self, wanted: Ints | Mask) -> "Layer":
        columns = ("loads", "starts", "sizes", "births")
        return replace(self, **{name: getattr(self, name)[wanted] for name in columns})


def perf_map_layer(number: int, perf_map: CodeFile) -> Layer:
    loads = np.arange(len(perf_map.addresses), dtype=np.int32)
    births = np.zeros(len(loads), np.int64)
    return Layer(number, loads, perf_map.addresses, perf_map.sizes, births, fallback=True)


def dump_layers(use: DumpUse, processes: Processes) -> Iterator[tuple[Process, Layer]]:
    """A dump's code is its announcer's, but for what forks wrote about memory of their own."""
    announcer, number, dump, clock, announcers = use
    layer, writers = _history(number, dump, clock)
    arenas = [one for one in announcer.memory() if one.shared and one.anonymous]
    shared = ranges.covered(layer.starts, *extents(arenas)[:2])
    own = ~shared
    by_others = np.flatnonzero(own & (writers != dump.pid) & (writers != announcer.pid))
    for pid, among in groups(writers[by_others]):
        rows = by_others[among]
        own[rows] = pid not in announcers
        for process, share in processes.split(pid, layer.births[rows]):
            if any(forebear is announcer for forebear, _ in process.lineage()):
                own[rows[share]] = False
                yield process, _finished(layer.rows(rows[share]), clock)
    if shared.any():
        yield announcer, _finished(replace(layer.rows(shared), shared=True), clock)
    if own.any():
        yield announcer, _finished(layer if own.all() else layer.rows(own), clock)


def _history(number: int, dump: Dump, clock: Clock) -> tuple[Layer, Array]:
    """All loads and moves, and the pid that wrote each. A move vacates, then occupies."""
    loads, moves, moved = dump.loads, dump.moves, dump.index.moved
    numbers = np.arange(len(loads), dtype=np.int32)
    layer = Layer(number, numbers, loads.address, loads.code_size, clock.convert(loads.time))
    writers, offsets = loads.pid, loads.offset
    if len(moves):
        sizes, times = loads.code_size[moved], clock.convert(moves.time)
        layer = Layer(
            number,
            np.concatenate([numbers, np.full(len(moves), VACATED), moved], dtype=np.int32),
            np.concatenate([layer.starts, moves.old_address, moves.address]),
            np.concatenate([layer.sizes, sizes, sizes]),
            np.concatenate([layer.births, times, times]),
        )
        writers = np.concatenate([writers, moves.pid, moves.pid])
        offsets = np.concatenate([offsets, moves.offset, moves.offset])
    if not len(moves) and np.all(layer.births[1:] >= layer.births[:-1]):
        return layer, writers
    order = np.lexsort((offsets, layer.births))
    return layer.rows(order), writers[order]


def _finished(layer: Layer, clock: Clock) -> Layer:
    return layer if clock.usable else _only_undisputed(layer)


def _only_undisputed(layer: Layer) -> Layer:
    """Without times, an address that had several owners is given to none of them."""
    layer = layer.rows(layer.loads != VACATED)
    starts, ends = np.sort(layer.starts), np.sort(layer.starts + layer.sizes)
    edges = distinct(np.concatenate([starts, ends]))
    owners = starts.searchsorted(edges[:-1], "right") - ends.searchsorted(edges[:-1], "right")
    _, starts, ends = ranges.rejoin(0 * owners, edges[:-1], edges[1:], owners > 1)
    return replace(
        layer,
        loads=np.append(layer.loads, np.full(len(starts), VACATED)),
        starts=np.append(layer.starts, starts),
        sizes=np.append(layer.sizes, ends - starts),
        births=np.append(layer.births, np.repeat(layer.births[-1:], len(starts))),
    )
