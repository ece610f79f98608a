"""Reads the call chains of a window's samples as stacks of labels.

A label is twice the number of a location, plus 1 if the frame is a return address, which stands
for the call before it. Markers cut a chain into segments, each of which lies in one memory and
begins with the address at which the code was interrupted.

    chain       KERNEL  k1 k2 k3   USER  u1 u2 u3 u4
    segments           [k1 k2 k3]       [u1 u2 u3 u4]
"""

import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.events import Layout
from jitinject.formats.perfdata.fields import records_by_layout, stamps
from jitinject.formats.perfdata.layouts import Context, Misc, Sample
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.wait_marks import State, states_of
from jitinject.formats.perfdata.walk import Window
from jitinject.samples.locations import Locations, Locator, ReplacedMeanwhile
from jitinject.samples.table import Batch
from jitinject.support.arrays import Ints, Mask, among, groups, runs
from jitinject.support.arrays.overlaps import Overlaps, backwards, common_ends
from jitinject.support.arrays.tree import DEPTH, NUMBER, Outline

CONTEXT_OF_MODE = np.array(
    [
        Context.USER,
        Context.KERNEL,
        Context.USER,
        Context.HYPERVISOR,
        Context.GUEST_KERNEL,
        Context.GUEST_USER,
        Context.USER,
        Context.USER,
    ]
)


class _Segments(NamedTuple):
    sample: Ints
    context: Ints
    first: Ints
    """The word of the window at which it begins."""
    length: Ints

    def where(self, rows: Ints | Mask) -> "_Segments":
        return _Segments(*(column[rows] for column in self))


