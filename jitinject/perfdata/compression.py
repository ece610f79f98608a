"""`perf record -z`: compressed records that together form one zstd stream, which never ends.

Events straddle the compressed records, and plain records lie between them. A plain record goes
after the last whole event before it.

A sample has room for the largest copy of a stack, however little was copied. That room is left out
as the records are unpacked, since it would take gigabytes for each minute of a busy thread.
"""

import os
import struct

import numpy as np
import zstandard

from jitinject.perfdata import features, fileform, framing, layouts
from jitinject.perfdata.events import Events
from jitinject.perfdata.layouts import Record
from jitinject.perfdata.trimming import Trimmer
from jitinject.perfdata.walk import first_window
from jitinject.source import CHUNK, Source, write_all

LARGEST_RATIO = 2000
"""Real recordings shrink 5 to 50 times, or a few hundred with copied stacks."""
ALWAYS_ALLOWED = 64 << 20

PACKED_BYTES = 60_000
"""So many bytes fit into one record even if they do not shrink."""
BODY = layouts.RECORD_HEADER_SIZE


def unpack(streams: list[Source], order: str, events: Events, fd: int) -> tuple[list[Source], bool]:
    """Writes the plain records to `fd`. Returns them, and whether all streams ended cleanly."""
    plain, clean = [], True
    largest = ALWAYS_ALLOWED + LARGEST_RATIO * sum(stream.size for stream in streams)
    for stream in streams:
        start = os.fstat(fd).st_size
        clean &= _unpack(_WholeEvents(stream, order, events, fd, largest - start))
        plain.append(Source(stream.name, fd, os.fstat(fd).st_size - start, start))
    return plain, clean


def _unpack(events: "_WholeEvents") -> bool:
    stream, order, fd = events.stream, events.order, events.fd
    unpacker = zstandard.ZstdDecompressor().stream_writer(events, CHUNK, closefd=False)
    end = 0
    for kind, record, payload, after in framing.frames(stream, order):
        try:
            if kind == Record.COMPRESSED:
                _feed(unpacker, record[BODY:])
            elif kind == Record.COMPRESSED2:
                (size,) = struct.unpack_from(order + "Q", record, BODY)
                _feed(unpacker, record[BODY + 8 : BODY + 8 + size])
            else:
                write_all(fd, record)
        except (zstandard.ZstdError, struct.error) as error:
            why = f"the compressed record at offset {stream.start + end} does not unpack ({error})"
            raise fileform.damaged(stream, why) from None
        if payload:
            payload.copy_to(fd)
        end = after
    return end == stream.size and not events.rest


def _feed(unpacker: zstandard.ZstdDecompressionWriter, packed: bytes) -> None:
    """The writer stops when its input is used up, and holds back what its buffer had no room for.

    For the last byte it begins with an empty buffer, which holds more than that can release.
    """
    unpacker.write(packed[:-1])
    unpacker.write(packed[-1:])


class _WholeEvents:
    """Takes unpacked bytes, and passes on the whole events among them."""

    def __init__(self, stream: Source, order: str, events: Events, fd: int, allowance: int) -> None:
        self.stream = stream
        self.order = order
        self.fd = fd
        self.trimmer = Trimmer.of(events, order)
        self.allowance = allowance
        self.rest = b""

    def write(self, unpacked: bytes) -> int:
        self.allowance -= len(unpacked)
        if self.allowance < 0:
            limit = f"{ALWAYS_ALLOWED >> 20} MiB plus {LARGEST_RATIO:,} times its size, unpacked"
            raise fileform.past_limit(self.stream, limit)
        data = self.rest + unpacked
        if self.trimmer:
            whole, done = self.trimmer.trimmed(data)
            write_all(self.fd, whole)
        else:  # The kernel's records are all aligned, so they make one window.
            window = first_window(np.frombuffer(data, np.uint8), self.order)
            done = len(window.data) if window else 0
            write_all(self.fd, memoryview(data)[:done])
        self.rest = data[done:]
        if len(self.rest) > layouts.LARGEST_RECORD:
            raise fileform.damaged(
                self.stream, "its compressed records hold something else than events"
            )
        return len(unpacked)


class Packer:
    """Compresses events into records of the older type, the only one that hotspot reads."""

    def __init__(self, order: str) -> None:
        self._order = order
        self._stream = zstandard.ZstdCompressor(features.ZSTD_LEVEL).compressobj()

    def pack(self, events: bytes | memoryview) -> bytes:
        records = []
        for at in range(0, len(events), PACKED_BYTES):
            body = self._stream.compress(events[at : at + PACKED_BYTES])
            body += self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
            records.append(framing.record(Record.COMPRESSED, body, self._order))
        return b"".join(records)
