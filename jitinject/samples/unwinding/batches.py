"""Cuts a recording into the windows that are read at once, and shares them out among workers.

A step of the unwinder costs about the same for few samples as for many, so its windows are large.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.formats.perfdata.trimming import WORD, Parts
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints

BATCH = 48 << 20
SMALL_BATCH = 16 << 20
"""The bytes of a recording that are unwound together, usually and with `--low-memory`."""
_SAMPLE = Record.SAMPLE.to_bytes(4, "little")


def batches(
    survey: Survey, to_unwind: bool, share: int, shares: int
) -> Iterator[tuple[Window, int]]:
    """Yields every `shares`th window from number `share` on, with the number of its first sample.

    A window is valid until the next one is asked for.
    """
    if not to_unwind:
        return ((survey.window(one), one.first_sample) for one in survey.extents[share::shares])
    size = SMALL_BATCH if any(extent.starts is None for extent in survey.extents) else BATCH
    if survey.recording.with_copies:
        return _unpacked(survey, size, lambda number: number % shares == share)
    own = _runs(survey.extents, size)[share::shares]
    return ((_read(survey, run), run[0].first_sample) for run in own)


def _unpacked(
    survey: Survey, size: int, is_wanted: Callable[[int], bool]
) -> Iterator[tuple[Window, int]]:
    """For a recording whose copies were left compressed."""
    from jitinject.formats.perfdata.compression import records_with_copies

    buffer = np.empty(size + layouts.LARGEST_RECORD, np.uint8)
    starts: list[int] = []
    number = end = first_sample = samples = 0

    def window() -> tuple[Window, int]:
        words = np.array(starts, np.int64) // WORD
        return Window(0, end, buffer[:end], words, survey.recording.order), first_sample

    for parts in records_with_copies(survey.recording):
        starts.append(end)
        samples += parts[0][:4] == _SAMPLE
        if is_wanted(number):
            _put(parts, buffer.data, end)
        end += sum(map(len, parts))
        if end >= size or end % WORD:  # All records of a window must be aligned.
            if is_wanted(number):
                yield window()
            starts.clear()
            number += 1
            first_sample = samples
            end = 0
    if starts and is_wanted(number):
        yield window()


def _put(parts: Parts, buffer: memoryview, start: int) -> None:
    for part, at in zip(parts, accumulate(map(len, parts), initial=start), strict=False):
        buffer[at : at + len(part)] = part


def _runs(extents: Sequence[Extent], size: int) -> list[list[Extent]]:
    """An extent that has a payload, or breaks the alignment, ends its run."""
    runs: list[list[Extent]] = [[]]
    for extent in extents:
        run = runs[-1]
        run.append(extent)
        is_full = extent.offset + extent.size - run[0].offset >= size
        if is_full or extent.size != extent.data_size or extent.size % WORD:
            runs.append([])
    return [run for run in runs if run]


def _read(survey: Survey, run: list[Extent]) -> Window:
    def starts(extent: Extent) -> Ints:
        own = survey.window(extent).starts if extent.starts is None else extent.starts
        return own.astype(np.int64) + (extent.offset - offset) // WORD

    offset = run[0].offset
    before_last = run[-1].offset - offset
    data = survey.recording.stream.read_array(offset, before_last + run[-1].data_size)
    size = before_last + run[-1].size
    return Window(offset, size, data, np.concatenate([*map(starts, run)]), survey.recording.order)