class ChainReader:
    def __init__(self, survey: Survey, timeline: Timeline, pids: Collection[int]) -> None:
        """With `pids`, the samples of other processes are passed over."""
        self.locations = Locations()
        self._survey = survey
        self._timeline = timeline
        self._pids = pids
        self._process_numbers = {one: number for number, one in enumerate(survey.processes)}
        self._locators: dict[Process | int, Locator] = {}

        order = survey.recording.order
        events = survey.recording.events.all
        ids = [np.frombuffer(event.ids, order + "i8", len(event.ids) // 8) for event in events]
        all_ids = np.concatenate([*ids, [0]], dtype=np.int64)
        by_id = np.argsort(all_ids, kind="stable")
        self._ids = all_ids[by_id]
        self._event_of_id = np.repeat([*range(len(ids)), 0], [*map(len, ids), 1])[by_id]
        heads = (struct.unpack_from(order + layouts.ATTRIBUTE_HEAD, e.attribute) for e in events)
        self._fixed_periods = np.array([period % 2**63 for *_, period in heads])

    def read(self, window: Window) -> Iterator[Batch]:
        """Yields the samples of each process, thread by thread, so that neighbours are alike."""
        events = self._survey.recording.events
        pids, times = stamps(window, events)
        for layout, records in records_by_layout(window, events, samples=True):
            if not len(records) or not layout.has(Sample.IP):
                continue
            tids, event_numbers, periods = self._fields(window, layout, records, pids[records])
            states = states_of(window, records) % len(State)
            segments = _segments(window, layout, records)
            bounds = segments.sample.searchsorted(np.arange(len(records) + 1))
            for process, rows in self._survey.processes.sort(pids[records], times[records]):
                if self._pids and process.pid not in self._pids:
                    continue
                rows = rows[np.argsort(tids[rows], kind="stable")]
                counts = bounds[rows + 1] - bounds[rows]
                own = segments.where(backwards(bounds[rows + 1], counts))
                own_times = times[records[rows]]
                outline, nodes = self._outline(window, process, own, counts, own_times)
                yield Batch(
                    outline, nodes, pids[records[rows]], tids[rows],
                    own_times, event_numbers[rows], periods[rows], states[rows],
                )  # fmt: skip

    def _fields(
        self, window: Window, layout: Layout, records: Ints, pids: Ints
    ) -> tuple[Ints, Ints, Ints]:
        """Returns the thread id, the event and the period of each sample."""
        starts = window.starts[records]
        tids = pids
        if at := layout.in_sample(Sample.TID):
            tids = window.view("i4").take(2 * (starts + at) + 1, mode="clip").astype(np.int64)
        events = np.zeros(len(records), np.int64)
        if at := layout.in_sample(self._survey.recording.events.id_field):
            ids = window.words.take(starts + at, mode="clip")
            rows = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
            events = self._event_of_id[rows] * (self._ids[rows] == ids)
        periods = self._fixed_periods[events]
        if at := layout.in_sample(Sample.PERIOD):
            periods = window.words.take(starts + at, mode="clip").astype(np.int64).clip(min=0)
        return tids, events, periods

    def _outline(
        self, window: Window, process: Process, segments: _Segments, counts: Ints, times: Ints
    ) -> tuple[Outline, Ints]:
        """Returns the stacks of some samples, and the last node of each.

        Sample `i` has the next `counts[i]` of the `segments`, the outermost first.
        """
        outermost = np.cumsum(counts) - counts
        ends = segments.first + segments.length
        callers = (segments.length - 1) * (segments.context == Context.USER)
        shared = common_ends(window.words, ends[outermost], callers[outermost])
        try:
            return self._sharing(shared, window, process, segments, outermost, times)
        except ReplacedMeanwhile:
            return self._sharing(0 * shared, window, process, segments, outermost, times)

    def _sharing(
        self,
        shared: Ints,
        window: Window,
        process: Process,
        segments: _Segments,
        outermost: Ints,
        times: Ints,
    ) -> tuple[Outline, Ints]:
        """Labels only the frames that a sample adds to the `shared` ones of the sample before."""
        lengths = segments.length.copy()
        lengths[outermost] -= shared
        overlaps = Overlaps(shared, np.add.reduceat(lengths, outermost))
        addresses = window.words.take(backwards(segments.first + lengths, lengths))
        addresses = addresses.astype(np.int64, copy=False)
        labels = np.empty(len(addresses), NUMBER)
        ends = np.cumsum(lengths)
        for context, rows in groups(segments.context):
            frames = runs(ends[rows] - lengths[rows], lengths[rows])
            locator = self._locator(process if context == Context.USER else context)
            labels[frames] = locator.locate(addresses, frames, overlaps, times)
        labels <<= 1
        labels |= 1
        labels[ends - 1] ^= 1
        return Outline(labels, runs(shared, overlaps.added).astype(DEPTH)), overlaps.ends - 1

    def _locator(self, memory: Process | int) -> Locator:
        if memory not in self._locators:
            if isinstance(memory, Process):
                number = self._process_numbers[memory]
                locator = Locator(number, self._timeline.space(memory), self.locations)
            else:
                locator = Locator(memory, None, self.locations)
            self._locators[memory] = locator
        return self._locators[memory]


def _segments(window: Window, layout: Layout, records: Ints) -> _Segments:
    """Returns the segments of all samples in order. One without a sound chain has its IP alone."""
    starts = window.starts[records]
    ends = window.ends[records]
    samples = np.arange(len(records))
    modes = window.view("u2")[4 * starts + 2] & Misc.CPU_MODE
    ip = np.minimum(starts + 1 + layout.head.index(Sample.IP), ends - 1)
    only_ips = _Segments(samples, CONTEXT_OF_MODE[modes], ip, np.ones_like(ip))
    if not layout.has(Sample.CALLCHAIN):
        return only_ips
    firsts = np.minimum(starts + len(layout.head) + 2, ends)
    lengths = window.words[firsts - 1].clip(0, ends - firsts)
    chains = _between_markers(window.words, firsts, firsts + lengths)
    others = only_ips.where(~among(samples, chains.sample))
    both = _Segments(*map(np.concatenate, zip(chains, others, strict=True)))
    return both.where(np.argsort(both.first, kind="stable"))


def _between_markers(words: Ints, firsts: Ints, ends: Ints) -> _Segments:
    """Cuts the chains from `firsts` to `ends` at their markers.

    As in perf, a chain begins as the user's, and an unknown marker spoils all of it.
    """
    markers = np.flatnonzero(words.view(words.dtype.str.replace("i", "u")) >= 2**64 + Context.LEAST)
    chains = firsts.searchsorted(markers, "right") - 1
    inside = (chains >= 0) & (markers < ends[chains])
    markers = markers[inside]
    chains = chains[inside]
    order = np.argsort(np.concatenate([firsts, markers + 1]), kind="stable")
    sample = np.concatenate([np.arange(len(firsts)), chains])[order]
    first = np.concatenate([firsts, markers + 1])[order]
    context = np.concatenate([np.full(len(firsts), Context.USER), words[markers]])[order]
    length = np.minimum(ends[sample], np.append(first[1:] - 1, len(words))) - first
    spoiled = sample[~among(context, np.sort(CONTEXT_OF_MODE))]
    segments = _Segments(sample, context, first, length)
    return segments.where((length > 0) & ~among(sample, spoiled))
