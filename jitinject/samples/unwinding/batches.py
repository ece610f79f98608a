"""Cuts a recording into windows that are large enough to be unwound together.

A step of the walk costs about the same for few samples as for many. Several processes can share
the work, since each gets the same windows and may pass over those of the others.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.formats.perfdata.trimming import WORD, Parts
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints


def batches(survey: Survey, size: int, share: int, shares: int) -> Iterator[Window]:
    """Yields every `shares`th window of about `size` bytes, from number `share` on.

    A window is valid until the next one is asked for.
    """
    if survey.recording.with_copies:
        return _unpacked(survey, size, lambda number: number % shares == share)
    return map(partial(_read, survey), _runs(survey.extents, size)[share::shares])


def _unpacked(survey: Survey, size: int, is_wanted: Callable[[int], bool]) -> Iterator[Window]:
    """For a recording whose copies were left compressed."""
    from jitinject.formats.perfdata.compression import records_with_copies

    buffer = np.empty(size + layouts.LARGEST_RECORD, np.uint8)
    starts: list[int] = []
    number = 0
    end = 0

    def window() -> Window:
        words = np.array(starts, np.int64) // WORD
        return Window(0, end, buffer[:end], words, survey.recording.order)

    for parts in records_with_copies(survey.recording):
        starts.append(end)
        if is_wanted(number):
            _put(parts, buffer.data, end)
        end += sum(map(len, parts))
        if end >= size or end % WORD:  # All records of a window must be aligned.
            if is_wanted(number):
                yield window()
            starts.clear()
            number += 1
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
