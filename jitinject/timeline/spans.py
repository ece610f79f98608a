"""From selected code to spans: which range a viewer must map to which code, from when on.

Invariant: if a viewer maps the spans in order, each over those before it, then every hit finds
the code that owned its address. Mostly a span is a whole load at its birth. Code that is shown
at another time (inherited, from a perf map, or late) is cut down to what it owns at that time.
"""

import numpy as np

from jitinject.arrays import NEVER, Array, Ints, Mask
from jitinject.timeline import ranges
from jitinject.timeline.ownership import NOBODY
from jitinject.timeline.selection import Hits, Selection, merged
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

    displaced = spans["since"] != births
    if displaced.any():
        edges, late = space.edges(), np.flatnonzero(spans["since"] < births)
        whole = _harms_nobody(space, edges, spans[late], needed.keys[late], births[late], hits)
        displaced[late[whole]] = False
        again = late[~whole & (needed.last[late] >= births[late])]
        on_time = spans[again]
        on_time["since"], spans["last"][again] = births[again], births[again] - 1
        pieces = _owned_pieces(space, edges, spans[displaced], needed.keys[displaced])
        spans = np.concatenate([pieces, spans[~displaced], on_time])
    return spans[np.argsort(spans["since"], kind="stable")]


def _last_change(space: AddressSpace) -> int:
    """A perf map describes the end of a process, so its entries wait for the last file mapping."""
    return int(space.file_extents[2].max(initial=0)) + 1


def _owned_pieces(space: AddressSpace, edges: Ints, spans: Array, owners: Ints) -> Array:
    whose, starts, ends = ranges.cut(spans["start"], spans["end"], edges)
    owned = space.resolve(starts, spans["since"][whose]).owner == owners[whose]
    whose, starts, ends = ranges.rejoin(whose, starts, ends, owned)
    pieces = spans[whose]
    pieces["start"], pieces["end"] = starts, ends
    return pieces


def _harms_nobody(
    space: AddressSpace, edges: Ints, spans: Array, owners: Ints, births: Ints, hits: Hits
) -> Mask:
    """Whether each late load can be mapped whole at its first hit: no other needs its range."""
    whose, starts, _ = ranges.cut(spans["start"], spans["end"], edges)
    since, before = spans["since"][whose], space.resolve(starts, births[whose] - 1)
    at = hits.keys.searchsorted(before.owner).clip(max=len(hits.keys) - 1)
    still_hit = (hits.keys[at] == before.owner) & (hits.last[at] >= since)
    harmed = (before.owner != owners[whose]) & (still_hit | (before.native != NOBODY))
    harmed |= before.changed > since
    harmless: Mask = np.bincount(whose, harmed, len(spans)) == 0
    return harmless
