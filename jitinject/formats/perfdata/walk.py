"""Finds where records begin, a window at a time and without a Python step per record.

Each record says where the next begins. Instead of following that chain, we take every word that
looks like a record header, drop those that no other points at, and check that each of the rest
points at its successor. Python only steps in where that fails.

Invariant: the windows of a stream tile it, each holds whole records, and all records in a window
begin at a multiple of 8. A record that breaks this alignment, or has a payload, ends its window.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Record
from jitinject.support.arrays import Array, Bytes, Ints
from jitinject.support.source import Source

SMALLEST_STEP = 256


@dataclass(frozen=True)
class Window:
    """Consecutive records of a stream."""

    offset: int
    size: int
    """The bytes it takes in the stream: `data`, and the payload of the last record."""
    data: Bytes
    starts: Ints
    """The word at which each record begins."""
    order: str

    def view(self, kind: str) -> Array:
        width = int(kind[1:])
        return self.data[: len(self.data) // width * width].view(self.order + kind)

    @cached_property
    def words(self) -> Array:
        return self.view("i8")

    @cached_property
    def types(self) -> Ints:
        return self.view("u4")[2 * self.starts].astype(np.int64)

    @cached_property
    def ends(self) -> Ints:
        return np.append(self.starts[1:], len(self.words))

    @cached_property
    def bounds(self) -> Ints:
        """The byte at which each record begins, and the one at which the last ends."""
        return np.append(8 * self.starts, len(self.data))

    def sample_numbers(self, first: int) -> Ints:
        """For each record the number of samples before it, with `first` before the window."""
        is_sample = self.types == Record.SAMPLE
        numbers: Ints = first + np.cumsum(is_sample) - is_sample
        return numbers

    def record(self, number: int) -> bytes:
        return self.data[self.bounds[number] : self.bounds[number + 1]].tobytes()


def windows(stream: Source, order: str, size: int) -> Iterator[Window]:
    """The stream's records, up to its end or the first one that is incomplete or impossible."""
    offset = 0
    step = size
    while offset + layouts.RECORD_HEADER_SIZE <= stream.size:
        data = stream.read_array(offset, step)
        window = first_window(data, order, offset)
        if window is None:
            if step > layouts.LARGEST_RECORD:
                return
            step = layouts.LARGEST_RECORD + 1
            continue
        if offset + window.size > stream.size:
            yield from windows_before_last(window)
            return
        yield window
        offset += window.size
        # Many short windows must not cost a long scan each.
        step = min(size, max(4 * len(window.data), SMALLEST_STEP))


def windows_before_last(window: Window) -> Iterator[Window]:
    """The window without its last record, if any is left."""
    if size := 8 * int(window.starts[-1]):
        yield Window(window.offset, size, window.data[:size], window.starts[:-1], window.order)


def first_window(data: Bytes, order: str, offset: int = 0) -> Window | None:
    """The window at the start of `data`; None if no whole record is there."""
    if len(data) < layouts.RECORD_HEADER_SIZE:
        return None
    starts, end = _chain(data[: len(data) // 8 * 8], order)
    payload = 0
    if end + layouts.RECORD_HEADER_SIZE <= len(data):
        kind, _, size = struct.unpack_from(order + layouts.RECORD_HEADER, data.data, end)
        field = order + layouts.PAYLOAD_SIZE.get(kind, "")
        if layouts.RECORD_HEADER_SIZE + struct.calcsize(field) <= size <= len(data) - end:
            payload = sum(struct.unpack_from(field, data.data, end + layouts.RECORD_HEADER_SIZE))
            starts = np.append(starts, end // 8)
            end = end + size
    return Window(offset, end + payload, data[:end], starts, order) if end else None


def _chain(data: Bytes, order: str) -> tuple[Ints, int]:
    """The ordinary records from word 0 on, and the byte at which they end."""
    # A type below 128 and a size that is a multiple of 8.
    must_be_zero = np.frombuffer(
        struct.pack(order + layouts.RECORD_HEADER, 2**32 - 128, 0, 7), "u8"
    )
    starts = np.flatnonzero(data.view("u8") & must_be_zero[0] == 0)
    ends = starts + (data.view(order + "u2")[4 * starts + 3] >> 3)
    whole = (ends > starts) & (ends <= len(data) // 8)
    starts, ends = starts[whole], ends[whole]
    types = data.view(order + "u4")[2 * starts]
    reached = np.zeros(len(data) // 8 + 1, np.bool_)
    reached[0] = reached[ends] = True
    plain = reached[starts] & (types != Record.AUXTRACE) & (types != Record.HEADER_TRACING_DATA)
    starts, ends = starts[plain], ends[plain]

    breaks = np.flatnonzero(ends != np.append(starts[1:], -1)).tolist()
    real = np.zeros(len(starts), np.bool_)
    at = end = 0
    while at < len(starts) and starts[at] == end:
        last = breaks[bisect_left(breaks, at)]
        real[at : last + 1] = True
        end = int(ends[last])
        at = int(starts.searchsorted(end))
    return starts[real], 8 * end
