"""The data that the page holds, which `assets/profile.js` reads. Both change together.

It is JSON, then a NUL, then columns of numbers; all of it compressed with zlib. The JSON lists the
columns' names, lengths and widths. A column has the lowest byte of each number first, then the
next byte of each, and so on, which compresses better than whole numbers do.

Stacks are sorted, and each has only the frames that it does not share with the one before. So
every frame stands for one node of the call tree, and the nodes come in depth-first order:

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
from itertools import pairwise

import numpy as np

from jitinject.arrays import Array, Ints, runs
from jitinject.stacks.profile import Code, Frame, Method, Numbering, Profile, Stacks

STACKS_AT_A_TIME = 4096
QUICK = 3
"""zlib's level. The usual one takes three times as long, to save a tenth."""


def encode(profiles: Sequence[Profile], event: str) -> bytes:
    """`profiles` are the recording and perhaps its base; `event` is the one to show first."""
    frames, events = Numbering[Frame](), Numbering[str]()
    events.of([event])
    parts: list[dict[str, Array]] = []
    stacks = threads = 0
    for profile in profiles:
        shared, added, nodes = tree_of(profile.stacks)
        tallies = profile.tallies
        sampled = np.unique(tallies.event)
        event_numbers = events.of(profile.events[number] for number in sampled)
        parts.append(
            {
                "stackShared": shared,
                "stackAdded": added,
                "nodeFrame": frames.of(profile.frames).astype(np.uint32)[nodes],
                "tallyStack": tallies.stack + stacks,
                "tallyThread": tallies.thread + threads,
                "tallyEvent": event_numbers[sampled.searchsorted(tallies.event)],
                "tallySamples": tallies.samples,
                "tallyWeight": tallies.weight,
            }
        )
        stacks, threads = stacks + len(shared), threads + len(profile.threads)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["tallyStack"] = np.diff(columns["tallyStack"], prepend=0)

    methods, files, codes = Numbering[Method](), Numbering[str](), Numbering[Code]()
    columns["frameMethod"] = methods.of(frame.method for frame in frames)
    columns["frameCode"] = codes.of(frame.code for frame in frames)
    columns["frameFile"] = files.of(frame.file for frame in frames)
    columns["frameLine"] = np.array([frame.line for frame in frames])
    widths = {name: -(-int(column.max()).bit_length() // 8) for name, column in columns.items()}
    head = {
        "recordings": [
            {**asdict(one.origin), "warnings": list(map(asdict, one.warnings))} for one in profiles
        ],
        "threads": [
            {**thread._asdict(), "recording": number}
            for number, profile in enumerate(profiles)
            for thread in profile.threads
        ],
        "events": list(events),
        "methods": [method._asdict() for method in methods],
        "files": list(files),
        "codes": list(codes),
        "columns": [[name, len(column), widths[name]] for name, column in columns.items()],
    }
    planes = (
        (column >> 8 * byte).astype(np.uint8).tobytes()
        for name, column in columns.items()
        for byte in range(widths[name])
    )
    return zlib.compress(b"".join([json.dumps(head).encode(), b"\0", *planes]), QUICK)


def tree_of(stacks: Stacks) -> tuple[Ints, Ints, Array]:
    """How many frames each stack shares with the one before, how many it adds, and the added."""
    starts, lengths = stacks.bounds[:-1], np.diff(stacks.bounds)
    shared = np.zeros(len(starts), np.int64)
    for first, end in pairwise([*range(1, len(starts), STACKS_AT_A_TIME), len(starts)]):
        own, before = slice(first, end), slice(first - 1, end - 1)
        frames = np.arange(starts[first], stacks.bounds[end])
        earlier = frames - np.repeat(lengths[before], lengths[own])
        differing = frames[stacks.numbers[frames[0] : frames[-1] + 1] != stacks.numbers[earlier]]
        differing = np.append(differing, len(stacks.numbers))
        alike = differing[differing.searchsorted(starts[own])] - starts[own]
        shared[own] = np.minimum(alike, np.minimum(lengths[before], lengths[own]))
    return shared, lengths - shared, stacks.numbers[runs(starts + shared, lengths - shared)]
