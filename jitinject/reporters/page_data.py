"""The data that the page holds, which `assets/profile.js` reads. Both change together.

It is JSON, then a NUL, then columns of numbers; all of it compressed with zlib. The JSON lists the
columns' names, lengths and widths. A column has the lowest byte of each number first, then the
next byte of each, and so on, which compresses better than whole numbers do.

A stack is a node of the call tree that has samples. The nodes come in depth-first order, and each
stack lists only those that it does not share with the stack before it:

    stacks      shared  added  frames
    a b c       0       3      a b c
    a b d e     2       2      d e
    a f         1       1      f

Nothing is dropped. The stacks of a base follow those of the recording, as a second tree.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from jitinject.arrays import Array, heads
from jitinject.arrays.numbering import Numbering
from jitinject.profile.profile import Profile
from jitinject.symbols.frames import Code, Method

QUICK = 3
"""zlib's level. The usual one takes three times as long, to save a tenth."""


def encode(profiles: Sequence[Profile], event: str) -> bytes:
    """`profiles` are the recording and perhaps its base; `event` is the one to show first."""
    events, methods, files = Numbering[str](), Numbering[Method](), Numbering[str]()
    events.of([event])
    parts: list[dict[str, Array]] = []
    stacks = threads = frames = 0
    for profile in profiles:
        samples = profile.samples
        samples = samples.where(np.lexsort((samples.event, samples.thread, samples.node)))
        keys = np.diff([samples.node, samples.thread, samples.event], prepend=-1)
        firsts = np.flatnonzero(keys.any(axis=0))
        nodes = samples.node[heads(samples.node)]
        sampled = np.flatnonzero(np.bincount(samples.event))
        event_numbers = events.of(profile.events[number] for number in sampled)
        rows = profile.frames.rows
        parts.append(
            {
                "stackShared": profile.tree.depths[np.append(0, nodes[:-1] + 1)],
                "stackAdded": np.diff(nodes, prepend=-1),
                "nodeFrame": profile.tree.labels + frames,
                "tallyStack": nodes.searchsorted(samples.node[firsts]) + stacks,
                "tallyThread": samples.thread[firsts] + threads,
                "tallyEvent": event_numbers[sampled.searchsorted(samples.event[firsts])],
                "tallySamples": np.diff(firsts, append=len(samples.node)),
                "tallyWeight": np.add.reduceat(samples.weight, firsts),
                "frameMethod": methods.of(profile.frames.methods)[rows["method"]],
                "frameCode": rows["code"],
                "frameFile": files.of(profile.frames.files)[rows["file"]],
                "frameLine": rows["line"],
            }
        )
        stacks += len(nodes)
        threads += len(profile.threads)
        frames += len(rows)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["tallyStack"] = np.diff(columns["tallyStack"], prepend=0)
    widths = {name: -(-int(column.max()).bit_length() // 8) for name, column in columns.items()}
    head = {
        "recordings": [
            {**asdict(one.metadata), "warnings": list(map(asdict, one.warnings))}
            for one in profiles
        ],
        "threads": [
            {**thread._asdict(), "recording": number}
            for number, profile in enumerate(profiles)
            for thread in profile.threads
        ],
        "events": list(events),
        "methods": [method._asdict() for method in methods],
        "files": list(files),
        "codes": [code.name.lower() for code in Code],
        "columns": [[name, len(column), widths[name]] for name, column in columns.items()],
    }
    planes = (
        (column >> 8 * byte).astype(np.uint8).tobytes()
        for name, column in columns.items()
        for byte in range(widths[name])
    )
    return zlib.compress(b"".join([json.dumps(head).encode(), b"\0", *planes]), QUICK)
