"""Writes a recording's records again, with each wait's duration and state in its sample."""

import struct
from dataclasses import replace

import numpy as np

from jitinject.formats.perfdata.events import Event, Events, Layout
from jitinject.formats.perfdata.layouts import LARGEST_RECORD, Feature, Misc, Record, Sample
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.wait_marks import STATE_SHIFT
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Bytes, Ints
from jitinject.support.source import Source, write_all

SAMPLE_TYPE_AT = 24
"""In an event's attribute."""
NEVER_EMPTY = Sample.READ | Sample.RAW | Sample.BRANCH_STACK
"""With these fields, we make no samples. A word of zeroes stands for any other that is empty."""


def with_durations(survey: Survey, event: Event, waits: Array, fd: int) -> Recording:
    """Returns the recording with its records in the empty file `fd`. `waits` are of `WAIT`."""
    recording = survey.recording
    timed_event = _with_period(event, recording.order)
    layout = Layout.parse(timed_event.attribute, recording.order)
    if layout.sample_type & NEVER_EMPTY:
        waits = waits[waits["has_sample"]]
    positions = np.ascontiguousarray(waits["position"])
    size = 0
    for window in map(survey.window, survey.extents):
        first, last = positions.searchsorted([window.offset, window.offset + window.size])
        data = _rewritten(window, waits[first:last], layout, event, grows=timed_event != event)
        write_all(fd, data.data)
        size += len(data)
    recording = replace(recording, stream=Source(recording.stream.name, fd, size))
    return recording if timed_event == event else _replacing(recording, event, timed_event)


def _rewritten(window: Window, waits: Array, layout: Layout, event: Event, grows: bool) -> Bytes:
    """Returns the records of a window with its waits timed.

    `grows` says that the samples have no period yet, as with perf's `-c 1`.
    """
    period_at = len(layout.head)  # it is the last of the fixed fields
    sampled = waits[waits["has_sample"]]
    starts = (sampled["position"] - window.offset) // 8
    shorts = window.view("u2")
    sizes = shorts[4 * starts + 3].astype(np.int64) + 8 * grows
    fits = (sizes > 8 * period_at) & (sizes <= LARGEST_RECORD)
    sampled = sampled[fits]
    starts = starts[fits]
    shorts[4 * starts + 2] |= sampled["state"].astype(np.uint16) << STATE_SHIFT
    shorts[4 * starts + 3] = sizes[fits]

    others = waits[~waits["has_sample"]]
    made = _samples_without_stack(others, layout, event, window.order)
    places: Ints = np.repeat((others["position"] - window.offset) // 8, made.shape[1])
    words = made.ravel()
    if grows:  # a period at the end of a sample goes before a sample that is made behind it
        places = np.concatenate([starts + period_at, places])
        words = np.concatenate([sampled["duration"], words])
    else:
        window.words[starts + period_at] = sampled["duration"]
    if not len(places):
        return window.data
    whole = np.insert(window.words, places, words).view(np.uint8)
    return np.concatenate([whole, window.data[8 * len(window.words) :]])


def _samples_without_stack(waits: Array, layout: Layout, event: Event, order: str) -> Array:
    """Returns a row of words for each wait."""
    rows = np.zeros((len(waits), 1 + layout.sample_type.bit_count()), order + "i8")
    rows.view(order + "u4")[:, 0] = Record.SAMPLE
    rows.view(order + "u2")[:, 2] = waits["state"].astype(np.int64) << STATE_SHIFT | int(Misc.USER)
    rows.view(order + "u2")[:, 3] = 8 * rows.shape[1]
    own_id = struct.unpack_from(order + "q", event.ids.ljust(8, b"\0"))[0]
    values = {Sample.TIME: waits["time"], Sample.PERIOD: waits["duration"]}
    for column, field in enumerate(layout.head, 1):
        if field == Sample.TID:
            rows.view(order + "i4")[:, 2 * column] = waits["pid"]
            rows.view(order + "i4")[:, 2 * column + 1] = waits["tid"]
        elif field in (Sample.IDENTIFIER, Sample.ID, Sample.STREAM_ID):
            rows[:, column] = own_id
        elif field in values:
            rows[:, column] = values[field]
    return rows


def _with_period(event: Event, order: str) -> Event:
    attribute = bytearray(event.attribute)
    (sample_type,) = struct.unpack_from(order + "Q", attribute, SAMPLE_TYPE_AT)
    struct.pack_into(order + "Q", attribute, SAMPLE_TYPE_AT, sample_type | Sample.PERIOD)
    return Event(bytes(attribute), event.ids)


def _replacing(recording: Recording, old: Event, new: Event) -> Recording:
    """Returns the recording with another event in place of `old`.

    An attribute stands in the list of events, and again beside the event's name.
    """
    events = [new if event == old else event for event in recording.events.all]
    features = dict(recording.features)
    if described := features.get(Feature.EVENT_DESC):
        features[Feature.EVENT_DESC] = described.replace(old.attribute, new.attribute)
    return replace(
        recording, events=Events(events, recording.order), features=features, preamble=b""
    )
