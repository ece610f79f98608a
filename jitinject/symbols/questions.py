"""Has perf name locations, by giving it a small recording that holds each of them once.

That recording has the real side band, and samples whose call chains are the locations.
Its event has no times, so perf takes the records in the order of the file, and ignores the
trailers that the side band still has. A sample's period is its number.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.events import Event, Events
from jitinject.formats.perfdata.layouts import Context, Feature, Misc, Record, Sample
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.writer import Writer
from jitinject.samples.perf_script import NO_NAME, NamedAddress, PerfScript
from jitinject.support.arrays import Array, Ints, among
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.errors import JitinjectError

SOFTWARE_EVENT = 1
SAMPLE_TYPE = Sample.IP | Sample.TID | Sample.PERIOD | Sample.CALLCHAIN
SAMPLE = layouts.RECORD_HEADER + "q i i Q Q q"
"""IP, pid, tid, period, the chain's length and its context; then the addresses."""
LONGEST_CHAIN = 1000
FEATURES = (Feature.BUILD_ID, Feature.HOSTNAME, Feature.OSRELEASE, Feature.VERSION, Feature.ARCH)
GUESTS = np.array([Context.GUEST_USER, Context.GUEST_KERNEL])
IN_GUEST = NamedAddress(0, b"", 0, b"[guest]")
"""The host has no names for the code of a virtual machine."""


class PerfsNames(NamedTuple):
    different: list[NamedAddress]
    """One address for each symbol."""
    of_location: Ints


def ask(
    perf: PerfScript,
    survey: Survey,
    path: Path,
    locations: Array,
) -> PerfsNames:
    """Returns what perf says of each location. The small recording is written to `path`."""
    different = Numbering[NamedAddress]()
    answers = np.zeros(len(locations), np.int64)
    in_guest = among(locations["memory"], GUESTS)
    is_marker = (locations["address"] >= Context.LEAST) & (locations["address"] < 0)
    for rows, name in ((is_marker, NO_NAME), (in_guest, IN_GUEST)):  # perf would drop their chains
        if rows.any():
            answers[rows] = different[name]
    for_perf = np.flatnonzero(~in_guest & ~is_marker)
    if not len(for_perf):
        return PerfsNames(list(different), answers)
    recording = survey.recording
    pids = [process.pid for process in survey.processes]
    side_band = survey.naming_records_in_order
    records = [record for _, record in side_band]
    asked: dict[int, Ints] = {}
    times = np.array([time for time, _ in side_band], np.int64)
    places = times.searchsorted(locations["time"], "right")
    samples: dict[int, bytes] = defaultdict(bytes)
    for chain in _chains(places[for_perf], locations[for_perf]):
        numbers = for_perf[chain]
        samples[int(places[numbers[0]])] += _sample(
            locations[numbers], pids, len(asked), recording.order
        )
        asked[len(asked)] = numbers
    with path.open("wb") as file:
        writer = Writer(file.fileno(), _frame_of(recording))
        writer.open()
        writer.write([b"".join(samples[at] + one for at, one in enumerate([*records, b""]))])
        writer.close(b"")

    for sample in perf.samples(path, timed=False, only_names=True):
        if sample.period in asked and len(sample.frames) == len(asked[sample.period]):
            answers[asked.pop(sample.period)] = different.of(sample.frames)
    if asked:
        raise JitinjectError(
            f"perf script did not name all frames of {recording.name}. "
            "Put the perf that made the recording first on the PATH."
        )
    return PerfsNames(list(different), answers)


def _chains(places: Ints, locations: Array) -> Iterator[Ints]:
    """Locations can share a chain if they are of one memory, between the same two records."""
    keys = np.array([locations["memory"], places])
    order = np.lexsort(keys)
    for alike in np.split(order, 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0))):
        for first in range(0, len(alike), LONGEST_CHAIN):
            yield alike[first : first + LONGEST_CHAIN]


def _sample(locations: Array, pids: Sequence[int], number: int, order: str) -> bytes:
    shape = struct.Struct(f"{order}{SAMPLE}{len(locations)}q")
    memory = int(locations["memory"][0])
    pid, context = (pids[memory], Context.USER) if memory >= 0 else (0, memory)
    addresses = locations["address"].tolist()
    header = (Record.SAMPLE, Misc.USER, shape.size)
    return shape.pack(*header, 0, pid, pid, number, 1 + len(locations), context, *addresses)


def _frame_of(recording: Recording) -> Recording:
    """Returns all of the small recording except its records."""
    order = recording.order
    size = layouts.SMALLEST_ATTRIBUTE
    attribute = struct.pack(
        order + layouts.ATTRIBUTE_HEAD + "Q", SOFTWARE_EVENT, size, 0, 1, SAMPLE_TYPE
    )
    events = Events([Event(attribute.ljust(size, b"\0"), b"")], order)
    features = {n: content for n, content in recording.features.items() if n in FEATURES}
    return Recording(
        recording.name, order, events, features, recording.stream, bitmap_word=recording.bitmap_word
    )
