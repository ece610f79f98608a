"""Reads the samples' call chains as stacks of spots, a window at a time.

A chain is cut into segments. Invariant: the addresses of a segment lie in one memory, and either
all are return addresses or none is.

    chain       KERNEL  k1  k2 k3   USER  u1  u2 u3 u4
    segments           [k1][k2 k3]       [u1][u2 u3 u4]
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.arrays import Ints, Mask, groups, runs
from jitinject.perfdata import layouts
from jitinject.perfdata.events import Events, Layout
from jitinject.perfdata.fields import records_by_layout, stamps
from jitinject.perfdata.layouts import Context, Misc, Sample
from jitinject.perfdata.processes import Processes
from jitinject.perfdata.walk import Window
from jitinject.stacks.profile import NUMBER, Stacks
from jitinject.stacks.spots import Memory, Spots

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


class Batch(NamedTuple):
    """Samples, with their stacks of spot numbers."""

    stacks: Stacks
    pids: Ints
    tids: Ints
    times: Ints
    events: Ints
    periods: Ints


class _Segments(NamedTuple):
    sample: Ints
    context: Ints
    first: Ints
    """The word of the window that it begins at."""
    length: Ints
    is_return: Mask

    def where(self, rows: Ints | Mask) -> "_Segments":
        return _Segments(*(column[rows] for column in self))  # type: ignore[arg-type]


class ChainReader:
    def __init__(self, events: Events, processes: Processes, order: str) -> None:
        self.spots = Spots()
        self._events, self._processes = events, processes
        self._event_of_id = {
            event_id: number
            for number, event in enumerate(events.all)
            for event_id in np.frombuffer(event.ids, order + "i8", len(event.ids) // 8).tolist()
        }
        fields = (
            struct.unpack_from(order + layouts.ATTRIBUTE_HEAD, e.attribute) for e in events.all
        )
        self._fixed_periods = np.array([period % 2**63 for *_, period in fields])

    def read(self, window: Window) -> Iterator[Batch]:
        pids, times = stamps(window, self._events)
        for layout, records in records_by_layout(window, self._events, samples=True):
            if len(records) and layout.has(Sample.IP):
                yield self._batch(window, layout, records, pids[records], times[records])

    def _batch(
        self, window: Window, layout: Layout, records: Ints, pids: Ints, times: Ints
    ) -> Batch:
        starts = window.starts[records]
        tids, events = pids, np.zeros(len(records), np.int64)
        if at := layout.in_sample(Sample.TID):
            tids = window.view("i4").take(2 * (starts + at) + 1, mode="clip").astype(np.int64)
        if at := layout.in_sample(self._events.id_field):
            ids = window.words.take(starts + at, mode="clip").tolist()
            events = np.array([self._event_of_id.get(one, 0) for one in ids])
        periods = self._fixed_periods[events]
        if at := layout.in_sample(Sample.PERIOD):
            periods = window.words.take(starts + at, mode="clip").astype(np.int64).clip(min=0)
        stacks = self._stacks(window, _segments(window, layout, records), pids, times)
        # The stacks were turned round as one array, and so come last to first.
        return Batch(stacks, *(column[::-1] for column in (pids, tids, times, events, periods)))

    def _stacks(self, window: Window, segments: _Segments, pids: Ints, times: Ints) -> Stacks:
        ends = np.cumsum(segments.length)
        places, numbers = ends - segments.length, np.zeros(ends[-1], NUMBER)
        for memory, rows in self._by_memory(segments, pids, times):
            for is_return, within in groups(segments.is_return[rows]):
                own = segments.where(rows[within])
                addresses = window.words[runs(own.first, own.length)].astype(np.int64, copy=False)
                numbers[runs(places[rows[within]], own.length)] = self.spots.numbers(
                    memory, bool(is_return), addresses, np.repeat(times[own.sample], own.length)
                )
        firsts = places[segments.sample.searchsorted(np.arange(len(pids)))]
        return Stacks(numbers[::-1].copy(), np.append(0, len(numbers) - firsts[::-1]))

    def _by_memory(
        self, segments: _Segments, pids: Ints, times: Ints
    ) -> Iterator[tuple[Memory, Ints]]:
        """The segments of each process, and those of the kernel and the like by their context."""
        for context, rows in groups(segments.context):
            if context != Context.USER:
                yield context, rows
                continue
            rows = rows[np.argsort(times[segments.sample[rows]], kind="stable")]
            for pid, within in groups(pids[segments.sample[rows]]):
                own = rows[within]
                for process, share in self._processes.split(pid, times[segments.sample[own]]):
                    yield process, own[share]


def _segments(window: Window, layout: Layout, records: Ints) -> _Segments:
    """Each sample's segments, in order. One without a sound chain has its IP alone."""
    starts, ends = window.starts[records], window.ends[records]
    samples = np.arange(len(records))
    modes = window.view("u2")[4 * starts + 2] & Misc.CPU_MODE
    ip = np.minimum(starts + 1 + layout.head.index(Sample.IP), ends - 1)
    whole = _Segments(samples, CONTEXT_OF_MODE[modes], ip, np.ones_like(ip), samples < 0)
    if layout.has(Sample.CALLCHAIN):
        firsts = np.minimum(starts + len(layout.head) + 2, ends)
        lengths = window.words[firsts - 1].clip(0, ends - firsts)
        chains = _between_markers(window.words, firsts, firsts + lengths)
        whole = _in_order(chains, whole.where(~np.isin(samples, chains.sample)))
    ones = np.ones_like(whole.length)
    callers = _Segments(whole.sample, whole.context, whole.first + 1, whole.length - 1, ones > 0)
    return _in_order(whole._replace(length=ones), callers.where(callers.length > 0))


def _between_markers(words: Ints, firsts: Ints, ends: Ints) -> _Segments:
    """The chains from `firsts` to `ends`, cut at their markers. As in perf, they begin as the
    user's, and an unknown marker spoils all of a chain."""
    markers = np.flatnonzero(words.view(words.dtype.str.replace("i", "u")) >= 2**64 + Context.LEAST)
    chains = firsts.searchsorted(markers, "right") - 1
    inside = (chains >= 0) & (markers < ends[chains])
    markers, chains = markers[inside], chains[inside]
    order = np.argsort(np.concatenate([firsts, markers + 1]), kind="stable")
    sample = np.concatenate([np.arange(len(firsts)), chains])[order]
    first = np.concatenate([firsts, markers + 1])[order]
    context = np.concatenate([np.full(len(firsts), Context.USER), words[markers]])[order]
    length = np.minimum(ends[sample], np.append(first[1:] - 1, len(words))) - first
    spoiled = sample[~np.isin(context, CONTEXT_OF_MODE)]
    segments = _Segments(sample, context, first, length, length < 0)
    return segments.where((length > 0) & ~np.isin(sample, spoiled))


def _in_order(*parts: _Segments) -> _Segments:
    segments = _Segments(*map(np.concatenate, zip(*parts, strict=True)))
    return segments.where(np.argsort(segments.first, kind="stable"))
