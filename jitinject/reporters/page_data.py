"""The data that the page holds, which `assets/profile.js` reads. Both change together.

It is JSON, then a NUL, then columns of numbers, and all of it is compressed with zlib. The JSON
lists the name, length and width of each column. A column has the lowest byte of each number first,
then the next byte of each, and so on, which compresses better than whole numbers do.

A stack is a node of the call tree that has samples. The nodes come in depth-first order, and each
stack lists only those that it does not share with the stack before it:

    stacks      shared  added  frames
    a b c       0       3      a b c
    a b d e     2       2      d e
    a f         1       1      f

A tally adds up the samples that have the same stack, thread, event, state and bin of time. Each
run has a tree, frames and methods of its own, which follow those of the run before it.
"""

import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np

from jitinject.arrays import Array
from jitinject.arrays.numbering import Numbering
from jitinject.jitdump.code import Tier
from jitinject.profile.pools import pools_of, threads_that_worked
from jitinject.profile.profile import Profile
from jitinject.profile.roles import HEADINGS, Activity
from jitinject.profile.study import Study
from jitinject.profile.tallies import bin_width, tallies_of
from jitinject.symbols.frames import Code
from jitinject.waits.marks import State

QUICK = 1
"""zlib's level. The usual one takes four times as long, to save a tenth."""
MOST_COMPILATIONS = 200
"""The page lists no more of one method."""


def encode(study: Study) -> bytes:
    events = Numbering[str]()
    events.of([study.event])
    files = Numbering[str]()
    width = bin_width(study.runs)
    parts = [_columns_of(run, width, events, files) for run in study.runs]
    # Numbers that point into other tables go on from one run to the next.
    for name, sizes in (
        ("tallyStack", [len(part["stackAdded"]) for part in parts]),
        ("tallyThread", [len(run.threads) for run in study.runs]),
        ("nodeFrame", [len(run.frames.rows) for run in study.runs]),
        ("frameMethod", [len(run.frames.methods) for run in study.runs]),
    ):
        for part, first in zip(parts[1:], np.cumsum(sizes).tolist(), strict=False):
            part[name] = part[name] + first
    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    columns["tallyStack"] = np.diff(columns["tallyStack"], prepend=0)
    sizes_of = {name: -(-int(column.max()).bit_length() // 8) for name, column in columns.items()}
    head = {
        **_description(study),
        "binWidth": width,
        "events": list(events),
        "files": list(files),
        "columns": [[name, len(column), sizes_of[name]] for name, column in columns.items()],
    }
    packer = zlib.compressobj(QUICK)
    packed = [packer.compress(json.dumps(head).encode() + b"\0")]
    for name, column in columns.items():
        planes = column.astype(column.dtype.newbyteorder("<")).view(np.uint8)
        for byte in range(sizes_of[name]):
            packed.append(packer.compress(planes[byte :: column.itemsize].tobytes()))
    return b"".join([*packed, packer.flush()])


def _columns_of(
    run: Profile, width: int, events: Numbering[str], files: Numbering[str]
) -> dict[str, Array]:
    tallies = tallies_of(run, width)
    examples = run.samples.where(tallies.example)
    is_new = np.diff(examples.node, prepend=-1) > 0
    nodes = examples.node[is_new]
    event_numbers = np.zeros(len(run.events), np.int32)
    sampled = np.flatnonzero(np.bincount(examples.event))
    event_numbers[sampled] = events.of(run.events[number] for number in sampled)
    rows = run.frames.rows
    return {
        "stackShared": run.tree.depths[np.append(0, nodes[:-1] + 1)],
        "stackAdded": np.diff(nodes, prepend=-1),
        "nodeFrame": run.tree.labels,
        "tallyStack": np.cumsum(is_new, dtype=np.int32) - 1,
        "tallyThread": examples.thread,
        "tallyEvent": event_numbers[examples.event],
        "tallyState": examples.state,
        "tallyBin": tallies.bin,
        "tallyActivity": run.roles.activities[tallies.example],
        "tallyHeading": run.roles.headings[tallies.example],
        "tallySamples": tallies.samples,
        "tallyWeight": tallies.weight,
        "frameMethod": rows["method"],
        "frameCode": rows["code"],
        "frameFile": files.of(run.frames.files)[rows["file"]],
        "frameLine": rows["line"],
        "frameTier": rows["tier"],
        "frameIsSource": run.roles.is_source,
    }


def _description(study: Study) -> dict[str, Any]:
    """Returns all that the JSON says of runs, threads and methods, and the names of numbers."""
    findings = [*study.findings, *[()] * len(study.bases)]
    groups = study.groups
    names = {"codes": Code, "tiers": Tier, "states": State, "activities": Activity}
    return {
        "frames": study.frames_for_people,
        "recordings": [
            {
                **asdict(run.metadata),
                "isBase": number >= len(study.inputs),
                "warnings": list(map(asdict, run.warnings)),
                "findings": list(map(asdict, findings[number])),
            }
            for number, run in enumerate(study.runs)
        ],
        "threads": [
            {**thread, "recording": number}
            for number, run in enumerate(study.runs)
            for thread in _threads_of(run)
        ],
        "methods": [
            {**method, "group": group, "recording": number}
            for number, run in enumerate(study.runs)
            for method, group in zip(
                _methods_of(run), groups.of_methods[number].tolist(), strict=False
            )
        ],
        "ambiguousGroups": {
            group: groups.methods[group].name for group in np.flatnonzero(groups.ambiguous).tolist()
        },
        "headings": HEADINGS,
        **{
            key: [one.name.lower().replace("_", " ") for one in kind] for key, kind in names.items()
        },
    }


def _threads_of(run: Profile) -> list[dict[str, Any]]:
    pools = pools_of([thread.name for thread in run.threads])
    return [
        {**thread._asdict(), "pool": pool, "worked": worked}
        for thread, pool, worked in zip(
            run.threads, pools, threads_that_worked(run).tolist(), strict=True
        )
    ]


def _methods_of(run: Profile) -> list[dict[str, Any]]:
    """A compilation is its time in seconds from the first sample, and its tier."""
    methods: list[dict[str, Any]] = [method._asdict() for method in run.frames.methods]
    for number, _, time, tier in run.frames.compilations.tolist():
        method = methods[number]
        method["compiled"] = method.get("compiled", 0) + 1
        if method["compiled"] <= MOST_COMPILATIONS:
            seconds = round((time - run.metadata.first_sample) / 1e9, 3)
            method.setdefault("compilations", []).append((seconds, tier))
    return methods
