"""Deals a dump's code out to the processes that it belongs to.

| code | goes to |
| --- | --- |
| in memory that forks share | the announcers, and their forks at any time |
| that the dump's founder wrote | the announcers |
| that a fork wrote | that fork |
| of an unknown writer | the announcers, as a fallback |
| under a file that came later | nobody |
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jitinject.codemap.discovery.dump_uses import DumpUse
from jitinject.codemap.timeline.layers import NOWHERE, Layer, as_fallback, without_times
from jitinject.formats.jitdump.index import Table
from jitinject.formats.perfdata.memory import is_shared_arena
from jitinject.formats.perfdata.processes import Process, Processes
from jitinject.support.arrays import NEVER, Array, Mask, groups, ranges


class Share(NamedTuple):
    process: Process
    layer: Layer
    until: int = NEVER
    """The layer's later code is not the process's."""


def deal(uses: Sequence[DumpUse], processes: Processes) -> Iterator[Share]:
    """Makes the layers of a dump's processes. Those that use it alike, as workers do, share."""
    alike: dict[object, list[DumpUse]] = defaultdict(list)
    for use in uses:
        shared = use.process.memory().extents(is_shared_arena)[:2]
        alike[use.file, use.clock, use.later_files, *map(bytes, shared)].append(use)
    for group in alike.values():
        finished: dict[Layer, Layer] = {}
        for process, layer, until in _shares(group, processes):
            if layer not in finished:
                as_it_is = group[0].clock.usable or layer.fallback
                finished[layer] = layer if as_it_is else without_times(layer)
            if len(layer.loads):
                yield Share(process, finished[layer], until)


def _shares(uses: list[DumpUse], processes: Processes) -> Iterator[Share]:
    use, announcers = uses[0], {use.process for use in uses}
    layer, writers = _history(use)
    alive = _alive(layer, use)
    shared = alive & use.process.memory().ever(is_shared_arena, layer.starts)
    private = alive & ~shared
    by_forks = private & _among(writers, list(use.writers.known))
    by_unknown = private & _among(writers, list(use.writers.unknown))
    by_founder = private & ~by_forks & ~by_unknown

    first_own: dict[Process, int] = {}
    rows_of_forks = np.flatnonzero(by_forks)
    for pid, among in groups(writers[rows_of_forks]):
        written = layer.rows(rows_of_forks[among])
        for process, rows in processes.split(use.writers.known[pid], written.births):
            if any(one in announcers for one, _ in process.lineage()):
                first_own[process] = int(written.births[rows.start])
                yield Share(process, written.rows(np.arange(rows.start, rows.stop)))

    common = layer if by_founder.all() else layer.rows(by_founder)
    further = [replace(layer.rows(shared), shared=True)] if shared.any() else []
    if by_unknown.any():
        further.append(as_fallback(layer.rows(by_unknown)))
    for use in uses:
        until = NEVER
        if use.is_earlier_fork:
            until = min(use.attached_at, first_own.get(use.process, NEVER))
        yield Share(use.process, common, until)
        yield from (Share(use.process, one) for one in further)


def _among(values: Array, wanted: list[int]) -> Mask:
    return np.isin(values, wanted, kind="sort") if wanted else np.zeros(len(values), np.bool_)


def _alive(layer: Layer, use: DumpUse) -> Mask:
    if not use.later_files:
        return np.ones(len(layer.loads), np.bool_)
    starts, ends = np.array(use.later_files, np.int64).T
    under = ranges.overlapping(layer.starts, layer.starts + layer.sizes, starts, ends) > 0
    alive: Mask = ~under | (layer.births >= use.attached_at)
    return alive


def _history(use: DumpUse) -> tuple[Layer, Array]:
    """All loads and moves in order of time, and the pid that wrote each."""
    loads = use.dump.loads
    moves = use.dump.moves
    clock = use.clock
    numbers = np.arange(len(loads), dtype=np.int32)
    places = loads.address, loads.code_size, clock.convert(loads.time)
    layer = Layer(use.file, numbers, *places, is_punctual=use.dump.is_read_by_us)
    writers = loads.pid
    offsets = loads.offset
    if len(moves):
        moved = _moved_loads(use)
        layer = Layer(
            use.file,
            np.concatenate([numbers, moved], dtype=np.int32),
            np.append(layer.starts, moves.address),
            np.append(layer.sizes, layer.sizes[moved]),
            np.append(layer.births, clock.convert(moves.time)),
            moved_from=np.append(np.full(len(loads), NOWHERE), moves.old_address),
        )
        writers = np.append(writers, moves.pid)
        offsets = np.append(offsets, moves.offset)
    elif np.all(layer.births[1:] >= layer.births[:-1]):
        return layer, writers
    order = np.lexsort((offsets, layer.births))
    return layer.rows(order), writers[order]


def _moved_loads(use: DumpUse) -> Array:
    """The load of each move. A fork and its parent count on from the same index, so where forks
    write, the index is taken together with the address that the code leaves."""
    loads = use.dump.loads
    moves = use.dump.moves
    moved = use.dump.index.moved
    if not use.writers.known and not use.writers.unknown:
        return moved
    loads_asked = np.flatnonzero(np.isin(loads.index, moves.index, kind="sort")).tolist()
    records = [(*_fields(loads, load), load, NOWHERE) for load in loads_asked]
    records += [(*_fields(moves, n), n, old) for n, old in enumerate(moves.old_address.tolist())]
    moved = moved.copy()
    lying_at: dict[tuple[int | None, int, int], int] = {}
    for _, pid, index, address, number, old_address in sorted(records):
        load = number
        if old_address != NOWHERE:
            inherited = lying_at.get((None, index, old_address), moved[number])
            load = moved[number] = lying_at.get((pid, index, old_address), inherited)
        lying_at[pid, index, address] = load
        lying_at.setdefault((None, index, address), load)
    return moved


def _fields(table: Table, row: int) -> tuple[int, ...]:
    return tuple(int(of[row]) for of in (table.offset, table.pid, table.index, table.address))
