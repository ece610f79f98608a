"""Lists when the sampled methods were compiled, from the dumps' own times."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress

import numpy as np

from jitinject.codemap.timeline.space import PLACEMENT, AddressSpace
from jitinject.formats.jitdump.code import Tier
from jitinject.formats.jitdump.dump import Dump
from jitinject.support.arrays import Array, among, distinct, groups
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
    wanted = {name.partition(b"(")[0] for name in interpreted}
    for file, rows in groups(both["file"]):
        hit = distinct(sampled["load"][sampled["file"] == file])
        if isinstance(readers[file].file, Dump):
            loads, firsts = np.unique(both["load"][rows], return_index=True)  # moves are no news
            names = _bare_names(readers[file], loads.tolist())
            wanted.update(compress(names, among(loads, hit).tolist()))
            named.append((readers[file], loads, names, rows[firsts]))
        else:
            wanted.update(_bare_names(readers[file], hit.tolist()))
    parts = [np.empty(0, PLACEMENT)]
    for reader, loads, names, rows in named:
        is_wanted = np.array([one in wanted for one in names]) & (rows < len(code))
        is_wanted[is_wanted] = reader.tiers(loads[is_wanted]) != Tier.INTERPRETED
        parts.append(code[rows[is_wanted]])
    return np.concatenate(parts)


def _bare_names(reader: FunctionReader, loads: Sequence[int]) -> list[bytes]:
    """Returns stable names without their parameters, which not every load states."""
    stable = reader.runtime.stable_name if reader.runtime else bytes
    bare = cache(lambda name: stable(name).partition(b"(")[0])
    return list(map(bare, reader.file.names(loads)))
