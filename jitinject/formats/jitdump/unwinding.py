"""Extracts the `.eh_frame` of an unwinding record, for the next load or for a whole batch."""

import struct

from elfgen import Target
from elfgen.unwind import tables_by_start
from jitinject.formats.jitdump import layouts
from jitinject.support.source import Source

_BATCH_HEADER = bytes([1, 0x0C, 0xFF, 0xFF])
"""LLVM ORC's `.eh_frame_hdr`: a version, and no more than the absolute address of `.eh_frame`."""


def eh_frame_in(record: bytes, order: str) -> bytes:
    """Returns the record's `.eh_frame`, whose first entry has the id 0.

    LLVM puts `.eh_frame_hdr` before it, and the others put that after it.
    """
    tables_size, header_size = struct.unpack_from(order + "QQ", record, layouts.PREFIX_SIZE)
    tables = record[layouts.UNWINDING_INFO_SIZE :][:tables_size]
    header_first = tables[:1] == b"\1" or tables[4:8] != bytes(4)
    return tables[header_size:] if header_first else tables[: tables_size - header_size]


def is_for_a_batch(record: Source) -> bool:
    return record.read(layouts.UNWINDING_INFO_SIZE, len(_BATCH_HEADER)) == _BATCH_HEADER


def eh_frames_of_batch(record: bytes, target: Target) -> dict[int, bytes]:
    """A table for each function of the batch, by the function's address."""
    order = target.layouts.order
    at = layouts.UNWINDING_INFO_SIZE + len(_BATCH_HEADER)
    address = int.from_bytes(record[at : at + 8], "big" if target.big_endian else "little")
    return tables_by_start(eh_frame_in(record, order), address, target.layouts)
