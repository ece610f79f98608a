"""The frames of places in JIT code, as the dumps describe them.

The method view and the flame graph both take their names and lines from here.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from elfgen.lines import LAST_LINE
from jitinject.support.arrays import Array, Ints, among, groups, heads, runs
from jitinject.symbols.functions import FunctionReader, Readers
from jitinject.symbols.source_frames import NO_FILE, OFFSET_BITS, Sources

LOADS_AT_ONCE = 512
JIT_FRAME = np.dtype(
    [("method", "i4"), ("file", "i4"), ("line", "i4"), ("inlined", "?"), ("tier", "u1")]
)
"""The method and the file are numbers of `Sources`. A frame without a line has `NO_FILE`."""


class JitStacks(NamedTuple):
    """A stack of frames for each different byte of code, from the innermost outwards."""

    frames: Array
    depths: Ints
    stack_of_hit: Ints
    sources: Sources


class _Known(NamedTuple):
    """The bytes of one file that have been looked up, ascending, and where their frames are."""

    keys: Ints
    firsts: Ints
    depths: Ints
    frames: Array


_NOTHING = _Known._make(np.empty(0, kind) for kind in ("i8", "i8", "i8", JIT_FRAME))


class JitSymbols:
    """Looks each byte of code up once, however often the rewrite and the profile ask for it."""

    def __init__(self, readers: Readers) -> None:
        self.readers = readers
        self._sources = Sources()
        self._known: dict[int, _Known] = {}

    def stacks(self, code: Array, addresses: Ints, is_return: Array) -> JitStacks:
        """Looks up hits, of which there must be some. `code` has the `PLACEMENT` that each lies in.

        A return address stands for the call, which is the instruction before it.
        """
        offsets = np.maximum(addresses - code["start"] - is_return, 0)
        stack_of_hit = np.empty(len(code), np.int64)
        parts = []
        depths: list[Ints] = []
        for code_file, own in groups(code["file"]):
            keys = code["load"][own].astype(np.int64) << OFFSET_BITS | offsets[own]
            different, numbers = np.unique(keys, return_inverse=True)
            stack_of_hit[own] = sum(map(len, depths)) + numbers
            known = self._including(code_file, different)
            rows = known.keys.searchsorted(different)
            parts.append(known.frames[runs(known.firsts[rows], known.depths[rows])])
            depths.append(known.depths[rows])
        return JitStacks(np.concatenate(parts), np.concatenate(depths), stack_of_hit, self._sources)

    def _including(self, code_file: int, keys: Ints) -> _Known:
        known = self._known.get(code_file, _NOTHING)
        if len(new := keys[~among(keys, known.keys)]):
            frames, depths = _of_one_file(self.readers, code_file, self._sources, new)
            firsts = len(known.frames) + np.cumsum(depths) - depths
            *columns, frames = map(
                np.concatenate, zip(known, (new, firsts, depths, frames), strict=True)
            )
            ascending = np.argsort(columns[0], kind="stable")
            known = self._known[code_file] = _Known._make(
                [*(one[ascending] for one in columns), frames]
            )
        return known


def _of_one_file(
    readers: Readers, code_file: int, sources: Sources, keys: Ints
) -> tuple[Array, Ints]:
    loads = keys >> OFFSET_BITS
    offsets = keys & (1 << OFFSET_BITS) - 1
    batches = pairwise([*heads(loads)[::LOADS_AT_ONCE].tolist(), len(loads)])
    parts = [
        _of_loads(readers[code_file], sources, loads[first:end], offsets[first:end])
        for first, end in batches
    ]
    frames, depths = map(np.concatenate, zip(*parts, strict=True))
    return frames, depths


def _of_loads(
    reader: FunctionReader, sources: Sources, loads: Ints, offsets: Ints
) -> tuple[Array, Ints]:
    found = sources.frames(reader, loads, offsets)
    known = (found.files != NO_FILE) & (found.lines > 0) & (found.lines <= LAST_LINE)
    frames = np.zeros(len(found.questions), JIT_FRAME)
    frames["method"] = found.methods
    frames["file"] = np.where(known, found.files, NO_FILE)
    frames["line"] = found.lines * known
    frames = frames[np.argsort(found.questions, kind="stable")]
    depths = np.bincount(found.questions)
    frames["tier"] = np.repeat(reader.tiers(loads), depths)
    frames["inlined"] = True
    frames["inlined"][np.cumsum(depths) - 1] = False
    return frames, depths
