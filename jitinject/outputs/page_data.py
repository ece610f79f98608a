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
run has a tree, frames and threads of its own, which follow those of the run before it. The methods
are those of all runs, as `profile/groups.py` pairs them. The last methods and the last frames are
the headings.
"""

import json
import zlib
from collections import defaultdict
from dataclasses import asdict
from enum import Enum, IntEnum
from typing import Any

import numpy as np

from jitinject.formats.jitdump.code import Tier
from jitinject.formats.perfdata.wait_marks import State
from jitinject.outputs.page_warnings import page_warnings
from jitinject.profile.comparing import statistics
from jitinject.profile.pools import pools_of, threads_that_worked
from jitinject.profile.profile import Profile
from jitinject.profile.roles import HEADINGS, Activity, is_a_note
from jitinject.profile.spelling import Spelling, spelling_of
from jitinject.profile.study import Study
from jitinject.profile.tallies import Bins, bins_for, tallies_of
from jitinject.profile.wait_reasons import IN_WORDS
from jitinject.runtimes.machinery import Reason, is_pythons
from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.numbering import Numbering
from jitinject.symbols.frames import Code

QUICK = 1
"""zlib's level. The usual one takes four times as long, to save a tenth."""
MOST_COMPILATIONS = 200
"""The page has the times of no more for one method and tier. It counts them all."""


class Look(IntEnum):
    """The kinds of frame that the page tells apart."""

    JIT = Code.JIT
    INLINED = Code.INLINED
    NATIVE = Code.NATIVE
    KERNEL = Code.KERNEL
    UNKNOWN = Code.UNKNOWN
    INLINED_NATIVE = Code.INLINED_NATIVE
    INTERPRETED = 6
    NOTE = 7
    HEADING = 8


