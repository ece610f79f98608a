"""hotspot 1.3, `PerfAddressCache::findSymbol`: wrong names in a binary that our mappings cut.

A dump's code can lie inside a file, as V8's builtins do. Our mappings then cut the file's mapping
in parts. hotspot looks a symbol up by its distance from the start of the part, so everything above
our code would get the names of other functions. But it counts from another mapping of the same
file, if that has offset 0 and came directly before. So the upper part is mapped anew behind such an
anchor, and the byte under the anchor is then put back.

    the file's mapping   |==================|  our code  |=========|
    1. forget the part                                  |xxxxxxxxxx|     (else step 3 is ignored)
    2. anchor            ||
    3. the upper part                                    |=========|
    4. put back          ||

All four have one time, so no sample sees the steps between. The one byte of step 1 that remains
lies under our code.
"""

from collections.abc import Iterator

import numpy as np

from jitinject.formats.perfdata.new_mappings import NEW_MAPPING, Shows
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import ADDRESS_LIMIT, Array


def repairs(selection: Selection, code: Array) -> Array:
    """Further mappings for a process to which we add the mappings `code`."""
    return np.array(list(_steps(selection, code)), NEW_MAPPING)


def _steps(selection: Selection, code: Array) -> Iterator[tuple[int, ...]]:
    space = selection.space
    hits = selection.native.total()
    for number in selection.binaries.total().keys.tolist():
        binary = space.mappings[number]
        inside = code[(binary.start < code["start"]) & (code["end"] < binary.end)]
        inside = inside[inside["time"] > binary.time]
        if not len(inside) or not 0 < binary.pgoff < ADDRESS_LIMIT:
            continue
        top = int(inside["end"].max())
        time = int(inside["time"].min())
        others = (
            one for one in space.mappings if one is not binary and binary.time <= one.time <= time
        )
        intact = not any(one.start < binary.end and binary.start < one.end for one in others)
        # The steps would hide earlier code at the file's edges, and spoil the byte below `top`.
        earlier = code[(binary.time <= code["time"]) & (code["time"] < time)]
        intact &= not np.any((earlier["start"] < binary.end) & (binary.start < earlier["end"]))
        later = hits.keys[hits.last >= time]
        intact &= space.cells(np.array([top - 1]))[0] not in later
        if intact and np.any((top <= later) & (later < binary.end)):
            for start, end, pgoff in (
                (top - 1, binary.end, 0),
                (binary.start, binary.start + 1, 0),
                (top, binary.end, binary.pgoff + top - binary.start),
                (binary.start, binary.start + 1, binary.pgoff),
            ):
                yield (
                    time,
                    space.process.pid,
                    Shows.RECORDED_FILE,
                    binary.position,
                    start,
                    end,
                    pgoff,
                )
