"""Puts each wait's duration and state into its sample, and makes samples for waits without one."""

import struct
from dataclasses import replace

import numpy as np

from jitinject.formats.perfdata.events import Event, Events, Layout
from jitinject.formats.perfdata.fields import add_to_misc, set_sizes
from jitinject.formats.perfdata.layouts import LARGEST_RECORD, Feature, Misc, Record, Sample
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.wait_marks import STATE_SHIFT
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Ints

SAMPLE_TYPE_AT = 24
"""In an event's attribute."""
NEVER_EMPTY = Sample.READ | Sample.RAW | Sample.BRANCH_STACK
"""With these fields, we make no samples. A word of zeroes stands for any other that is empty."""


class WaitSamples:
    """Takes tables of `WAIT`."""

    def __init__(self, recording: Recording, event: Event) -> None:
        self._event = event
        timed = _with_period(event, recording.order)
        self._layout = Layout.parse(timed.attribute, recording.order)
        self._grows = timed != event
        """The samples have no period yet, as with perf's `-c 1`."""
        self.recording = _replacing(recording, event, timed) if self._grows else recording
        """With the attributes that the timed samples have."""

    def timed(self, window: Window, records: Ints, waits: Array) -> Window:
        """Returns the same records, of which `records` are the samples of `waits`."""
        period_at = len(self._layout.head)  # It is the last of the fixed fields.
        sizes = (window.ends - window.starts)[records] + self._grows
        fits = (sizes > period_at) & (8 * sizes <= LARGEST_RECORD)
        records, waits = records[fits], waits[fits]
        add_to_misc(window, records, waits["state"].astype(np.int64) << STATE_SHIFT)
        places = window.starts[records] + period_at
        if not self._grows:
            window.words[places] = waits["duration"]
            return window
        set_sizes(window, records, sizes[fits])
        whole = np.insert(window.words, places, waits["duration"]).view(np.uint8)
        data = np.concatenate([whole, window.data[8 * len(window.words) :]])
        starts = window.starts + records.searchsorted(np.arange(len(window.starts)))
        return Window(window.offset, window.size, data, starts, window.order)

    def without_stack(self, waits: Array, recording: Recording) -> list[bytes]:
        """A sample for each wait, or none at all, for `recording` as it is going to be written."""
        number = self.recording.events.all.index(_with_period(self._event, recording.order))
        layout = Layout.parse(recording.events.all[number].attribute, recording.order)
        if layout.sample_type & NEVER_EMPTY:
            return []
        rows = _samples_without_stack(waits, layout, self._event, recording.order)
        return [row.tobytes() for row in rows]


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
