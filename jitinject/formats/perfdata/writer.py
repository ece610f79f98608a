"""Writes spliced records as a file or a pipe."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from jitinject.formats.perfdata import features, fileform, pipeform
from jitinject.formats.perfdata.features import Features
from jitinject.formats.perfdata.layouts import Feature, Record
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.splice import Chunk, Payload
from jitinject.formats.perfdata.walk import first_window
from jitinject.support.source import Source, write_all

UNPACKED_BUFFER = 512 << 10
"""The buffer that a viewer needs to unpack one of our records."""


@dataclass
class Writer:
    """Call `open` and `write`; and for a file, which has its features at the end, `close`."""

    fd: int
    recording: Recording
    as_pipe: bool = False
    compress: bool = False
    _written: int = 0
    _trace_records: list[tuple[int, int]] = field(default_factory=list)

    def open(self, build_ids: bytes | bytearray = b"") -> None:
        if self.as_pipe:
            pipeform.write_opening(self.fd, self.recording, self._features(build_ids))
        else:
            self._put(fileform.preamble_of(self.recording))

    def write(self, chunks: Iterable[Chunk]) -> None:
        for chunk in _packed(chunks, self.recording.order) if self.compress else chunks:
            if isinstance(chunk, Payload) and chunk.trace_record:
                self._trace_records.append((self._written - chunk.trace_record, chunk.trace_record))
            self._put(chunk.data if isinstance(chunk, Payload) else chunk)

    def close(self, build_ids: bytes | bytearray) -> None:
        sections = self._features(build_ids)
        if Feature.AUXTRACE in sections:
            index = features.auxtrace_index(self._trace_records, self.recording.order)
            sections[Feature.AUXTRACE] = index
        data_size = self._written - len(fileform.preamble_of(self.recording))
        header, tail = fileform.closing(self.recording, data_size, sections)
        for part in tail:
            self._put(part)
        os.pwrite(self.fd, header, 0)

    def _features(self, build_ids: bytes | bytearray) -> Features:
        sections = dict(self.recording.features)
        if build_ids:
            sections[Feature.BUILD_ID] = sections.get(Feature.BUILD_ID, b"") + build_ids
        if self.compress:
            sections[Feature.COMPRESSED] = features.compression(
                UNPACKED_BUFFER, self.recording.order
            )
        return sections

    def _put(self, data: bytes | memoryview | Source) -> None:
        if isinstance(data, Source):
            data.copy_to(self.fd)
            self._written += data.size
        else:
            write_all(self.fd, data)
            self._written += len(data)


def _packed(chunks: Iterable[Chunk], order: str) -> Iterator[Chunk]:
    """Compresses the kernel's records. As in `perf record -z`, perf's own stay plain."""
    from jitinject.formats.perfdata.compression import Packer  # zstandard takes 30 ms to import

    packer = Packer(order)
    for chunk in chunks:
        if isinstance(chunk, Payload):
            yield chunk
            continue
        records = chunk.read(0, chunk.size) if isinstance(chunk, Source) else chunk
        window = first_window(np.frombuffer(records, np.uint8), order)
        done = 0
        if window:
            for number in np.flatnonzero(window.types >= Record.HEADER_ATTR).tolist():
                yield packer.pack(records[done : window.bounds[number]]) + window.record(number)
                done = window.bounds[number + 1]
            yield packer.pack(records[done : len(window.data)]) + records[len(window.data) :]
