"""Keeps native names right in hotspot where a dump's code lies inside a file, as V8's builtins do.

Our mappings cut the file's mapping in parts. hotspot looks a symbol up by its distance from the
start of the part, so everything above our code would get the names of other functions. But it
counts from another mapping of the same file, if that has offset 0 and came directly before. So the
upper part is mapped anew behind such an anchor, and the byte under the anchor is then put back.

    the file's mapping   |==================|  our code  |=========|
    1. forget the part                                  |xxxxxxxxxx|     (else step 3 is ignored)
    2. anchor            ||
    3. the upper part                                    |=========|
    4. put back          ||

All four have one time, so no sample sees the steps between. The one byte of step 1 that remains
lies under our code.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.arrays import ADDRESS_LIMIT, Array
from jitinject.sampling.selection import Selection


class Remap(NamedTuple):
    """Part of a recorded mapping, announced again."""

    time: int
    position: int
    """That of the recorded mapping."""
    pid: int
    start: int
    end: int
    pgoff: int


def rebased_hosts(selection: Selection, code: Array) -> Iterator[Remap]:
    """`code` are the mappings that we add to the process."""
    space, hits = selection.space, selection.native.total()
    for number in selection.binaries.total().keys.tolist():
        host = space.mappings[number]
        inside = code[(host.start < code["start"]) & (code["end"] < host.end)]
        inside = inside[inside["time"] > host.time]
        if not len(inside) or not 0 < host.pgoff < ADDRESS_LIMIT:
            continue
        top, time = int(inside["end"].max()), int(inside["time"].min())
        others = (
            one for one in space.mappings if one is not host and host.time <= one.time <= time
        )
        intact = not any(one.start < host.end and host.start < one.end for one in others)
        # The steps would hide earlier code at the file's edges, and spoil the byte below `top`.
        earlier = code[(host.time <= code["time"]) & (code["time"] < time)]
        intact &= not np.any((earlier["start"] < host.end) & (host.start < earlier["end"]))
        later = hits.keys[hits.last >= time]
        intact &= space.cells(np.array([top - 1]))[0] not in later
        if intact and np.any((top <= later) & (later < host.end)):
            for start, end, pgoff in (
                (top - 1, host.end, 0),
                (host.start, host.start + 1, 0),
                (top, host.end, host.pgoff + top - host.start),
                (host.start, host.start + 1, host.pgoff),
            ):
                yield Remap(time, host.position, space.process.pid, start, end, pgoff)
