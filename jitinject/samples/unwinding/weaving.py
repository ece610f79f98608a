"""Puts the frames that `record` has read from a process in place of the native ones that ran them.

native    read() ── eval, at 80 ──────────── sorted() ── eval, at 200 ─── main()
links               80: digest, key                      200: report, <module>
woven     read() ── digest ── key ────────── sorted() ── report ── <module> ── main()
"""

from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.read_frames import AS_FAR_AS_WALKED, DEEPEST, NONE, ReadFrames
from jitinject.support.arrays import Ints, Mask, heads, joined
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.tree import paths_upwards

TIME, TID, LINK, FLOOR, IS_WHOLE = range(5)


class Frames(NamedTuple):
    """Those of a sample come from the innermost outwards, and all innermost ones come first."""

    samples: Ints
    addresses: Ints
    lines: Ints


class Weaver:
    def __init__(self, read: ReadFrames, lines: Numbering[SourceLine]) -> None:
        self._read = read
        self._lines = lines
        self._numbers = np.full(len(read.lines), NOBODY)
        self._times = np.ascontiguousarray(read.samples[:, TIME])

    def rows_of(self, times: Ints, tids: Ints) -> Ints:
        """Returns each sample's row in the file, or `NONE`. Two threads may share a time."""
        rows = np.full(len(times), NONE)
        first = self._times.searchsorted(times)
        for later in range(3 * bool(len(self._times))):
            tried = np.minimum(first + later, len(self._times) - 1)
            fits = (self._times[tried] == times) & (self._read.samples[tried, TID] == tids)
            rows[fits] = tried[fits]
        return rows

    def are_whole(self, rows: Ints) -> Mask:
        whole: Mask = np.append(self._read.samples[:, IS_WHOLE] > 0, False)[rows]
        return whole

    def woven(self, rows: Ints, native: Frames, stack_pointers: Ints) -> Frames:
        read = self._read
        if not len(own := np.flatnonzero(rows != NONE)):
            return native
        first = read.samples[rows[own], LINK]
        links = paths_upwards(first, read.links.parents, read.links.depths[first])
        of_links = np.repeat(own, read.links.depths[first])
        paths = read.path_of_link[links]
        lengths = _limited(read.paths.depths[paths], of_links)
        lines = self._numbered(read.line_of_path[paths_upwards(paths, read.paths.parents, lengths)])

        stack_pointers = _apart(native.samples, stack_pointers)
        floors = np.zeros(len(rows), np.int64)
        floors[own] = read.samples[rows[own], FLOOR]
        samples = joined([np.repeat(of_links, lengths), native.samples])
        pointers = joined([np.repeat(read.pointer_of_link[links], lengths), stack_pointers])
        order = np.lexsort((pointers, samples))
        is_native = order >= len(lines)
        samples, pointers = samples[order], pointers[order]
        is_replaced = np.zeros(len(order), np.bool_)
        is_replaced[1:] = ~is_native[:-1] & (np.diff(pointers) == 0) & (np.diff(samples) == 0)
        is_beyond = (floors[samples] > 0) & (pointers > floors[samples])
        walked = np.zeros_like(floors)
        np.maximum.at(walked, native.samples, stack_pointers)
        is_astray = (floors[samples] == AS_FAR_AS_WALKED) & (pointers > walked[samples])
        kept = ~(is_native & (is_replaced | is_beyond)) & ~is_astray
        order, samples = order[kept], samples[kept]

        addresses = joined([0 * lines, native.addresses])[order]
        innermost = heads(samples)
        addresses[innermost] = native.addresses[samples[innermost]]
        is_outer = np.ones(len(order), np.bool_)
        is_outer[innermost] = False
        final = np.argsort(is_outer, kind="stable")
        return Frames(samples[final], addresses[final], joined([lines, native.lines])[order][final])

    def _numbered(self, lines: Ints) -> Ints:
        for line in np.unique(lines[self._numbers[lines] == NOBODY]).tolist():
            self._numbers[line] = self._lines[self._read.lines[line]]
        return self._numbers[lines]


def _apart(samples: Ints, pointers: Ints) -> Ints:
    """Code without a frame has its caller's stack pointer, and a link is meant for that caller."""
    order = np.argsort(samples, kind="stable")
    is_frameless = (np.diff(samples[order]) == 0) & (np.diff(pointers[order]) == 0)
    pointers = pointers.copy()
    pointers[order[:-1][is_frameless]] -= 1
    return pointers


def _limited(lengths: Ints, samples: Ints) -> Ints:
    """Keeps the innermost frames of a sample that has too many."""
    before = np.cumsum(lengths) - lengths
    before -= before[samples.searchsorted(samples)]
    limited: Ints = np.minimum(lengths, (DEEPEST - before).clip(0))
    return limited
