"""Copies a recording's records, with new ones put between them and some replaced.

Invariant: a new record of time T stands just before the first record, in file order, whose time
is T or later. The file is not sorted, but viewers sort within rounds, and at that place the new
record is neither too late for its round nor makes a round end too early.

    times in the file    3  5  9 | 4  6  8 | 12        new: 7 and 10
    output               3  5 [7] 9 | 4  6  8 | [10] 12
"""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.fields import Stamps, stamps
from jitinject.formats.perfdata.sideband import narrowed
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints, Mask
from jitinject.support.report import Progress, no_progress
from jitinject.support.source import Source

BATCH = 8192
FEW_TRIMMED = 64
"""Around so many records of a window, the kernel copies faster than we could."""


NewRecords = tuple[Ints, Sequence[bytes]]
"""Ascending times, each with a record."""


@dataclass(frozen=True)
class Edits:
    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The times of the new records, ascending."""
    encode: Callable[[int, int], list[bytes]] = lambda first, end: []
    """Gives the new records from one number up to another."""
    trimmed: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    """For a mapping's position in the stream: the parts of its range that remain."""
    keep: Callable[[Window, Stamps], Mask] | None = None
    """Says which records of a window stay."""
    rewritten: Iterator[Window] | None = None
    """For each window in turn the same records, with other content."""

    def adding(self, times: Ints, records: Sequence[bytes]) -> "Edits":
        """Returns the edits with further new records, which are in order of time."""
        both = np.append(self.times, times)
        is_added = np.argsort(both, kind="stable") >= len(self.times)
        added_before = np.append(0, np.cumsum(is_added)).tolist()

        def encode(first: int, end: int) -> list[bytes]:
            added = iter(records[added_before[first] : added_before[end]])
            own = iter(self.encode(first - added_before[first], end - added_before[end]))
            return [next(added if one else own) for one in is_added[first:end].tolist()]

        return replace(self, times=np.sort(both), encode=encode)


class Payload(NamedTuple):
    """What follows the record before it."""

    trace_record: int
    """The size of that record if it is an AUXTRACE record, else 0."""
    data: Source


Chunk = bytes | memoryview | Source | Payload
"""Whole records, in memory or as a run of the input that nothing has touched, or a payload."""


def splice(survey: Survey, edits: Edits, progress: Progress = no_progress) -> Iterator[Chunk]:
    stream = survey.recording.stream
    positions = sorted(edits.trimmed)
    placed = 0
    contents = edits.rewritten or map(survey.window, survey.extents if survey.edit else ())
    for extent in survey.extents:
        due = int(edits.times.searchsorted(extent.latest, "right"))
        end = extent.offset + extent.size
        trimmed = positions[bisect_left(positions, extent.offset) : bisect_left(positions, end)]
        rewritten = next(contents, None)
        by_record = placed < due or edits.keep or len(trimmed) > FEW_TRIMMED
        if by_record or (rewritten and trimmed):
            window = survey.stored_window(extent)
            when = stamps(window, survey.recording.events)
            yield from _edited(
                window, rewritten or window, when, edits, range(placed, due), trimmed
            )
        elif rewritten:
            yield rewritten.data.data
        else:
            yield from _around_trimmed(survey, extent, edits, trimmed)
        if extent.trace_record or extent.size > extent.data_size:
            payload = stream.part(extent.offset + extent.data_size, extent.size - extent.data_size)
            yield Payload(extent.trace_record, payload)
        placed = due
        progress("Writing the recording", end, survey.size)
    for first in range(placed, len(edits.times), BATCH):
        yield b"".join(edits.encode(first, min(first + BATCH, len(edits.times))))


def _around_trimmed(
    survey: Survey, extent: Extent, edits: Edits, trimmed: list[int]
) -> Iterator[Chunk]:
    """A window that need not be read."""
    stream = survey.recording.stream
    done = extent.offset
    for position in trimmed:
        record = survey.record_at(position)
        parts = edits.trimmed[position]
        yield stream.part(done, position - done)
        yield b"".join(narrowed(record, survey.recording.order, *part) for part in parts)
        done = position + len(record)
    yield stream.part(done, extent.offset + extent.data_size - done)


def _edited(
    window: Window, content: Window, when: Stamps, edits: Edits, new: range, trimmed: list[int]
) -> Iterator[bytes]:
    """`content` has the records of `window` as they are to be written."""
    keep = edits.keep(window, when) if edits.keep else np.ones(len(window.starts), np.bool_)
    replaced = window.bounds.searchsorted(np.array(trimmed, np.int64) - window.offset)
    remnants = [
        (number, narrowed(window.record(number), window.order, *part))
        for number, position in zip(replaced.tolist(), trimmed, strict=True)
        for part in edits.trimmed[position]
        if keep[number]
    ]
    keep[replaced] = False
    before = np.maximum.accumulate(when.times).searchsorted(edits.times[new.start : new.stop])
    added = zip(before.tolist(), _encoded(edits, new), strict=True)

    # Runs of kept records, cut wherever something goes in between.
    view = content.data.data
    bounds = content.bounds
    changes = np.flatnonzero(np.diff(keep, append=not keep[-1])) + 1
    cuts = ((number, b"") for number in changes.tolist())
    parts: list[bytes | memoryview] = []
    done = 0
    for number, record in heapq.merge(added, remnants, cuts, key=itemgetter(0)):
        if number > done and keep[done]:
            parts.append(view[bounds[done] : bounds[number]])
        parts.append(record)
        done = number
        if len(parts) >= BATCH:
            yield b"".join(parts)
            parts.clear()
    yield b"".join(parts)


def _encoded(edits: Edits, numbers: range) -> Iterator[bytes]:
    for first in numbers[::BATCH]:
        yield from edits.encode(first, min(first + BATCH, numbers.stop))
