"""Reads a window's samples as batches, in which each stack is a path of labelled locations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jitinject.codemap.code_map import CodeMap
from jitinject.formats.perfdata.copied_samples import copied_samples
from jitinject.formats.perfdata.events import Layout
from jitinject.formats.perfdata.fields import (
    events_of,
    periods_of,
    records_by_layout,
    stamps,
    tids_of,
)
from jitinject.formats.perfdata.layouts import Context, Sample
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.segments import Segments, segments_of
from jitinject.formats.perfdata.wait_marks import State, states_of
from jitinject.formats.perfdata.walk import Window
from jitinject.machines.rules import Ending
from jitinject.samples.locations import Content, Locations, Locator, ReplacedMeanwhile, labelled
from jitinject.samples.table import NO_RECORD, Batch, Fields
from jitinject.samples.waits.timing import Waits
from jitinject.support.arrays import Array, Ints, groups, heads, joined, runs, stable_order
from jitinject.support.arrays.overlaps import Overlaps, backwards, common_ends
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.tree import DEPTH, NUMBER, Outline

if TYPE_CHECKING:
    from jitinject.samples.unwinding.unwinder import Unwinder, UnwoundStacks


class ChainReader:
    def __init__(self, code: CodeMap, unwinder: "Unwinder | None", waits: Waits | None) -> None:
        self.locations = Locations()
        self._code = code
        self._unwinder = unwinder
        self._waits = waits
        self._events = code.survey.recording.events
        self._process_numbers = {one: number for number, one in enumerate(code.survey.processes)}
        self._locators: dict[Process | int, Locator] = {}

    def read(self, window: Window, first_sample: int) -> Iterator[Batch]:
        """Yields the samples of each process, thread by thread, so that neighbours are alike."""
        copied = copied_samples(window, self._events) if self._unwinder else None
        copy_of_record = np.full(len(window.starts), NOBODY)
        if copied:
            copy_of_record[copied.records[copied.abis != 0]] = np.flatnonzero(copied.abis)
        for layout, records in records_by_layout(window, self._events, samples=True):
            if not len(records) or not layout.has(Sample.IP):
                continue
            fields = self._fields(window, first_sample, layout, records)
            segments = segments_of(window, layout, records)
            copies = copy_of_record[records]
            with_copies = []
            for process, rows in self._by_process(fields):
                is_copied = copies[rows] != NOBODY
                if len(plain := rows[~is_copied]):
                    paths = self._of_chains(
                        window, process, segments.of(plain), fields.times[plain]
                    )
                    yield Batch(*paths, fields.where(plain))
                if is_copied.any():
                    with_copies.append((process, rows[is_copied]))
            if self._unwinder and copied:
                shares = [
                    (one, copies[rows], fields.times[rows], fields.tids[rows])
                    for one, rows in with_copies
                ]
                unwound = self._unwinder.stacks(window, copied, shares)
                for (process, rows), stacks in zip(with_copies, unwound, strict=True):
                    own = fields.where(rows)
                    paths = self._unwound(window, process, segments.of(rows), stacks, own.times)
                    yield Batch(*paths, own)

    def waits_without_stack(self) -> Iterator[Batch]:
        """Each gets one frame, at the address 0."""
        if not self._waits:
            return
        waits = self._waits.without_stack
        events = np.full(len(waits), self._events.all.index(self._waits.event))
        pids, tids, times = (waits[column].astype(np.int64) for column in ("pid", "tid", "time"))
        numbers = np.full(len(waits), NO_RECORD)
        fields = Fields(numbers, pids, tids, times, events, waits["duration"], waits["state"])
        for process, rows in self._by_process(fields):
            nothing = 0 * rows
            found = self._locator(process).as_given(Content.UNMAPPED, nothing, nothing, times[rows])
            paths = Outline.of_paths(labelled(found, False).astype(NUMBER), nothing + 1)
            yield Batch(*paths, fields.where(rows))

    def _fields(self, window: Window, first_sample: int, layout: Layout, records: Ints) -> Fields:
        pids, times = (column[records] for column in stamps(window, self._events))
        numbers = window.sample_numbers(first_sample)[records]
        tids = tids_of(window, layout, records)
        events = events_of(window, self._events, records)
        periods = periods_of(window, layout, records, self._events.periods[events])
        states = states_of(window, records) % len(State)
        if self._waits:
            rows, waits = self._waits.among(numbers)
            periods[rows], states[rows] = waits["duration"], waits["state"]
        return Fields(numbers, pids, tids, times, events, periods, states)

    def _by_process(self, fields: Fields) -> Iterator[tuple[Process, Ints]]:
        for process, rows in self._code.survey.processes.sort(fields.pids, fields.times):
            if len(rows) and (not self._code.pids or process.pid in self._code.pids):
                yield process, rows[np.argsort(fields.tids[rows], kind="stable")]

    def _of_chains(
        self, window: Window, process: Process, segments: Segments, times: Ints
    ) -> tuple[Outline, Ints]:
        """Returns the stacks of some samples, and the last node of each.

        Only the frames that a sample adds to those of the sample before are looked up.
        """
        outermost = heads(segments.sample)
        ends = segments.first + segments.length
        callers = (segments.length - 1) * (segments.context == Context.USER)

        def sharing(shared: Ints) -> tuple[Outline, Ints]:
            lengths = segments.length.copy()
            lengths[outermost] -= shared
            overlaps = Overlaps(shared, np.add.reduceat(lengths, outermost))
            added = segments._replace(length=lengths)
            labels = self._labels(window, process, added, overlaps, times)
            return Outline(labels, runs(shared, overlaps.added).astype(DEPTH)), overlaps.ends - 1

        try:
            return sharing(common_ends(window.words, ends[outermost], callers[outermost]))
        except ReplacedMeanwhile:
            return sharing(0 * outermost)

    def _labels(
        self, window: Window, process: Process, segments: Segments, overlaps: Overlaps, times: Ints
    ) -> Array:
        """Returns those of the segments' frames, end to end and from the outermost on."""
        lengths = segments.length
        addresses = window.words.take(backwards(segments.first + lengths, lengths))
        addresses = addresses.astype(np.int64, copy=False)
        locations = np.empty(len(addresses), NUMBER)
        ends = np.cumsum(lengths)
        for context, rows in groups(segments.context):
            frames = runs(ends[rows] - lengths[rows], lengths[rows])
            locator = self._locator(process if context == Context.USER else context)
            locations[frames] = locator.locate(addresses, frames, overlaps.holders, times)
        is_return = np.ones(len(locations), np.bool_)
        is_return[ends - 1] = False
        return labelled(locations, is_return)

    def _unwound(
        self,
        window: Window,
        process: Process,
        segments: Segments,
        stacks: "UnwoundStacks",
        times: Ints,
    ) -> tuple[Outline, Ints]:
        """Like `_of_chains`, but the user's frames are the unwinder's."""
        unfinished = np.flatnonzero(stacks.endings != Ending.FINISHED)
        endings = self._locator(process).as_given(
            Content.ENDING, 0 * unfinished, stacks.endings[unfinished], times[unfinished]
        )
        kernel = segments.where(segments.context != Context.USER)
        in_kernel = np.repeat(kernel.sample, kernel.length)
        overlaps = Overlaps(0 * times, np.bincount(in_kernel, minlength=len(times)))
        samples = joined([unfinished, stacks.samples[::-1], in_kernel])
        labels = joined(
            [
                labelled(endings, True),
                self._user_labels(process, stacks, times)[::-1],
                self._labels(window, process, kernel, overlaps, times),
            ]
        )
        return Outline.of_paths(labels[stable_order(samples)].astype(NUMBER), np.bincount(samples))

    def _user_labels(self, process: Process, stacks: "UnwoundStacks", times: Ints) -> Array:
        def holders(frames: Ints) -> tuple[Ints, Ints]:
            return np.ones_like(frames), stacks.samples[frames]

        locator = self._locator(process)
        locations = np.empty(len(stacks.samples), NUMBER)
        rows = np.flatnonzero(stacks.lines == NOBODY)
        locations[rows] = locator.locate(stacks.addresses, rows, holders, times)
        rows = np.flatnonzero(stacks.lines != NOBODY)
        locations[rows] = locator.as_given(
            Content.INTERPRETED,
            stacks.addresses[rows],
            stacks.lines[rows],
            times[stacks.samples[rows]],
        )
        return labelled(locations, np.arange(len(locations)) >= len(times))

    def _locator(self, memory: Process | int) -> Locator:
        if memory not in self._locators:
            if isinstance(memory, Process):
                number = self._process_numbers[memory]
                locator = Locator(number, self._code.timeline.space(memory), self.locations)
            else:
                locator = Locator(memory, None, self.locations)
            self._locators[memory] = locator
        return self._locators[memory]
