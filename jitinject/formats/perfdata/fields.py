"""The process and the time of every record in a window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.events import Events, Layout
from jitinject.formats.perfdata.layouts import Record, Sample
from jitinject.formats.perfdata.off_cpu import AT_THE_END, FIRST_SUM, waits_in
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints

NO_PID = -1


class Stamps(NamedTuple):
    pids: Ints
    times: Ints
    """0 for a record that has none."""


def stamps(window: Window, events: Events) -> Stamps:
    """In a recording without times, a kernel record's position stands in for its time."""
    pids = np.full(len(window.starts), NO_PID)
    times = np.zeros(len(window.starts), np.int64)
    halves = window.view("i4")
    for in_sample in (True, False):
        for layout, records in records_by_layout(window, events, in_sample):
            if (words := _field(window, records, layout, Sample.TID, in_sample)) is not None:
                pids[records] = halves.take(2 * words, mode="clip")
            if (words := _field(window, records, layout, Sample.TIME, in_sample)) is not None:
                times[records] = window.words.take(words, mode="clip")
            if in_sample and layout.from_bpf:
                waits = waits_in(window, records, layout)
                pids[waits.records] = waits.waiters
    if not events.timed:
        times = (window.offset + 8 * window.starts + 8) * (window.types < Record.HEADER_ATTR)
    odd = np.flatnonzero((times < 0) | (times >= AT_THE_END))
    is_sum = (times[odd] >= FIRST_SUM) & (times[odd] < -1) & (window.types[odd] == Record.SAMPLE)
    times[odd] = np.where(is_sum, AT_THE_END, 0)
    return Stamps(pids, times)


def records_by_layout(
    window: Window, events: Events, samples: bool
) -> Iterator[tuple[Layout, Ints]]:
    """The numbers of the window's samples, or of the kernel's other records, by their layout."""
    types = window.types
    is_sample = types == Record.SAMPLE
    records = np.flatnonzero(is_sample if samples else ~is_sample & (types < Record.HEADER_ATTR))
    ids = _field(window, records, events.first, events.id_field, samples)
    if len(events.layouts) == 1 or ids is None:
        yield events.first, records
        return
    for layout, positions in events.by_layout(window.words.take(ids, mode="clip")):
        yield layout, records[positions]


def events_of(window: Window, events: Events, samples: Ints) -> Ints:
    """The number of each sample's event."""
    ids = _field(window, samples, events.first, events.id_field, True)
    return 0 * samples if ids is None else events.numbers_of(window.words.take(ids, mode="clip"))


def tids_of(window: Window, layout: Layout, samples: Ints) -> Ints:
    if (words := _field(window, samples, layout, Sample.TID, True)) is None:
        return np.full(len(samples), NO_PID)
    return window.view("i4").take(2 * words + 1, mode="clip").astype(np.int64)


def periods_of(window: Window, layout: Layout, samples: Ints, fixed: Ints) -> Ints:
    words = _field(window, samples, layout, Sample.PERIOD, True)
    return fixed if words is None else window.words.take(words, mode="clip").astype("i8").clip(0)


def _field(
    window: Window, records: Ints, layout: Layout, wanted: Sample, in_sample: bool
) -> Ints | None:
    """The word that holds a field in each of the records."""
    if in_sample:
        position = layout.in_sample(wanted)
        base = window.starts
    else:
        position = layout.in_trailer(wanted)
        base = window.ends
    return None if position is None else base[records] + position


_MISC, _SIZE = 2, 3
"""Among the four 16-bit fields of a record's header."""


def misc_of(window: Window, records: Ints) -> Ints:
    return window.view("u2")[4 * window.starts[records] + _MISC].astype(np.int64)


def add_to_misc(window: Window, records: Ints, bits: Ints) -> None:
    window.view("u2")[4 * window.starts[records] + _MISC] |= bits.astype(np.uint16)


def set_sizes(window: Window, records: Ints, words: Ints) -> None:
    """Changes only what the headers say."""
    window.view("u2")[4 * window.starts[records] + _SIZE] = 8 * words
