"""A profile in pprof's format, which `go tool pprof`, Pyroscope and Parca read.

A *location* of pprof's is a frame together with the frames that were inlined into it. A sample
lists its locations from the innermost outwards:

    nodes of the tree    main   parse   next (inlined)   peek (inlined)   read
    locations            [read]   [peek next parse]   [main]
"""

import zlib
from collections.abc import Iterator
from datetime import datetime
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.outputs.protobuf import (
    Messages,
    nested_field,
    number_field,
    side_by_side,
    texts,
    varints,
)
from jitinject.profile.events import CLOCK, CYCLES, WALL_CLOCK, clock_rate
from jitinject.profile.profile import Profile
from jitinject.profile.study import Study
from jitinject.samples.table import SampleTable
from jitinject.support.arrays import Array, Ints, heads, stable_order
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.tree import NO_NODE, NUMBER, paths_upwards

WHY_NO_DIFF = (
    "a pprof profile, which holds one side. "
    "Write one for each side, and compare them with `go tool pprof -diff_base`."
)
QUICK = 1
"""zlib's level."""
AS_GZIP = 31
NUMBERS_AT_ONCE = 1 << 20
WITHOUT_BINARY = "[jit]"
NANOSECONDS = "nanoseconds"
COUNT = "count"


class ProfileField(IntEnum):
    """The fields of the message `Profile`. Those of the smaller messages are named where used."""

    SAMPLE_TYPE = 1
    SAMPLE = 2
    MAPPING = 3
    LOCATION = 4
    FUNCTION = 5
    STRING_TABLE = 6
    TIME_NANOS = 9
    DURATION_NANOS = 10
    PERIOD_TYPE = 11
    PERIOD = 12
    COMMENT = 13
    DEFAULT_SAMPLE_TYPE = 14


class SampleType(NamedTuple):
    """One of the values that each sample has."""

    name: str
    unit: str
    event: str
    is_weighted: bool = True
    with_waits: bool = True
    rate: float | None = None
    """The cycles of a nanosecond, for a time that is estimated from cycles."""


class _Stacks(NamedTuple):
    """For each node of a tree, the stack that ends there."""

    location: Array
    """The id of its innermost location."""
    caller: Array
    """The node at which the rest of the stack ends."""
    length: Array


def pprof(study: Study) -> Iterator[bytes]:
    """Repeats are added up. All threads and all events are there."""
    packer = zlib.compressobj(QUICK, wbits=AS_GZIP)
    for rows in _Encoder(study).fields():
        yield packer.compress(bytes(rows))
    yield packer.flush()


def sample_types(study: Study) -> list[SampleType]:
    """The first counts the samples of the study's event, and the second has their weights.

    Servers know processor time as `cpu` and wall-clock time as `wall`, and split names at colons.
    """
    first = study.inputs[0]
    events = dict.fromkeys([study.event, *first.sampled_events()])
    has_clock = any(event == WALL_CLOCK or CLOCK.match(event) for event in events)
    types = {"samples": SampleType("samples", COUNT, study.event, is_weighted=False)}
    for event in events:
        if CYCLES.match(event) and not has_clock and "cpu" not in types:
            rate = clock_rate(first.samples_of(event))
            types["cpu"] = SampleType("cpu", NANOSECONDS, event, rate=rate)
        if event == WALL_CLOCK:
            types["wall"] = SampleType("wall", NANOSECONDS, event)
            types["cpu"] = SampleType("cpu", NANOSECONDS, event, with_waits=False)
        elif CLOCK.match(event) and "cpu" not in types:
            types["cpu"] = SampleType("cpu", NANOSECONDS, event)
        else:
            is_time = CLOCK.match(event) or (
                first.has_waits and first.samples_of(event).state.any()
            )
            name = event.replace(":", "_")
            types[event] = SampleType(name, NANOSECONDS if is_time else COUNT, event)
    return list(types.values())


