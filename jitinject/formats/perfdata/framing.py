"""Steps through a stream record by record, for the forms whose records are few or large."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from jitinject.formats.perfdata import layouts
from jitinject.support.source import CHUNK, Source


class FramedRecord(NamedTuple):
    type: int
    record: bytes
    payload: Source | None
    end: int


def frames(stream: Source, order: str) -> Iterator[FramedRecord]:
    """The stream's records, up to its end or the first one that is incomplete or impossible."""
    header = struct.Struct(order + layouts.RECORD_HEADER)
    at = 0
    buffer = b""
    buffer_at = 0
    while at + header.size <= stream.size:
        buffer_end = buffer_at + len(buffer)
        if buffer_end < min(at + layouts.LARGEST_RECORD, stream.size):
            buffer = stream.read(at, CHUNK)
            buffer_at = at
        kind, _, size = header.unpack_from(buffer, at - buffer_at)
        record = buffer[at - buffer_at : at - buffer_at + size]
        field = order + layouts.PAYLOAD_SIZE.get(kind, "")
        if not header.size + struct.calcsize(field) <= size == len(record):
            return
        payload_size = sum(struct.unpack_from(field, record, header.size))
        payload = stream.part(at + size, payload_size) if payload_size else None
        at += size + payload_size
        if at > stream.size:
            return
        yield FramedRecord(kind, record, payload, at)


def record(kind: int, body: bytes, order: str, misc: int = 0) -> bytes:
    size = layouts.RECORD_HEADER_SIZE + len(body)
    return struct.pack(order + layouts.RECORD_HEADER, kind, misc, size) + body
