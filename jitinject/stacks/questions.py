"""A small recording that makes perf name spots: the real side band, and a sample for each spot.

Its event has no times, so perf takes the records in the order of the file, and ignores the
trailers that the side band still has. A sample's period is the number of its spot.
"""

import heapq
import struct
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from jitinject.perfdata import layouts
from jitinject.perfdata.events import Event, Events
from jitinject.perfdata.layouts import Feature, Misc, Record, Sample
from jitinject.perfdata.recording import Recording
from jitinject.perfdata.writer import Writer
from jitinject.stacks.chains import Spot
from jitinject.stacks.perf_script import UNKNOWN, Answer, Perf

SOFTWARE_EVENT = 1
SAMPLE_TYPE = Sample.IP | Sample.TID | Sample.PERIOD | Sample.CALLCHAIN
SAMPLE = layouts.RECORD_HEADER + "q i i Q Q q q"
"""IP, pid, tid, period; the chain's length, its context and its address."""
FEATURES = (Feature.BUILD_ID, Feature.HOSTNAME, Feature.OSRELEASE, Feature.VERSION, Feature.ARCH)


def ask(
    perf: Perf,
    spots: Sequence[Spot],
    side_band: Sequence[tuple[int, bytes]],
    recording: Recording,
    path: Path,
) -> list[Answer]:
    """What perf says of each spot. The questions are written to `path`."""
    shape = struct.Struct(recording.order + SAMPLE)
    header = (Record.SAMPLE, Misc.USER, shape.size)
    samples = [
        (time, shape.pack(*header, address, pid, pid, number, 2, context, address))
        for number, (time, pid, context, address, _) in enumerate(spots)
    ]
    samples.sort(key=itemgetter(0))
    records = heapq.merge(side_band, samples, key=itemgetter(0))
    with path.open("wb") as file:
        writer = Writer(file.fileno(), _frame_of(recording))
        writer.open()
        writer.write([b"".join(record for _, record in records)])
        writer.close(b"")

    answers = [Answer(0, b"", 0, UNKNOWN)] * len(spots)
    for sample in perf.samples(path, timed=False):
        if sample.frames and sample.period < len(spots):
            answers[sample.period] = Answer.parse(sample.frames[0])
    return answers


def _frame_of(recording: Recording) -> Recording:
    """All but the records."""
    order, size = recording.order, layouts.SMALLEST_ATTRIBUTE
    attribute = struct.pack(order + layouts.ATTRIBUTE_HEAD + "Q", SOFTWARE_EVENT, size, 0, 1, SAMPLE_TYPE)
    events = Events([Event(attribute.ljust(size, b"\0"), b"")], order)
    features = {n: content for n, content in recording.features.items() if n in FEATURES}
    return Recording(
        recording.name, order, events, features, recording.stream, bitmap_word=recording.bitmap_word
    )
