"""Lists when the sampled methods were compiled, from the dumps' own times."""

from collections.abc import Iterable

import numpy as np

from jitinject.codemap.timeline.space import AddressSpace
from jitinject.formats.jitdump.code import Tier
from jitinject.formats.jitdump.dump import NAMES_AT_ONCE, Dump
from jitinject.support.arrays import Array, Ints, among, distinct, groups, joined
from jitinject.support.arrays.numbering import Numbering
from jitinject.symbols.functions import FunctionReader, Readers


def namesakes(
    space: AddressSpace, sampled: Array, readers: Readers, interpreted: Iterable[bytes]
) -> Array:
    """Returns the `PLACEMENT` of each load in a process that is named like a sampled one.

    `interpreted` are the stable names of further sampled methods.
    Only these can be compilations of a sampled method. Naming all loads would take much longer.
    """
    code = space.placements(space.all_owners())
    both = np.concatenate([code, sampled])  # A fork's samples may hit its parent's code.
    named = []
    numbers = Numbering[bytes]()
    wanted = [numbers.of(name.partition(b"(")[0] for name in interpreted)]
    for file, rows in groups(both["file"]):
        hit = distinct(sampled["load"][sampled["file"] == file])
        if isinstance(readers[file].file, Dump):
            loads, firsts = np.unique(both["load"][rows], return_index=True)  # moves are no news
            names, tiers = _names_and_tiers(readers[file], loads, numbers)
            wanted.append(names[among(loads, hit)])
            is_compiled = (tiers != Tier.INTERPRETED) & (rows[firsts] < len(code))
            named.append((names[is_compiled], rows[firsts][is_compiled]))
        else:
            wanted.append(_names_and_tiers(readers[file], hit, numbers)[0])
    found = joined([rows[among(names, distinct(joined(wanted)))] for names, rows in named])
    compilations: Array = code[found]
    return compilations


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
