"""Adds to a layer the ranges that its moves leave empty.

Invariant: a move frees only what the moved code still owns. Other code may have taken a part of
its range by then, from the same dump or from another that the process sees.

    load a          |aaaaaaaa|
    load b               |bbbbbbbb|
    a moves away    |....|bbbbbbbb|        |aaaaaaaa|
"""

from dataclasses import replace

import numpy as np

from jitinject.codemap.timeline.layers import NOWHERE, VACATED, Layer
from jitinject.support.arrays import Ints, Mask, ranges
from jitinject.support.arrays.ownership import NOBODY, Ownership


def with_vacancies(layer: Layer, others: list[tuple[Layer, int]]) -> Layer:
    """Returns the layer with the ranges that its moves leave empty.

    `others` are the further layers of its process, without vacancies, each with its limit.
    """
    if layer.moved_from is None:
        return layer
    moves = np.flatnonzero(layer.moved_from != NOWHERE)
    starts = layer.moved_from[moves]
    edges = [one.ownership.edges for one in (layer, *(other for other, _ in others))]
    move_of_part, starts, ends = ranges.cut_at_all(starts, starts + layer.sizes[moves], edges)
    moves = moves[move_of_part]
    owned = _still_owned(layer, others, moves, starts)
    moves, starts, ends = ranges.rejoin(moves, starts, ends, owned)
    return replace(
        layer,
        loads=np.insert(layer.loads, moves, VACATED),
        starts=np.insert(layer.starts, moves, starts),
        sizes=np.insert(layer.sizes, moves, ends - starts),
        births=np.insert(layer.births, moves, layer.births[moves]),
        moved_from=None,
    )


def _still_owned(
    layer: Layer, others: list[tuple[Layer, int]], moves: Ints, addresses: Ints
) -> Mask:
    """Whether the code of each row of `moves` was the last to come to its address."""
    loads = layer.loads[moves]
    times = layer.births[moves]
    # Records can have the same time, so within the layer their order decides.
    by_order = Ownership(layer.starts, layer.starts + layer.sizes, np.arange(len(layer.starts)))
    rows = by_order.owner(addresses, moves - 1)
    owned: Mask = (rows != NOBODY) & (layer.loads[rows] == loads)
    latest = layer.ownership.birth(rows)
    for other, until in others:
        rows = other.ownership.owner(addresses, np.minimum(times, until))
        births = other.ownership.birth(rows)
        newer = births > latest
        owned[newer] = (other.file == layer.file) & (other.loads[rows] == loads)[newer]
        latest[newer] = births[newer]
    return owned
