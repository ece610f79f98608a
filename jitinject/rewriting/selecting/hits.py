"""Finds the owners of all hits in a window's samples, without asking about each hit.

Call chains hold tens of millions of hits, but few different addresses, and those fall into still
fewer cells. Invariant: a cell is *steady* between two times if the address space gives the same
occupant at both, which then holds for every hit between them. So only the hits in cells
that changed hands are asked about one by one.

    code       a at 0x100 throughout;  b at 0x200, replaced by c at time 5
    hits       0x110 at 1    0x208 at 2    0x130 at 4    0x110 at 8    0x208 at 9
    cells      0x100         0x200         0x100         0x100         0x200
    occupants  0x100: a at 1 and at 9, so a for its three hits;  0x200: b at 2, c at 9
"""

import numpy as np

from jitinject.codemap.timeline.space import Occupants, steady_occupants
from jitinject.formats.perfdata.samples import Samples
from jitinject.rewriting.selecting.addresses import Owned
from jitinject.rewriting.selecting.fields import HitField, count_stacks, fields_of
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import Ints, Mask, distinct, joined
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.tally import Hits, concatenated


def resolve_hits(selection: Selection, samples: Samples, rows: Ints, by_address: bool) -> None:
    """Adds the samples `rows`, all of one process and in order of time, to its selection."""
    if not len(rows):
        return
    fields = fields_of(selection.space, samples, rows)
    times = samples.times[rows]
    starts = distinct(joined([field.cells for field in fields]))
    ips_in_cell = np.zeros(len(starts), np.int64)
    if samples.ips is not None:
        np.add.at(ips_in_cell, starts.searchsorted(fields[-1].cells), fields[-1].repeats.counts())
    cells = Hits(
        starts, np.full(len(starts), times[0]), np.full(len(starts), times[-1]), ips_in_cell
    )
    jit_cells = _resolve_cells(selection, cells, fields, by_address)
    if selection.space.layers:
        count_stacks(selection.stacks, samples, rows, fields, jit_cells)


def _resolve_cells(
    selection: Selection, cells: Hits, fields: list[HitField], by_address: bool
) -> Ints:
    """Returns the cells in which a hit has a name."""
    space = selection.space
    named = []

    def take_steady(cells: Hits) -> Mask:
        steady, occupants = steady_occupants(space, cells.keys, cells.first, cells.last)
        selection.add(cells.where(steady), occupants)
        named.append(cells.keys[steady][occupants.named])
        for field in fields if by_address and steady.any() else ():
            selection.addresses.add(field.addresses_in(cells.keys[steady], named_owners(occupants)))
        return steady

    cells = cells.where(~take_steady(cells))
    if not len(cells.keys):
        return named[0]
    # Most of the other cells hold new code, and are steady from their own first hit on.
    single = concatenated([field.hits_in(cells.keys) for field in fields])
    cell_of_hit = cells.keys.searchsorted(single.keys, "right") - 1
    cells = cells._replace(first=cells.last, last=cells.first)
    np.minimum.at(cells.first, cell_of_hit, single.first)
    np.maximum.at(cells.last, cell_of_hit, single.last)
    left = np.flatnonzero(~take_steady(cells)[cell_of_hit])
    single = single.where(left)
    occupants = space.resolve(single.keys, single.first)
    selection.add(single._replace(keys=cells.keys[cell_of_hit[left]]), occupants)
    if by_address:
        selection.addresses.add(Owned(single.keys, named_owners(occupants)))
    return distinct(joined([*named, cells.keys[cell_of_hit[left[occupants.named]]]]))


def named_owners(occupants: Occupants) -> Ints:
    """`NOBODY` also for a range that code has moved out of."""
    return np.where(occupants.named, occupants.owner, NOBODY)
