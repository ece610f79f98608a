"""`perf record -z`: compressed records that together form one zstd stream, which never ends.

Events straddle the compressed records, and plain records lie between them. A plain record goes
after the last whole event before it.

A sample has room for the largest copy of a stack, however little was copied. That room is left out
as the records are unpacked. Even so, copies take a gigabyte for each minute of a busy thread. If we
are going to unwind them, they are therefore left out too, and unpacked again when their turn comes.
"""

import os
import struct
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import zstandard

from jitinject.formats.perfdata import features, fileform, framing, layouts, pieces
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.trimming import Parts, Trimmer
from jitinject.formats.perfdata.walk import first_window
from jitinject.support.arrays import NEVER
from jitinject.support.errors import JitinjectError
from jitinject.support.source import CHUNK, Source, write_all

LARGEST_RATIO = 2000
"""Real recordings shrink 5 to 50 times, or a few hundred with copied stacks."""
ALWAYS_ALLOWED = 64 << 20

PACKED_BYTES = 60_000
"""So many bytes fit into one record even if they do not shrink."""
_COMPRESSED = (Record.COMPRESSED, Record.COMPRESSED2)
BODY = layouts.RECORD_HEADER_SIZE
FULL_RECORD = 65_520
"""If its last record is this large, perf has dropped the little that did not fit into it."""
PACKED_AT_ONCE = 4096
"""So many bytes cannot unpack to more than 128 MiB."""


def unpack(
    streams: list[Source], order: str, trimmer: Trimmer | None, fd: int
) -> tuple[list[Source], bool]:
    """Writes the plain records to `fd`. Returns them, and whether all streams ended cleanly."""

    def write(records: list[Parts]) -> None:
        parts = list(chain.from_iterable(records))
        write_all(fd, parts[0] if len(parts) == 1 else b"".join(parts))

    plain = []
    clean = True
    largest = ALWAYS_ALLOWED + LARGEST_RATIO * sum(stream.size for stream in streams)
    for stream in streams:
        start = os.fstat(fd).st_size
        events = _WholeEvents(stream, order, trimmer, write, largest - start)
        clean &= _unpack(events, fd)
        plain.append(Source(stream.name, fd, os.fstat(fd).st_size - start, start))
    return plain, clean


def _unpack(events: "_WholeEvents", fd: int) -> bool:
    end = 0
    ends_full = False
    for frame in _unpacking(events, layouts.LARGEST_RECORD):
        if frame.payload:
            frame.payload.copy_to(fd)
        if frame.type in _COMPRESSED:
            ends_full = len(frame.record) >= FULL_RECORD
        end = frame.end
    lacks_a_copy_or_two = ends_full and events.trimmer is not None
    return end == events.stream.size and (not events.rest or lacks_a_copy_or_two)


def records_with_copies(recording: Recording) -> Iterator[Parts]:
    """Yields the records of a recording whose copies `unpack` has left out, now with them."""
    assert recording.with_copies
    trimmer = Trimmer.of(recording.events, recording.order)
    records: list[Parts] = []
    events = _WholeEvents(recording.with_copies, recording.order, trimmer, records.extend, NEVER)
    for frame in _unpacking(events, PACKED_AT_ONCE):
        if frame.payload:
            raise fileform.damaged(recording.stream, "it holds a trace that its header omits")
        yield from records
        records.clear()


def _unpacking(events: "_WholeEvents", step: int) -> Iterator[framing.FramedRecord]:
    """Yields each outer record whenever `step` more of its bytes have gone to `events`."""
    stream = events.stream
    unpacker = zstandard.ZstdDecompressor().stream_writer(events, CHUNK, closefd=False)
    start = 0
    has_begun = False
    for frame in framing.frames(stream, events.order):
        if frame.type not in _COMPRESSED:
            events.pass_on([(frame.record,)])
        else:
            try:
                packed = _packed_part(frame, events.order)
                if not has_begun:
                    _check_beginning(packed, stream)
                    has_begun = True
                for at in range(0, len(packed), step):
                    _feed(unpacker, packed[at : at + step])
                    yield frame
            except (zstandard.ZstdError, struct.error) as error:
                where = f"the compressed record at offset {stream.start + start}"
                raise fileform.damaged(stream, f"{where} does not unpack ({error})") from None
        yield frame
        start = frame.end


def _check_beginning(packed: bytes, stream: Source) -> None:
    if pieces.is_piece(stream.name) and not packed.startswith(zstandard.FRAME_HEADER):
        raise JitinjectError(
            f"{stream.name} is a later piece, recorded with both -z and --switch-output. "
            "perf compresses all pieces as one stream, so neither it nor jitinject can read this "
            "one. Record again without -z."
        )


def _packed_part(frame: framing.FramedRecord, order: str) -> bytes:
    if frame.type == Record.COMPRESSED:
        return frame.record[BODY:]
    (size,) = struct.unpack_from(order + "Q", frame.record, BODY)
    return frame.record[BODY + 8 : BODY + 8 + size]


def _feed(unpacker: zstandard.ZstdDecompressionWriter, packed: bytes) -> None:
    """The writer stops when its input is used up, and holds back what its buffer had no room for.

    For the last byte it begins with an empty buffer, which holds more than that can release.
    """
    unpacker.write(packed[:-1])
    unpacker.write(packed[-1:])


class _WholeEvents:
    """Takes unpacked bytes, and passes on the whole events among them."""

    def __init__(
        self,
        stream: Source,
        order: str,
        trimmer: Trimmer | None,
        pass_on: Callable[[list[Parts]], None],
        allowance: int,
    ) -> None:
        self.stream = stream
        self.order = order
        self.trimmer = trimmer
        self.pass_on = pass_on
        self.allowance = allowance
        self.rest = b""

    def write(self, unpacked: bytes) -> int:
        self.allowance -= len(unpacked)
        if self.allowance < 0:
            limit = f"{ALWAYS_ALLOWED >> 20} MiB plus {LARGEST_RATIO:,} times its size, unpacked"
            raise fileform.past_limit(self.stream, limit)
        data = self.rest + unpacked
        if self.trimmer:
            records, done = self.trimmer.trimmed(data)
            self.pass_on(records)
        else:  # The kernel's records are all aligned, so they make one window.
            window = first_window(np.frombuffer(data, np.uint8), self.order)
            done = len(window.data) if window else 0
            self.pass_on([(memoryview(data)[:done],)])
        self.rest = data[done:]
        if len(self.rest) > layouts.LARGEST_RECORD:
            raise fileform.damaged(
                self.stream, "its compressed records hold something else than events"
            )
        return len(unpacked)


class Packer:
    """Compresses events into records of the older type, the only one that hotspot reads."""

    def __init__(self, order: str, level: int = features.ZSTD_LEVEL) -> None:
        self._order = order
        self._stream = zstandard.ZstdCompressor(level).compressobj()

    def pack(self, events: bytes | memoryview) -> bytes:
        records = []
        for at in range(0, len(events), PACKED_BYTES):
            body = self._stream.compress(events[at : at + PACKED_BYTES])
            body += self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
            records.append(framing.record(Record.COMPRESSED, body, self._order))
        return b"".join(records)