def encode(study: Study) -> bytes:
    events = Numbering[str]()
    events.of([study.event])
    files = Numbering[str]()
    bins = bins_for(study.runs)
    parts = [
        _stack_columns(run, bins, events) | _frame_columns(run, groups, files)
        for run, groups in zip(study.runs, study.groups.of_methods, strict=True)
    ]
    # Numbers that point into other tables go on from one run to the next.
    for name, sizes in (
        ("tallyStack", [len(part["stackAdded"]) for part in parts]),
        ("tallyThread", [len(run.threads) for run in study.runs]),
        ("nodeFrame", [len(run.frames.rows) for run in study.runs]),
    ):
        for part, first in zip(parts[1:], np.cumsum(sizes).tolist(), strict=False):
            part[name] = part[name] + first
    parts.append(_heading_columns(study, files))
    columns = {
        name: np.concatenate([part.pop(name) for part in parts if name in part])
        for name in list(parts[0])
    }
    columns["tallyStack"] = np.diff(columns["tallyStack"], prepend=0)
    sizes_of = {name: -(-int(column.max()).bit_length() // 8) for name, column in columns.items()}
    head = {
        **_description(study),
        "bins": {"start": bins.start / 1e9, "seconds": bins.width / 1e9, "count": bins.number},
        "events": list(events),
        "listings": _listings(study, files),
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


def _stack_columns(run: Profile, bins: Bins, events: Numbering[str]) -> dict[str, Array]:
    tallies = tallies_of(run, bins)
    samples = run.samples
    node, thread, event, state = (
        one[tallies.example] for one in (samples.node, samples.thread, samples.event, samples.state)
    )
    is_new = np.append(True, node[1:] != node[:-1])
    nodes = node[is_new]
    event_numbers = np.zeros(len(run.events), np.int32)
    sampled = np.flatnonzero(np.bincount(event))
    event_numbers[sampled] = events.of(run.events[number] for number in sampled)
    return {
        "stackShared": run.tree.depths[np.append(0, nodes[:-1] + 1)],
        "stackAdded": np.diff(nodes, prepend=-1),
        "nodeFrame": run.tree.labels,
        "tallyStack": np.cumsum(is_new, dtype=np.int32) - 1,
        "tallyThread": thread,
        "tallyEvent": event_numbers[event],
        "tallyState": state,
        "tallyReason": run.wait_reasons[tallies.example],
        "tallyBin": tallies.bin,
        "tallyActivity": run.roles.activities[tallies.example],
        "tallyHeading": run.roles.headings[tallies.example],
        "tallySamples": tallies.samples,
        "tallyWeight": tallies.weight,
    }


def _frame_columns(run: Profile, groups: Ints, files: Numbering[str]) -> dict[str, Array]:
    rows = run.frames.rows
    is_note = np.array([is_a_note(method.name) for method in run.frames.methods])
    is_python = np.array([is_pythons(method.name) for method in run.frames.methods])
    is_jit = rows["code"] == Code.JIT
    looks = rows["code"].copy()
    looks[is_jit & (rows["tier"] == Tier.INTERPRETED)] = Look.INTERPRETED
    looks[is_jit & is_python[rows["method"]]] = Look.INTERPRETED
    looks[is_jit & is_note[rows["method"]]] = Look.NOTE
    return {
        "frameMethod": groups[rows["method"]],
        "frameKind": looks,
        "frameFile": files.of(run.frames.files)[rows["file"]],
        "frameLine": rows["line"],
        "frameTier": rows["tier"],
        "frameIsSource": run.roles.is_source,
    }


def _heading_columns(study: Study, files: Numbering[str]) -> dict[str, Array]:
    zeros = np.zeros(len(HEADINGS), np.uint8)
    return {
        "frameMethod": np.flatnonzero(study.groups.is_heading),
        "frameKind": np.full_like(zeros, Look.HEADING),
        "frameFile": files.of([""] * len(HEADINGS)),
        "frameLine": zeros,
        "frameTier": zeros,
        "frameIsSource": zeros,
    }


def _description(study: Study) -> dict[str, Any]:
    """Returns all that the JSON says of runs, threads and methods, and the names of numbers."""
    groups = study.groups
    return {
        "firstFrames": study.frames_for_people,
        "hasSource": any(run.roles.has_source for run in study.inputs),
        "recordings": [
            _recording(run, number >= len(study.inputs)) for number, run in enumerate(study.runs)
        ],
        "threads": [
            {**thread, "recording": number}
            for number, run in enumerate(study.runs)
            for thread in _threads_of(run)
        ],
        "methods": [(*method, *spelling_of(*method)) for method in groups.methods],
        "spelling": Spelling._fields,
        "ambiguous": np.flatnonzero(groups.ambiguous).tolist(),
        "headingCount": len(HEADINGS),
        "findings": list(map(asdict, study.findings[0])),
        "compilations": _compilations(study.inputs[0], groups.of_methods[0]),
        "rules": {
            name: value
            for name, value in vars(statistics).items()
            if name.isupper() and isinstance(value, int | float)
        },
        "kinds": _names(Look),
        "tiers": _names(Tier),
        "states": _names(State),
        "reasons": [(one.name.lower(), IN_WORDS[one]) for one in Reason],
        "activities": _names(Activity),
    }


def _listings(study: Study, files: Numbering[str]) -> list[tuple[Any, ...]] | None:
    """Returns a method, a file, where its text is from, why there is none, and the lines."""
    if study.listings is None:
        return None
    groups = study.groups.of_methods[0].tolist()
    return [
        (groups[method], files[file], one.origin, one.objection, list(one.lines.items()))
        for (method, file), one in study.listings.items()
    ]


def _recording(run: Profile, is_base: bool) -> dict[str, Any]:
    metadata = run.metadata
    return {
        "file": metadata.file,
        "command": metadata.command,
        "host": metadata.host,
        "began": metadata.began,
        "seconds": metadata.seconds,
        "duration": run.duration / 1e9,
        "timeRange": metadata.time_range,
        "samples": [(event, len(run.samples_of(event).node)) for event in run.sampled_events()],
        "isBase": is_base,
        "warnings": page_warnings(run.warnings),
    }


def _threads_of(run: Profile) -> list[dict[str, Any]]:
    pools = pools_of([thread.name for thread in run.threads])
    return [
        {**thread._asdict(), "pool": pool, "worked": worked}
        for thread, pool, worked in zip(
            run.threads, pools, threads_that_worked(run).tolist(), strict=True
        )
    ]


def _compilations(run: Profile, groups: Ints) -> list[tuple[int, int, int, list[float]]]:
    """Returns a method, a tier, how often it was compiled so, and the seconds at which it was."""
    table = run.frames.compilations
    seconds = ((table["time"] - run.metadata.first_sample) / 1e9).round(3)
    keys = zip(groups[table["method"]].tolist(), table["tier"].tolist(), strict=True)
    times = defaultdict(list)
    for key, time in zip(keys, seconds.tolist(), strict=True):
        times[key].append(time)
    return [
        (*key, len(own), [*sorted(own)[:-1][:MOST_COMPILATIONS], max(own)])
        for key, own in times.items()
    ]


def _names(kind: type[Enum]) -> list[str]:
    return [one.name.lower().replace("_", "-") for one in kind]
