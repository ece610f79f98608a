"""Reads the stacks that only perf can put together, from what `perf script` prints.

Those are the branch stacks, the group reads, the deferred call chains, the samples of BPF, and
the copied stacks that `unwinding/` leaves alone.
"""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.wait_marks import State
from jitinject.formats.perfdata.wait_steps import marked_states
from jitinject.samples.perf_script import NO_NAME, NamedAddress, PerfScript
from jitinject.samples.scan import STEP
from jitinject.samples.table import NO_RECORD, Batch, Fields, StackCollector, StackTable
from jitinject.samples.threads import Thread, ThreadNames
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.tree import NUMBER, Outline
from jitinject.support.report import Progress

SAMPLES_AT_ONCE = 4096


class PrintedStacks(NamedTuple):
    parts: list[StackTable]
    addresses: list[tuple[NamedAddress, bool]]
    """For each label: what perf says of the address, and whether it is a return address."""
    threads: list[Thread]
    events: list[str]


def read_printed(
    survey: Survey, file: Path, threads: ThreadNames, perf: PerfScript, progress: Progress
) -> PrintedStacks:
    """`file` holds the recording."""
    collector = StackCollector(threads)
    addresses = Numbering[tuple[NamedAddress, bool]]()
    events = Numbering[bytes]()
    printed = perf.samples(file, survey.recording.events.timed)
    waits = marked_states(survey)
    done = 0
    while samples := list(islice(printed, SAMPLES_AT_ONCE)):
        stacks = [_labels(sample.frames, addresses) for sample in samples]
        labels = np.array([label for stack in stacks for label in stack], NUMBER)
        lengths = np.array(list(map(len, stacks)))
        rows = [(one.pid, one.tid, one.time % 2**63, one.period % 2**63) for one in samples]
        pids, tids, times, periods = np.array(rows, np.int64).T
        own_events = events.of(sample.event for sample in samples)
        states = np.array([waits.get((one.tid, one.time), State.RUNNING) for one in samples])
        outline, nodes = Outline.of_paths(labels, lengths)
        numbers = np.full(len(samples), NO_RECORD)
        fields = Fields(numbers, pids, tids, times, own_events, periods, states % len(State))
        collector.add(Batch(outline, nodes, fields))
        done += len(samples)
        progress(STEP, done, survey.samples)
    names = [name.decode(errors="replace") for name in events]
    return PrintedStacks(collector.parts(), list(addresses), list(threads.numbering), names)


def _labels(
    frames: list[NamedAddress], addresses: Numbering[tuple[NamedAddress, bool]]
) -> list[int]:
    """The first frame is no return address, and neither is the first after the kernel's."""
    labels = []
    is_return = False
    for named in frames or [NO_NAME]:
        labels.append(addresses[named, is_return])
        is_return = not named.in_kernel
    return labels[::-1]
