"""Goes through a recording's samples, and adds up their stacks. There are two ways to do so.

Call chains we read ourselves, and perf names each spot in them once. Where a stack is more than
the sample's chain, only perf can work it out, and it prints every sample.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from jitinject.arrays import Array, Ints
from jitinject.perfdata import features
from jitinject.perfdata.layouts import Sample
from jitinject.perfdata.survey import Survey
from jitinject.report import Progress
from jitinject.stacks import questions
from jitinject.stacks.chains import Batch, ChainReader
from jitinject.stacks.frames import in_kernel
from jitinject.stacks.perf_script import NO_ANSWER, Answer, Perf
from jitinject.stacks.profile import NUMBER, Numbering, Stacks, Tallies
from jitinject.stacks.side_band import SideBand
from jitinject.stacks.threads import Threads
from jitinject.workers import from_a_fork

MORE_THAN_A_CHAIN = (Sample.STACK_USER, Sample.BRANCH_STACK, Sample.READ)
"""A copied stack, the processor's own call stack, or one sample that stands for several events."""
BATCH = 4096
WINDOWS_FOR_A_WORKER = 2
STEP = "Reading the stacks"


@dataclass
class Counted:
    """Stacks of spots, with their tallies."""

    threads: Threads
    events: list[str] = field(default_factory=list)
    spots: list[tuple[Answer, bool]] = field(default_factory=list)
    """What perf says of each, and whether it is a return address."""
    stacks: Numbering[bytes] = field(default_factory=Numbering)
    tallies: list[Tallies] = field(default_factory=list)

    def add(self, batch: Batch) -> None:
        stacks = self.stacks.of(batch.stacks.each())
        threads = self.threads.numbers(batch.pids, batch.tids, batch.times)
        rows = Tallies(stacks, threads, batch.events, np.ones_like(stacks), batch.periods)
        self.tallies.append(Tallies.summed([rows]))

    def take_stacks(self, frame_of_spot: Ints) -> Iterator[bytes]:
        """As stacks of frames. They fill most of the memory, so each goes as it is handed out."""
        stacks, self.stacks = list(self.stacks), Numbering()
        while stacks:
            yield from Stacks.joined(stacks[:BATCH]).translated(frame_of_spot).each()
            del stacks[:BATCH]


def has_plain_chains(survey: Survey, side_band: SideBand) -> bool:
    events = survey.recording.events
    in_other_places = side_band.has_deferred_chains or any(one.from_bpf for one in events.layouts)
    return not in_other_places and not any(map(events.any_has, MORE_THAN_A_CHAIN))


def count_chains(
    survey: Survey,
    side_band: SideBand,
    perf: Perf,
    scratch: Path,
    progress: Progress,
    workers: int,
) -> Counted:
    """`scratch` is a name for a file. A worker reads the chains while we count them."""
    recording = survey.recording
    counted = Counted(Threads(side_band.records, recording.order))
    parts, done = _batches_then_spots(survey), 0
    worth_a_fork = workers and len(survey.extents) >= WINDOWS_FOR_A_WORKER
    with from_a_fork(parts) if worth_a_fork else nullcontext(parts) as arriving:
        for part in arriving:
            if isinstance(part, Batch):
                counted.add(part)
                done += len(part.pids)
                progress(STEP, done, survey.samples)
            else:
                answers = questions.ask(perf, part, side_band.records, recording, scratch)
                counted.spots = list(zip(answers, part["is_return"].tolist(), strict=True))
    names = features.event_names(recording.features, recording.order)
    numbers = range(len(recording.events.all))
    counted.events = [names[n] if n < len(names) else f"event {n + 1}" for n in numbers]
    return counted


def _batches_then_spots(survey: Survey) -> Iterator[Batch | Array]:
    reader = ChainReader(survey.recording.events, survey.processes, survey.recording.order)
    for extent in survey.extents:
        yield from reader.read(survey.window(extent))
    yield reader.spots.all()


def count_printed(
    survey: Survey, side_band: SideBand, perf: Perf, file: Path, progress: Progress
) -> Counted:
    """`file` holds the recording."""
    counted = Counted(Threads(side_band.records, survey.recording.order))
    spots, events = Numbering[tuple[Answer, bool]](), Numbering[bytes]()
    printed, done = perf.samples(file, survey.recording.events.timed), 0
    while samples := list(islice(printed, BATCH)):
        stacks = Stacks.joined([_stack(sample.frames, spots) for sample in samples])
        rows = [(one.pid, one.tid, one.time % 2**63, one.period % 2**63) for one in samples]
        pids, tids, times, periods = np.array(rows, np.int64).T
        counted.add(Batch(stacks, pids, tids, times, events.of(s.event for s in samples), periods))
        done += len(samples)
        progress(STEP, done, survey.samples)
    counted.spots = list(spots)
    counted.events = [name.decode(errors="replace") for name in events]
    return counted


def _stack(frames: list[Answer], spots: Numbering[tuple[Answer, bool]]) -> bytes:
    """The first frame is no return address, nor is the first after the kernel's."""
    numbers, is_return = [], False
    for answer in frames or [NO_ANSWER]:
        numbers.append(spots[answer, is_return])
        is_return = not in_kernel(answer)
    return np.array(numbers[::-1], NUMBER).tobytes()
