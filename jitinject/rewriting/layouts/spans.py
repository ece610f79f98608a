"""From selected code to spans: which range a viewer must map to which code, from when on.

Invariant: if a viewer maps the spans in order, each over those before it, then every hit finds
the code that owned its address. Mostly a span is a whole load from its birth. Code that is shown
from another time (inherited, from a perf map, or late) is cut down to what it owns at that time,
and is shown again in a range that falls free while it is needed.

    code     a at 0x100..0x200 from time 2;  b at 0x180..0x280 from 6;  a fork at 8 hits both
    spans    the parent:  a 0x100..0x200 since 2,  b 0x180..0x280 since 6
             the fork:    a 0x100..0x180 since 9,  b 0x180..0x280 since 9
"""

from collections.abc import Iterator

import numpy as np

from jitinject.codemap.timeline.layers import VACATED
from jitinject.codemap.timeline.space import AddressSpace
from jitinject.formats.perfdata.memory import anything, is_anonymous, is_file
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import NEVER, Array, Ints, Mask, joined, numbered, ranges
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.tally import Hits, merged

SPAN = np.dtype(
    [
        ("file", "i4"),
        ("load", "i4"),
        ("origin", "i8"),  # the address of the code's first byte
        ("start", "i8"),
        ("end", "i8"),
        ("since", "i8"),
        ("last", "i8"),  # the last time at which it is needed
    ]
)


def spans_of(selection: Selection, everything: bool) -> Array:
    """In the order in which they are to be mapped. `everything` adds the code without hits."""
    space = selection.space
    hits = selection.code.total()
    needed = hits
    if everything:
        owners = joined([owners for _, owners in space.own_code()])
        never = np.full(len(owners), NEVER)
        needed = merged([hits, Hits(owners, never, never, 0 * never)])
    placed = space.placements(needed.keys)
    births = placed["birth"]
    earliest = space.process.start + 1

    spans = np.empty(len(placed), SPAN)
    for column in ("file", "load", "start", "end"):
        spans[column] = placed[column]
    spans["origin"], spans["last"] = placed["start"], needed.last
    untimed = np.where(needed.first < NEVER, needed.first, _last_change(space))
    spans["since"] = np.where(births == 0, untimed, np.minimum(births, needed.first))
    spans["since"] = np.maximum(spans["since"], earliest)

    # A move may vacate a range that it partly occupies again, or that a file has taken since.
    displaced = (spans["since"] != births) | (spans["load"] == VACATED)
    if displaced.any():
        late = np.flatnonzero(spans["since"] < births)
        whole = _harms_nobody(space, spans[late], needed.keys[late], births[late], hits)
        displaced[late[whole]] = False
        again = late[~whole & (needed.last[late] >= births[late])]
        on_time = spans[again]
        on_time["since"], spans["last"][again] = births[again], births[again] - 1
        parts = _owned_parts(space, spans[displaced], needed.keys[displaced])
        regained = _regained(space, spans[displaced], needed.keys[displaced])
        spans = np.concatenate([parts, spans[~displaced], on_time, regained])
    return spans[np.argsort(spans["since"], kind="stable")]


def load_keys(rows: Array) -> Ints:
    """One number for a row's file and load."""
    keys: Ints = rows["file"].astype(np.int64) << 32 | rows["load"]
    return keys


def number_loads(spans: Array) -> tuple[Ints, Ints]:
    """Numbers the different loads. Returns each span's number, and each number's first span."""
    return numbered(load_keys(spans))


def _last_change(space: AddressSpace) -> int:
    """A perf map describes the end of a process, so its entries wait for the last file mapping."""
    times = space.process.table.extents(is_file)[2]
    return int(times[-1]) + 1 if len(times) else 1


def _owned_parts(space: AddressSpace, spans: Array, owners: Ints) -> Array:
    """What the ascending `owners` have of their spans when those are mapped."""
    span_of_range, starts, ends = space.uncovered(owners)
    range_of_part, starts, ends = space.cut(starts, ends)
    span_of_part = span_of_range[range_of_part]
    answers = space.resolve(starts, spans["since"][span_of_part])
    owned = (answers.owner == owners[span_of_part]) & (answers.native == NOBODY)
    span_of_part, starts, ends = ranges.rejoin(span_of_part, starts, ends, owned)
    parts = spans[span_of_part]
    parts["start"], parts["end"] = starts, ends
    return parts


def _regained(space: AddressSpace, spans: Array, owners: Ints) -> Array:
    """The parts of the spans that come to their `owners`, which ascend, after they were mapped."""
    freed = [*_left_by_files(space), *_left_by_code(space)]
    if not len(spans) or not freed:
        return spans[:0]
    starts, ends, times = map(np.concatenate, zip(*freed, strict=True))
    range_of_part, starts, ends = space.cut(starts, ends)
    times = times[range_of_part]
    heirs = space.resolve(starts, times).owner
    span_of_part = owners.searchsorted(heirs).clip(max=len(owners) - 1)
    parts = spans[span_of_part]
    needed = (owners[span_of_part] == heirs) & (parts["since"] < times) & (times <= parts["last"])
    parts["start"], parts["end"], parts["since"] = starts, ends, times
    regained: Array = parts[needed]
    return regained


def _left_by_files(space: AddressSpace) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Starts, ends and times of the ranges in which the process put anonymous memory on a file."""
    memory = space.mappings
    if not space.process.mappings or not memory.has(is_file):
        return
    starts, ends, times = space.process.table.extents(is_anonymous)
    file_edges = [table.edges for table in memory.ownerships(is_file)]
    remap, starts, ends = ranges.cut_at_all(starts, ends, file_edges)
    ever = memory.ever(is_file, starts)  # spares us cutting whole arenas at every mapping
    all_edges = [table.edges for table in memory.ownerships(anything)]
    part, starts, ends = ranges.cut_at_all(starts[ever], ends[ever], all_edges)
    times = times[remap[ever][part]]
    _, was_file = memory.at(starts, times - 1)
    if was_file.any():
        yield starts[was_file], ends[was_file], times[was_file]


def _left_by_code(space: AddressSpace) -> Iterator[tuple[Ints, Ints, Ints]]:
    """The same of the ranges that code moved out of in the life of the process."""
    for layer, until in space.layers:
        if until > space.process.start and len(layer.vacancies):
            left = layer.rows(layer.vacancies)
            yield left.starts, left.starts + left.sizes, left.births


def _harms_nobody(
    space: AddressSpace, spans: Array, owners: Ints, births: Ints, hits: Hits
) -> Mask:
    """Whether each late load can be mapped whole at its first hit: no other needs its range."""
    if not len(spans):
        return np.empty(0, np.bool_)
    span_of_part, starts, _ = space.cut(spans["start"], spans["end"])
    since = spans["since"][span_of_part]
    before = space.resolve(starts, births[span_of_part] - 1)
    row = hits.keys.searchsorted(before.owner).clip(max=len(hits.keys) - 1)
    still_hit = (hits.keys[row] == before.owner) & (hits.last[row] >= since)
    harmed = (before.owner != owners[span_of_part]) & (still_hit | (before.native != NOBODY))
    harmed |= (before.changed > since) | (space.resolve(starts, since).native != NOBODY)
    harmless: Mask = np.bincount(span_of_part, harmed, len(spans)) == 0
    return harmless