class _Encoder:
    """Ids count from 1, and strings from 0, which is the empty one."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._types = sample_types(study)
        self._strings = Numbering[str]()
        self._strings.of([""])
        self._functions = Numbering[tuple[int, int]]()
        """By the strings of their name and file."""
        self._mappings = Numbering[int]()
        """By the string of their binary."""
        self._mappings.of([self._strings[WITHOUT_BINARY]])
        self._location_count = 0

    def fields(self) -> Iterator[Messages]:
        study = self._study
        yield from self._head()
        runs = study.shown(study.frames_for_programs)[: len(study.inputs)]
        for run, groups in zip(runs, study.groups.of_methods, strict=False):
            stacks, locations = self._locations(run, groups)
            yield locations
            yield from self._samples(run, stacks)
        yield self._function_table()
        yield self._mapping_table()
        yield nested_field(ProfileField.STRING_TABLE, texts(self._strings))

    def _head(self) -> Iterator[Messages]:
        inputs = self._study.inputs
        main = self._types[1]
        for field, types in (
            (ProfileField.SAMPLE_TYPE, self._types),
            (ProfileField.PERIOD_TYPE, [main]),
        ):
            name = number_field(1, self._strings.of(one.name for one in types))
            unit = number_field(2, self._strings.of(one.unit for one in types))
            yield nested_field(field, name, unit)
        yield number_field(ProfileField.DEFAULT_SAMPLE_TYPE, self._strings.of([main.name]))

        samples = inputs[0].samples_of(main.event)
        periods = _values(inputs[0], samples.where(samples.state == State.RUNNING), main)
        yield number_field(
            ProfileField.PERIOD, np.array([periods.sum() // max(len(periods), 1)]).clip(0)
        )
        ranges = [run.metadata.time_range or (0, run.duration / 1e9) for run in inputs]
        seconds = sum(end - start for start, end in ranges)
        yield _time_field(ProfileField.DURATION_NANOS, seconds)
        if began := inputs[0].metadata.began:
            yield _time_field(
                ProfileField.TIME_NANOS, datetime.fromisoformat(began).timestamp() + ranges[0][0]
            )

        warnings = (f"warning: {one.details[0]}" for run in inputs for one in run.warnings)
        estimates = (
            f"cpu is estimated from {one.event}, at {one.rate:.2f} GHz"
            for one in self._types
            if one.rate
        )
        comments = filter(None, dict.fromkeys([inputs[0].metadata.command, *estimates, *warnings]))
        yield number_field(ProfileField.COMMENT, self._strings.of(comments))

    def _locations(self, run: Profile, groups: Ints) -> tuple[_Stacks, Messages]:
        """`groups` are those of the run's methods."""
        tree = run.tree
        is_inlined = run.frames.is_inlined[tree.labels]
        is_inlined &= tree.parents != NO_NODE
        outer = tree.nearest(~is_inlined)
        line_counts = tree.depths.astype(NUMBER) - tree.depths[outer] + 1
        numbers, examples = _same_inlining(tree.labels, tree.parents, line_counts)
        ids = numbers + NUMBER(self._location_count + 1)
        self._location_count += len(examples)
        stacks = _Stacks(ids, tree.parents[outer], tree.path_sums(~is_inlined))

        functions, mappings = self._ids_of_frames(run, groups)
        counts = line_counts[examples]
        frames = tree.labels[paths_upwards(examples, tree.parents, counts)]
        function_id = number_field(1, functions[frames])
        line = number_field(2, run.frames.rows["line"][frames].clip(0))
        lines = nested_field(4, function_id, line).grouped(counts)
        own_id = number_field(1, ids[examples])
        mapping_id = number_field(2, mappings[tree.labels[examples]])
        return stacks, nested_field(ProfileField.LOCATION, own_id, mapping_id, lines)

    def _ids_of_frames(self, run: Profile, groups: Ints) -> tuple[Ints, Ints]:
        """Returns the id of each frame's function, and that of its mapping."""
        rows = run.frames.rows
        used, method_of_frame = np.unique(groups[rows["method"]], return_inverse=True)
        methods = [self._study.groups.methods[group] for group in used.tolist()]
        names = self._strings.of(method.name for method in methods)[method_of_frame]
        files = self._strings.of(run.frames.files)[rows["file"]] * (rows["line"] > 0)
        functions = self._functions.of(zip(names.tolist(), files.tolist(), strict=True))
        binaries = self._strings.of(method.binary or WITHOUT_BINARY for method in methods)
        return functions + 1, self._mappings.of(binaries.tolist())[method_of_frame] + 1

    def _samples(self, run: Profile, stacks: _Stacks) -> Iterator[Messages]:
        """Adds up the samples that have the same stack, thread and state."""
        samples = run.samples
        keys = (samples.node.astype(np.int64) * len(run.threads) + samples.thread) * len(State)
        order = stable_order(keys + samples.state)
        firsts = heads((keys + samples.state)[order])
        lengths = stacks.length[samples.node[order[firsts]]]
        batches = np.cumsum(lengths + len(self._types)) // NUMBERS_AT_ONCE
        bounds = np.append(firsts, len(order))
        threads = self._thread_labels(run)
        for first, end in pairwise([*heads(batches).tolist(), len(firsts)]):
            own = samples.where(order[bounds[first] : bounds[end]])
            starts = firsts[first:end] - firsts[first]
            values = [np.add.reduceat(_values(run, own, one), starts) for one in self._types]
            all_values = varints(np.column_stack(values).ravel().clip(0))
            own = own.where(starts)
            locations = stacks.location[paths_upwards(own.node, stacks.caller, lengths[first:end])]
            location_id = nested_field(1, varints(locations).grouped(lengths[first:end]))
            value = nested_field(2, all_values.grouped(np.full(len(starts), len(values))))
            yield nested_field(
                ProfileField.SAMPLE, location_id, value, self._labels(run, own, threads)
            )

    def _thread_labels(self, run: Profile) -> Array:
        """Returns a row for each thread: the strings of its name and its process's, pid and tid."""
        strings = self._strings
        rows = [(strings[one.name], strings[one.process], one.pid, one.tid) for one in run.threads]
        return np.array(rows, np.int64).clip(0)

    def _labels(self, run: Profile, samples: SampleTable, threads: Array) -> Messages:
        text = 2
        number = 3
        names, processes, pids, tids = threads[samples.thread].T
        labels = [
            ("thread", text, names),
            ("process", text, processes),
            ("pid", number, pids),
            ("tid", number, tids),
        ]
        if run.has_waits:
            states = self._strings.of(state.name.lower() for state in State)
            labels.append(("state", text, states[samples.state]))
        encoded = []
        for name, field, values in labels:
            key = number_field(1, np.full(len(values), self._strings[name]))
            encoded.append(nested_field(3, key, number_field(field, values)))
        return side_by_side(*encoded)

    def _function_table(self) -> Messages:
        """With a `system_name`, pprof would take names for C++, and cut `<module>` out of them."""
        names, files = np.array(list(self._functions), np.int64).T
        own_id = number_field(1, np.arange(len(names)) + 1)
        name = number_field(2, names)
        filename = number_field(4, files)
        return nested_field(ProfileField.FUNCTION, own_id, name, filename)

    def _mapping_table(self) -> Messages:
        """Each says that its frames are complete, so that no reader looks for the binary."""
        binaries = np.array(list(self._mappings))
        own_id = number_field(1, np.arange(len(binaries)) + 1)
        filename = number_field(5, binaries)
        has_all = [number_field(field, np.ones_like(binaries)) for field in (7, 8, 9, 10)]
        return nested_field(ProfileField.MAPPING, own_id, filename, *has_all)


