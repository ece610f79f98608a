"""Lists when the sampled methods were compiled, from the dumps' own times."""

from collections.abc import Iterable

import numpy as np

from jitinject.codemap.timeline.space import ROW_MASK, AddressSpace
from jitinject.formats.jitdump.code import Tier
from jitinject.formats.jitdump.dump import NAMES_AT_ONCE
from jitinject.support.arrays import Array, Ints, distinct, groups, joined
from jitinject.support.arrays.numbering import Numbering
from jitinject.symbols.functions import FunctionReader, Readers


def namesakes(
    space: AddressSpace, sampled: Array, readers: Readers, interpreted: Iterable[bytes]
) -> Array:
    """Returns the `PLACEMENT` of each load in a process that is named like a sampled one.

    `interpreted` are the stable names of further sampled methods.
    Only these can be compilations of a sampled method. Naming all loads would take much longer.
    """
    numbers = Numbering[bytes]()
    numbers.of(name.partition(b"(")[0] for name in interpreted)
    for file, rows in groups(sampled["file"]):
        _names_and_tiers(readers[file], distinct(sampled["load"][rows]), numbers)
    sampled_names = len(numbers)
    found = []
    for layer, owners in space.own_code():
        if not layer.fallback:
            loads, firsts = np.unique(layer.loads[owners & ROW_MASK], return_index=True)  # no moves
            names, tiers = _names_and_tiers(readers[layer.file], loads, numbers)
            found.append(owners[firsts[(names < sampled_names) & (tiers != Tier.INTERPRETED)]])
    return space.placements(joined(found))


def _names_and_tiers(
    reader: FunctionReader, loads: Ints, numbers: Numbering[bytes]
) -> tuple[Ints, Array]:
    """Numbers their stable names, without the parameters, which not every load states."""
    written = Numbering[bytes]()
    batches = np.array_split(loads, 1 + len(loads) // NAMES_AT_ONCE)
    rows = joined([written.of(reader.file.names(batch.tolist())) for batch in batches])
    examples = np.empty(len(written), np.int64)
    examples[rows] = loads
    stable = reader.runtime.stable_name if reader.runtime else bytes
    names = numbers.of(stable(name).partition(b"(")[0] for name in written)
    return names[rows], reader.tiers(examples)[rows]
