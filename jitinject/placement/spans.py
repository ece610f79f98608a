"""From selected code to spans: which range a viewer must map to which code, from when on.

Invariant: if a viewer maps the spans in order, each over those before it, then every hit finds
the code that owned its address. Mostly a span is a whole load at its birth. Code that is shown
at another time (inherited, from a perf map, or late) is cut down to what it owns at that time,
and is shown again in a range that falls free while it is needed.
"""

import numpy as np

from jitinject.arrays import NEVER, Array, Ints, Mask, distinct, ranges
from jitinject.arrays.ownership import NOBODY
from jitinject.perfdata.processes import extents
from jitinject.sampling.selection import Hits, Selection, merged
from jitinject.timeline.layers import VACATED
from jitinject.timeline.space import AddressSpace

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
    space, hits = selection.space, selection.code.total()
    needed = hits
    if everything:
        owners = space.all_owners()
        never = np.full(len(owners), NEVER)
        needed = merged([hits, Hits(owners, never, never, 0 * never)])
    placed = space.placements(needed.keys)
    births, earliest = placed["birth"], space.process.start + 1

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
        edges, late = space.edges(), np.flatnonzero(spans["since"] < births)
        whole = _harms_nobody(space, edges, spans[late], needed.keys[late], births[late], hits)
        displaced[late[whole]] = False
        again = late[~whole & (needed.last[late] >= births[late])]
        on_time = spans[again]
        on_time["since"], spans["last"][again] = births[again], births[again] - 1
        pieces = _owned_pieces(space, edges, spans[displaced], needed.keys[displaced])
        regained = _regained(space, edges, spans[displaced], needed.keys[displaced])
        spans = np.concatenate([pieces, spans[~displaced], on_time, regained])
    return spans[np.argsort(spans["since"], kind="stable")]


def _last_change(space: AddressSpace) -> int:
    """A perf map describes the end of a process, so its entries wait for the last file mapping."""
    return int(space.file_extents[2].max(initial=0)) + 1


def _owned_pieces(space: AddressSpace, edges: Ints, spans: Array, owners: Ints) -> Array:
    whose, starts, ends = ranges.cut(spans["start"], spans["end"], edges)
    verdict = space.resolve(starts, spans["since"][whose])
    owned = (verdict.owner == owners[whose]) & (verdict.native == NOBODY)
    whose, starts, ends = ranges.rejoin(whose, starts, ends, owned)
    pieces = spans[whose]
    pieces["start"], pieces["end"] = starts, ends
    return pieces


def _regained(space: AddressSpace, edges: Ints, spans: Array, owners: Ints) -> Array:
    """The parts of the spans that come to their `owners`, which ascend, after they were mapped."""
    if not len(spans):
        return spans
    starts, ends, times = _fallen_free(space, edges)
    whose, starts, ends = ranges.cut(starts, ends, edges)
    times = times[whose]
    heirs = space.resolve(starts, times).owner
    at = owners.searchsorted(heirs).clip(max=len(owners) - 1)
    pieces = spans[at]
    needed = (owners[at] == heirs) & (pieces["since"] < times) & (times <= pieces["last"])
    pieces["start"], pieces["end"], pieces["since"] = starts, ends, times
    regained: Array = pieces[needed]
    return regained


def _fallen_free(space: AddressSpace, edges: Ints) -> tuple[Ints, ...]:
    """Starts, ends and times of the ranges that a file gave way in, or that code moved out of."""
    starts, ends, times = extents(one for one in space.mappings if one.anonymous)
    files = space.file_extents[:2]
    whose, starts, ends = ranges.cut(starts, ends, distinct(np.append(*files)))
    ever = ranges.covered(starts, *files)  # spares us cutting whole arenas into cells
    part, starts, ends = ranges.cut(starts[ever], ends[ever], edges)
    times = times[whose[ever][part]]
    was_file = space.resolve(starts, times - 1).native != NOBODY
    parts = [(starts[was_file], ends[was_file], times[was_file])]
    for layer, _ in space.layers:
        left = layer.rows(layer.loads == VACATED)
        parts.append((left.starts, left.starts + left.sizes, left.births))
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


def _harms_nobody(
    space: AddressSpace, edges: Ints, spans: Array, owners: Ints, births: Ints, hits: Hits
) -> Mask:
    """Whether each late load can be mapped whole at its first hit: no other needs its range."""
    whose, starts, _ = ranges.cut(spans["start"], spans["end"], edges)
    since, before = spans["since"][whose], space.resolve(starts, births[whose] - 1)
    at = hits.keys.searchsorted(before.owner).clip(max=len(hits.keys) - 1)
    still_hit = (hits.keys[at] == before.owner) & (hits.last[at] >= since)
    harmed = (before.owner != owners[whose]) & (still_hit | (before.native != NOBODY))
    harmed |= (before.changed > since) | (space.resolve(starts, since).native != NOBODY)
    harmless: Mask = np.bincount(whose, harmed, len(spans)) == 0
    return harmless
