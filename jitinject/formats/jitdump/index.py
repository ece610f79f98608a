"""The fixed fields of a dump's records as arrays, with each load tied to what belongs to it."""

from collections import defaultdict
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.code import IMPOSSIBLE_CODE, LARGEST_CODE, Damage
from jitinject.formats.jitdump.layouts import LAST_STANDARD_ID, Layouts, RecordId
from jitinject.formats.jitdump.walk import Records, Walk
from jitinject.support.arrays import ADDRESS_LIMIT, NEVER, Array, Ints, Mask, heads
from jitinject.support.source import Source

NONE = -1
LARGEST_TABLES = 64 << 20
"""Records of lines, inlined frames or unwind tables beyond this size are left out."""


@dataclass(frozen=True)
class Table:
    """Records of one kind, in file order. A column that the kind lacks is empty."""

    offset: Ints
    size: Array
    time: Ints
    pid: Array
    address: Ints
    code_size: Array
    index: Array
    old_address: Ints

    def __len__(self) -> int:
        return len(self.offset)

    def where(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        columns = (getattr(self, column.name) for column in fields(self))
        return Table(*(column[keep] if len(column) else column for column in columns))


_TYPES = {"size": np.uint32, "pid": np.int32, "code_size": np.uint32, "index": np.uint64}
_CEILINGS = {"time": NEVER - 1, "address": NEVER, "old_address": NEVER, "code_size": 2**32 - 1}
_COLUMNS = {
    RecordId.CODE_LOAD: ("time", "pid", "address", "code_size", "index"),
    RecordId.CODE_MOVE: ("time", "pid", "address", "code_size", "index", "old_address"),
    RecordId.DEBUG_INFO: ("address",),
    RecordId.UNWINDING_INFO: (),
    RecordId.INLINED_FRAMES: ("address",),
    RecordId.JVM_FRAME: ("address",),
    RecordId.JVM_METHODS: ("time",),
}


class Index(NamedTuple):
    loads: Table
    moves: Table
    debug_infos: Table
    unwinding_infos: Table
    inlined_frames: Table
    jvm_frames: Table
    jvm_methods: Table
    moved: Ints
    """For each move, its load."""
    debug_info_of: Array
    unwinding_info_of: Array
    inlined_frames_of: Array
    jvm_frame_of: Array
    """For each load, the number of its record, or `NONE`."""
    counts: dict[int, int]
    """Records by id."""
    damage: list[Damage]


def index(dump: Source, start: int, formats: Layouts) -> Index:
    walk = Walk(dump, formats)
    collected = _Collected()
    for records in walk.records(start):
        collected.add(records)
    damage = walk.damage
    loads = _plausible(collected.table(RecordId.CODE_LOAD), damage)
    debug_infos = collected.table(RecordId.DEBUG_INFO)
    unwinding_infos = collected.table(RecordId.UNWINDING_INFO)
    debug_info_of = _latest_before(loads, debug_infos, "address", once=True)
    inlined_frames = collected.table(RecordId.INLINED_FRAMES)
    inlined_frames_of = _latest_before(loads, inlined_frames, "address", once=True)
    jvm_frames = collected.table(RecordId.JVM_FRAME)
    jvm_frame_of = _latest_before(loads, jvm_frames, "address", once=True)
    unwinding_info_of = _between_loads(loads, unwinding_infos)
    for tables in (debug_infos, inlined_frames, unwinding_infos):
        what = f"lines or unwind tables past the limit of {LARGEST_TABLES >> 20} MiB for a record"
        _report(tables, tables.size > LARGEST_TABLES, what, damage)

    first = _first_copies(loads, damage)
    loads = loads.where(first)
    moves = _plausible(collected.table(RecordId.CODE_MOVE), damage)
    moves = moves.where(_first_copies(moves, damage))
    moved = _latest_before(moves, loads, "index", once=False).astype(np.int64)
    _report(moves, moved == NONE, "a move of code that was never loaded", damage)
    return Index(
        loads,
        moves.where(moved != NONE),
        debug_infos,
        unwinding_infos,
        inlined_frames,
        jvm_frames,
        collected.table(RecordId.JVM_METHODS),
        moved[moved != NONE],
        debug_info_of[first],
        unwinding_info_of[first],
        inlined_frames_of[first],
        jvm_frame_of[first],
        dict(collected.counts),
        sorted(damage),
    )


class _Collected:
    def __init__(self) -> None:
        self.counts: dict[int, int] = defaultdict(int)
        self._parts: dict[tuple[int, str], list[Array]] = defaultdict(list)

    def add(self, records: Records) -> None:
        block, starts, sizes = records
        ids = block.fields(block.layouts.prefix, starts)["id"]
        for kind in set(ids.tolist()):
            these = np.flatnonzero(ids == kind)
            self.counts[kind] += len(these)
            if kind not in _COLUMNS:
                continue
            found = block.fields(block.layouts.records[kind], starts[these])
            if kind == RecordId.UNWINDING_INFO:  # V8 writes an empty one for most loads
                these = these[found["tables_size"] > found["eh_frame_hdr_size"]]
            if kind == RecordId.DEBUG_INFO or kind > LAST_STANDARD_ID:
                whole = sizes[these] >= found.itemsize
                these = these[whole]
                found = found[whole]
            columns = {"offset": block.offset + starts[these], "size": sizes[these]}
            for name in _COLUMNS[kind]:
                ceiling = _CEILINGS.get(name)
                columns[name] = np.minimum(found[name], ceiling) if ceiling else found[name]
            for name, column in columns.items():
                self._parts[kind, name].append(column.astype(_TYPES.get(name, np.int64)))

    def table(self, kind: int) -> Table:
        def column(name: str) -> Array:
            empty = np.empty(0, _TYPES.get(name, np.int64))
            return np.concatenate([empty, *self._parts.pop((kind, name), [])])

        return Table(*(column(field.name) for field in fields(Table)))


def _plausible(table: Table, damage: list[Damage]) -> Table:
    """Code without a size is dropped in silence: no sample can lie in it."""
    absurd = (table.code_size > LARGEST_CODE) | (table.address + table.code_size >= ADDRESS_LIMIT)
    _report(table, absurd, IMPOSSIBLE_CODE, damage)
    return table.where(~absurd & (table.code_size > 0))


def _first_copies(table: Table, damage: list[Damage]) -> Mask:
    """A fork makes some runtimes write their buffered records twice."""
    first = np.ones(len(table), np.bool_)
    if np.all(table.index[1:] > table.index[:-1]):
        return first
    columns = (table.time, table.index, table.address, table.code_size, table.size, table.pid)
    order = np.lexsort(columns)
    same = np.ones(len(order) - 1, np.bool_)
    for column in columns:
        same &= column[order[1:]] == column[order[:-1]]
    first[order[1:][same]] = False
    _report(table, ~first, "repeated records", damage)
    return first


def _report(table: Table, skipped: Mask, what: str, damage: list[Damage]) -> None:
    """One entry for each run of skipped records."""
    for start, end in pairwise([*heads(skipped).tolist(), len(skipped)]):
        if skipped[start]:
            damage.append(Damage(int(table.offset[start]), int(table.size[start:end].sum()), what))


def _latest_before(askers: Table, givers: Table, column: str, once: bool) -> Array:
    """For each asker the last giver before it that agrees in `column`; `once` uses a giver up."""
    found = np.full(len(askers), NONE, np.int32)
    if len(askers) and len(givers):
        keys = np.concatenate([getattr(givers, column), getattr(askers, column)])
        order = np.lexsort((np.concatenate([givers.offset, askers.offset]), keys))
        asking = np.flatnonzero(order >= len(givers))
        if once:
            previous = asking - 1
        else:
            giving = np.where(order < len(givers), np.arange(len(order)), NONE)
            previous = np.maximum.accumulate(giving)[asking]
        asker = order[asking]
        giver = order[previous]
        match = (previous >= 0) & (giver < len(givers)) & (keys[giver] == keys[asker])
        found[asker[match] - len(givers)] = giver[match]
    return found


def _between_loads(loads: Table, others: Table) -> Array:
    """For each load, the last of `others` since the load before it."""
    found = np.full(len(loads) + 1, NONE, np.int32)
    found[loads.offset.searchsorted(others.offset)] = np.arange(len(others))
    return found[:-1]
