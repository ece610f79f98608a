"""The one pass over a recording's samples, for those whose stack is a plain call chain."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.samples.chains import ChainReader
from jitinject.samples.locations import without_repeats
from jitinject.samples.table import StackCollector, StackTable
from jitinject.samples.threads import Thread, ThreadNames
from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.tree import NUMBER
from jitinject.support.heap import give_back_free_memory
from jitinject.support.report import Progress, no_progress
from jitinject.support.workers import from_a_fork

MORE_THAN_A_CHAIN = (Sample.STACK_USER, Sample.BRANCH_STACK, Sample.READ)
"""A copied stack, the processor's own call stack, or one sample that stands for several events."""
WINDOWS_FOR_A_WORKER = 2
STEP = "Reading the stacks"


class LocatedStacks(NamedTuple):
    """Stacks whose labels are those of `chains.py`."""

    parts: list[StackTable]
    locations: Array
    threads: list[Thread]

    def labels(self) -> Ints:
        """Returns those that the trees hold, in ascending order."""
        is_held = np.zeros(2 * len(self.locations), np.bool_)
        for part in self.parts:
            is_held[part.tree.labels] = True
        return np.flatnonzero(is_held)


def has_plain_chains(survey: Survey) -> bool:
    events = survey.recording.events
    elsewhere = survey.has_deferred_chains or events.from_bpf
    return not elsewhere and not any(map(events.any_has, MORE_THAN_A_CHAIN))


def scan(
    survey: Survey,
    timeline: Timeline,
    threads: ThreadNames,
    pids: Collection[int],
    progress: Progress,
    workers: int,
) -> LocatedStacks:
    """Reads all stacks, or those of `pids`. Each worker takes a share of the windows."""

    def read(extents: Sequence[Extent], progress: Progress) -> Iterator[LocatedStacks]:
        reader = ChainReader(survey, timeline, pids)
        collector = StackCollector(threads)
        for done, extent in enumerate(extents, 1):
            for batch in reader.read(survey.window(extent)):
                collector.add(batch)
            progress(STEP, done, len(extents))
        locations = reader.locations.all()
        del reader  # Its tables make room for the merge.
        parts = collector.parts()
        give_back_free_memory()
        yield LocatedStacks(parts, locations, list(threads.numbering))

    shares = max(min(1 + workers, len(survey.extents) // WINDOWS_FOR_A_WORKER), 1)
    with ExitStack() as forks:
        from_workers = [
            forks.enter_context(from_a_fork(read(survey.extents[share::shares], no_progress)))
            for share in range(1, shares)
        ]
        own = read(survey.extents[::shares], progress)
        found = [share for results in (own, *from_workers) for share in results]
    return _joined(found)


def _joined(shares: list[LocatedStacks]) -> LocatedStacks:
    """Gives locations and threads numbers that do not depend on which worker met them first."""
    locations, numbers = without_repeats(np.concatenate([share.locations for share in shares]))
    all_threads = sorted({thread for share in shares for thread in share.threads})
    thread_numbers = Numbering[Thread]()
    thread_numbers.of(all_threads)
    for parts, own_locations, own_threads in shares:
        own_numbers, numbers = np.split(numbers, [len(own_locations)])
        labels = np.column_stack([2 * own_numbers, 2 * own_numbers + 1]).ravel().astype(NUMBER)
        threads = thread_numbers.of(own_threads)
        for tree, samples in parts:
            tree.labels[:] = labels[tree.labels]
            samples.thread[:] = threads[samples.thread]
    return LocatedStacks([part for share in shares for part in share.parts], locations, all_threads)
