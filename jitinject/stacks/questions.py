"""A small recording that makes perf name spots: the real side band, and chains of spots.

Its event has no times, so perf takes the records in the order of the file, and ignores the
trailers that the side band still has. A sample's period is its number.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jitinject.arrays import Array, Ints
from jitinject.errors import JitinjectError
from jitinject.perfdata import layouts
from jitinject.perfdata.events import Event, Events
from jitinject.perfdata.layouts import Feature, Misc, Record, Sample
from jitinject.perfdata.recording import Recording
from jitinject.perfdata.writer import Writer
from jitinject.stacks.perf_script import NO_ANSWER, Answer, Perf

SOFTWARE_EVENT = 1
SAMPLE_TYPE = Sample.IP | Sample.TID | Sample.PERIOD | Sample.CALLCHAIN
SAMPLE = layouts.RECORD_HEADER + "q i i Q Q q"
"""IP, pid, tid, period, the chain's length and its context; then the addresses."""
LONGEST_CHAIN = 1000
FEATURES = (Feature.BUILD_ID, Feature.HOSTNAME, Feature.OSRELEASE, Feature.VERSION, Feature.ARCH)


def ask(
    perf: Perf,
    spots: Array,
    side_band: Sequence[tuple[int, bytes]],
    recording: Recording,
    path: Path,
) -> list[Answer]:
    """What perf says of each spot. The questions are written to `path`."""
    records = [record for _, record in side_band]
    asked: dict[int, list[int]] = {}
    times = np.array([time for time, _ in side_band], np.int64)
    places = times.searchsorted(spots["time"], "right")
    samples: dict[int, bytes] = defaultdict(bytes)
    for numbers in _chains(places, spots):
        samples[int(places[numbers[0]])] += _sample(spots[numbers], len(asked), recording.order)
        asked[len(asked)] = numbers.tolist()
    with path.open("wb") as file:
        writer = Writer(file.fileno(), _frame_of(recording))
        writer.open()
        writer.write([b"".join(samples[at] + one for at, one in enumerate([*records, b""]))])
        writer.close(b"")

    answers = [NO_ANSWER] * len(spots)
    for sample in perf.samples(path, timed=False):
        if len(sample.frames) == len(asked.get(sample.period, ())):
            for number, answer in zip(asked.pop(sample.period, ()), sample.frames, strict=True):
                answers[number] = answer
    if asked:
        raise JitinjectError(
            f"perf script did not name all frames of {recording.name}. "
            "Try the perf that made the recording, with PERF_CONFIG=/dev/null."
        )
    return answers


def _chains(places: Ints, spots: Array) -> Iterator[Ints]:
    """The spots that can share a chain: those of one memory, between the same two records."""
    keys = np.array([spots["context"], spots["pid"], places])
    order = np.lexsort(keys)
    for alike in np.split(order, 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0))):
        for first in range(0, len(alike), LONGEST_CHAIN):
            yield alike[first : first + LONGEST_CHAIN]


def _sample(spots: Array, number: int, order: str) -> bytes:
    shape = struct.Struct(f"{order}{SAMPLE}{len(spots)}q")
    pid, context, addresses = spots["pid"][0], spots["context"][0], spots["address"].tolist()
    header = (Record.SAMPLE, Misc.USER, shape.size)
    return shape.pack(*header, 0, pid, pid, number, 1 + len(spots), context, *addresses)


def _frame_of(recording: Recording) -> Recording:
    """All but the records."""
    order, size = recording.order, layouts.SMALLEST_ATTRIBUTE
    attribute = struct.pack(
        order + layouts.ATTRIBUTE_HEAD + "Q", SOFTWARE_EVENT, size, 0, 1, SAMPLE_TYPE
    )
    events = Events([Event(attribute.ljust(size, b"\0"), b"")], order)
    features = {n: content for n, content in recording.features.items() if n in FEATURES}
    return Recording(
        recording.name, order, events, features, recording.stream, bitmap_word=recording.bitmap_word
    )