def _time_field(field: ProfileField, seconds: float) -> Messages:
    nanoseconds = min(max(round(seconds * 1e9), 0), np.iinfo(np.int64).max)
    return number_field(field, np.array([nanoseconds]))


def _values(run: Profile, samples: SampleTable, kind: SampleType) -> Ints:
    counted = np.array([name == kind.event for name in run.events])[samples.event]
    if not kind.with_waits:
        counted &= samples.state == State.RUNNING
    values: Ints = counted * (samples.weight if kind.is_weighted else np.int64(1))
    return np.rint(values / kind.rate).astype(np.int64) if kind.rate else values


def _same_inlining(labels: Array, parents: Array, line_counts: Array) -> tuple[Array, Ints]:
    """Numbers the nodes, alike where the last `line_counts` labels of their paths are.

    Returns the numbers, and a node for each number.
    """
    numbers = np.zeros(len(labels), NUMBER)
    examples = []
    count = 0
    by_level = stable_order(line_counts)
    for nodes in np.split(by_level, heads(line_counts[by_level])[1:]):
        keys = labels[nodes].astype(np.int64)
        if count:
            keys = keys * count + numbers[parents[nodes]]
        order = stable_order(keys)
        firsts = heads(keys[order])
        repeats = np.diff(firsts, append=len(nodes))
        numbers[nodes[order]] = count + np.repeat(np.arange(len(firsts)), repeats)
        examples.append(nodes[order[firsts]])
        count += len(firsts)
    return numbers, np.concatenate(examples)
