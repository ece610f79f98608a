"""The pipe form, in which events, features and build ids come as records among the others."""

import os
import struct
from collections.abc import Iterator

import numpy as np

from jitinject.formats.perfdata import features, fileform, framing, layouts
from jitinject.formats.perfdata.events import Event, Events
from jitinject.formats.perfdata.features import Features
from jitinject.formats.perfdata.layouts import Feature, Record
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.walk import windows
from jitinject.support.source import CHUNK, Source, write_all
from jitinject.support.store.scratch import Scratch

HEADER_RECORDS = (
    Record.HEADER_ATTR,
    Record.HEADER_EVENT_TYPE,
    Record.HEADER_TRACING_DATA,
    Record.HEADER_BUILD_ID,
    Record.HEADER_FEATURE,
)
BODY = layouts.RECORD_HEADER_SIZE
NOT_IN_A_PIPE = (Feature.TRACING_DATA, Feature.BUILD_ID, Feature.AUXTRACE)
"""Features that have records of their own, or need file offsets."""


def read(file: Source, order: str, scratch: Scratch) -> Recording:
    """Takes the header records out of the stream."""
    mixed = file.part(layouts.PIPE_HEADER_SIZE, file.size)
    header = _Header(file, order)
    fd = scratch()
    end = 0
    for window in windows(mixed, order, CHUNK):
        copied = window.offset
        end = window.offset + window.size
        for number in np.flatnonzero(np.isin(window.types, HEADER_RECORDS, kind="sort")).tolist():
            start, stop = (window.offset + window.bounds[number : number + 2]).tolist()
            mixed.part(copied, start - copied).copy_to(fd)
            copied = end if number == len(window.starts) - 1 else stop
            header.add(window.types[number], window.record(number), mixed.part(stop, copied - stop))
        mixed.part(copied, end - copied).copy_to(fd)
    if not header.events:
        raise fileform.damaged(file, "it is in the pipe form and has 0 events")
    return Recording(
        file.name,
        order,
        Events(header.events, order),
        header.features(),
        Source(file.name, fd, os.fstat(fd).st_size),
        form="pipe",
        compressed=Feature.COMPRESSED in header.sections,
        unfinished=end < mixed.size,
        closing_feature=header.closing,
    )


class _Header:
    """What the header records have said so far."""

    def __init__(self, file: Source, order: str) -> None:
        self.file = file
        self.order = order
        self.events: list[Event] = []
        self.sections: Features = {}
        self.build_ids: list[bytes] = []
        self.closing = b""
        self._attribute_bytes = self._feature_bytes = 0

    def add(self, kind: int, record: bytes, payload: Source) -> None:
        body = record[BODY:]
        self._count(kind, len(body) + payload.size)
        if kind == Record.HEADER_ATTR and len(body) >= layouts.SMALLEST_ATTRIBUTE:
            size = max(struct.unpack_from(self.order + "II", body)[1], layouts.SMALLEST_ATTRIBUTE)
            self.events.append(Event(body[:size], body[size:]))
        elif kind == Record.HEADER_FEATURE and len(body) >= 8:
            (number,) = struct.unpack_from(self.order + "Q", body)
            self.sections[number] = body[8:]
            self.closing = b"" if body[8:] else record
        elif kind == Record.HEADER_TRACING_DATA:
            self.sections[Feature.TRACING_DATA] = payload.read(0, payload.size)
        elif kind == Record.HEADER_BUILD_ID:
            self.build_ids.append(record)

    def _count(self, kind: int, size: int) -> None:
        events = len(self.events)
        if kind == Record.HEADER_ATTR:
            events = events + 1
            self._attribute_bytes = self._attribute_bytes + size
        else:
            self._feature_bytes += size
        fileform.check_limits(
            self.file, events=events, preamble=self._attribute_bytes, sections=self._feature_bytes
        )

    def features(self) -> Features:
        sections = dict(self.sections)
        if self.closing:
            del sections[struct.unpack_from(self.order + "Q", self.closing, BODY)[0]]
        if self.build_ids:
            sections[Feature.BUILD_ID] = b"".join(self.build_ids)
        return {number: content for number, content in sections.items() if number < 256}


def write_opening(fd: int, recording: Recording, sections: Features) -> None:
    write_all(fd, b"".join(_opening(recording, sections)))


def _opening(recording: Recording, sections: Features) -> Iterator[bytes]:
    order = recording.order
    yield struct.pack(
        order + layouts.PIPE_HEADER, layouts.MAGIC_OF[order], layouts.PIPE_HEADER_SIZE
    )
    room = layouts.LARGEST_RECORD // 8 * 8 - BODY
    for event in recording.events.all:
        yield framing.record(Record.HEADER_ATTR, (event.attribute + event.ids)[:room], order)
    for number, content in sorted(sections.items()):
        body = struct.pack(order + "Q", number) + content
        if number not in NOT_IN_A_PIPE and len(body) <= room:
            yield framing.record(Record.HEADER_FEATURE, body, order)
    yield recording.closing_feature
    if tracing := sections.get(Feature.TRACING_DATA):
        tracing += bytes(-len(tracing) % 8)
        size = struct.pack(order + "I4x", len(tracing))
        yield framing.record(Record.HEADER_TRACING_DATA, size, order) + tracing
    for record in features.build_id_records(sections, order):
        misc = struct.unpack_from(order + layouts.RECORD_HEADER, record)[1]
        body = record[BODY:] + bytes(-len(record) % 8)  # perf 7.3 aborts at any other size
        yield framing.record(Record.HEADER_BUILD_ID, body[:room], order, misc)
