"""Reads the thread, the event and the period of samples."""

import struct

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.events import Layout
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints


class HeadReader:
    def __init__(self, recording: Recording) -> None:
        self._id_field = recording.events.id_field
        order = recording.order
        events = recording.events.all
        ids = [np.frombuffer(event.ids, order + "i8", len(event.ids) // 8) for event in events]
        all_ids = np.concatenate([*ids, [0]], dtype=np.int64)
        by_id = np.argsort(all_ids, kind="stable")
        self._ids = all_ids[by_id]
        self._event_of_id = np.repeat([*range(len(ids)), 0], [*map(len, ids), 1])[by_id]
        heads = (struct.unpack_from(order + layouts.ATTRIBUTE_HEAD, e.attribute) for e in events)
        self._fixed_periods = np.array([period % 2**63 for *_, period in heads])

    def read(
        self, window: Window, layout: Layout, records: Ints, pids: Ints
    ) -> tuple[Ints, Ints, Ints]:
        """Returns the thread id, the event and the period of each sample."""
        starts = window.starts[records]
        tids = pids
        if at := layout.in_sample(Sample.TID):
            tids = window.view("i4").take(2 * (starts + at) + 1, mode="clip").astype(np.int64)
        events = np.zeros(len(records), np.int64)
        if at := layout.in_sample(self._id_field):
            ids = window.words.take(starts + at, mode="clip")
            rows = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
            events = self._event_of_id[rows] * (self._ids[rows] == ids)
        periods = self._fixed_periods[events]
        if at := layout.in_sample(Sample.PERIOD):
            periods = window.words.take(starts + at, mode="clip").astype(np.int64).clip(min=0)
        return tids, events, periods
