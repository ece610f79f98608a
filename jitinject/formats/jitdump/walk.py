"""Finds the sound records of a dump, whatever lies between them.

A record is taken in bulk if it and its successor are consistent. Any other is looked at alone.
After damage the walk goes on at the next consistent record, searched for byte by byte.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump import layouts
from jitinject.formats.jitdump.block import PADDING, Block
from jitinject.formats.jitdump.code import LARGEST_CODE, MOST_DAMAGE, Damage
from jitinject.formats.jitdump.layouts import LAST_STANDARD_ID, Layouts, RecordId
from jitinject.support.arrays import ADDRESS_LIMIT, Ints, Mask, unaligned
from jitinject.support.source import Source

LARGEST_BLOCK = 1 << 20
SMALLEST_BLOCK = 4096
SEARCHED_AT_ONCE = 64 << 10
LONGEST_NAME = 64 << 20
HIGHEST_PID = 1 << 22
UNKNOWN_IN_A_ROW = 16
NO_RECORDS = np.empty(0, np.int64)
FIRST = np.zeros(1, np.int64)
"""The start of a block's first record."""


class Records(NamedTuple):
    block: Block
    starts: Ints
    sizes: Ints


class _Searched(NamedTuple):
    block: Block
    offsets: list[int]
    """Of the convincing records and headers that begin in the block's first half."""

    @property
    def stretch(self) -> range:
        return range(self.block.offset, self.block.offset + SEARCHED_AT_ONCE)


class Walk:
    def __init__(self, dump: Source, formats: Layouts) -> None:
        self._dump = dump
        self._formats = formats
        self.damage: list[Damage] = []
        self._searched: _Searched | None = None
        """The last stretch that was searched; in a badly damaged dump it serves many times."""

    def records(self, at: int) -> Iterator[Records]:
        step = LARGEST_BLOCK
        while at < self._dump.size:
            if len(self.damage) > MOST_DAMAGE:
                why = f"the rest was not read, past the limit of {MOST_DAMAGE:,} damaged places"
                self._skip(at, self._dump.size, why)
                return
            found = self._already_found(at) or self._in_bulk(self._block(at, step))
            if not len(found.starts):
                found, end = self._alone(at)
            else:
                end = found.block.offset + int(found.starts[-1] + found.sizes[-1])
            if len(found.starts):
                yield found
            at, step = end, min(max(4 * (end - at), SMALLEST_BLOCK), LARGEST_BLOCK)

    def _block(self, at: int, size: int = SMALLEST_BLOCK) -> Block:
        return Block.read(self._dump, at, size, self._formats)

    def _already_found(self, at: int) -> Records | None:
        """The convincing records from `at` on that follow each other and hold no other."""
        if not self._searched:
            return None
        (block, offsets) = self._searched
        starts = []
        sizes = []
        for number in range(bisect_left(offsets, at), len(offsets) - 1):
            if offsets[number] != at:
                break
            kind, size = struct.unpack_from(
                self._formats.order + "II", block.data, at - block.offset
            )
            if kind == layouts.MAGIC or at + size > offsets[number + 1]:
                break
            starts.append(at - block.offset)
            sizes.append(size)
            at += size
        return Records(block, np.array(starts), np.array(sizes)) if starts else None

    def _in_bulk(self, block: Block) -> Records:
        starts = block.hop()
        if len(starts) < 2:
            return Records(block, NO_RECORDS, NO_RECORDS)
        prefixes = block.fields(self._formats.prefix, starts)
        sizes = prefixes["size"].astype(np.int64)
        ends_dump = len(starts) > 0 and starts[-1] + sizes[-1] == block.room
        sound = np.append(block.consistent(starts), ends_dump)
        # Unknown records and bad line tables are stepped over if the dump goes on after them.
        skippable = (prefixes["id"] > LAST_STANDARD_ID) | (prefixes["id"] == RecordId.DEBUG_INFO)
        checked = np.flatnonzero(sound | np.append(~skippable, True))
        next_checked = np.repeat(checked, np.diff(checked, prepend=-1))
        sound = sound[next_checked] | (next_checked - np.arange(len(sound)) > UNKNOWN_IN_A_ROW)
        count = int(np.argmin(np.append(sound[:-1] & sound[1:], False)))
        return Records(block, starts[:count], sizes[:count])

    def _alone(self, at: int) -> tuple[Records, int]:
        """The record at `at`, if there is a sound one, and where to go on."""
        block = self._with_name(at)
        nothing = Records(block, NO_RECORDS, NO_RECORDS)
        if block.data[:4] in layouts.MAGICS:
            return nothing, self._skip(at, at + layouts.HEADER_SIZE, "a second header")
        prefix = self._formats.prefix.parse(block.data)
        if size := self._true_size(block, prefix.id, prefix.size):
            return Records(block, FIRST, np.array([size])), at + size
        end = self._search(at + 1, self._dump.size)
        if len(block.data) > layouts.LOAD_SIZE + LONGEST_NAME and not block.name_ends(FIRST)[0]:
            why = f"code whose name is past the limit of {LONGEST_NAME >> 20} MiB"
            return nothing, self._skip(at, end, why)
        cut_off = end == self._dump.size and (prefix.size > block.room or block.room < PADDING)
        what = "a record that is cut off" if cut_off else "bytes that are no sound record"
        return nothing, self._skip(at, end, what)

    def _skip(self, start: int, end: int, what: str) -> int:
        self.damage.append(Damage(start, min(end, self._dump.size) - start, what))
        return end

    def _with_name(self, at: int) -> Block:
        """A block that reaches past the name, should a load begin at `at`."""
        size = SMALLEST_BLOCK
        most = layouts.LOAD_SIZE + LONGEST_NAME + 1
        while True:
            block = self._block(at, size)
            is_load = block.data[:4] == bytes(4)
            if not is_load or block.data.find(0, layouts.LOAD_SIZE) >= 0 or size >= most:
                return block
            size = min(4 * size, most)

    def _true_size(self, block: Block, kind: int, stated: int) -> int | None:
        if kind == RecordId.CODE_LOAD:
            return self._size_of_load(block, stated)
        if not layouts.PREFIX_SIZE <= stated <= block.room:
            return None
        end = block.offset + stated
        if kind <= LAST_STANDARD_ID and self._consistent(block):
            # The entries of a debug record do not vouch for its size.
            whole = self._record_at(end) or self._search(block.offset + 1, end) == end
            return stated if whole else None
        skippable = kind == RecordId.DEBUG_INFO or kind > LAST_STANDARD_ID
        return stated if skippable and self._record_at(end) else None

    def _size_of_load(self, block: Block, stated: int) -> int | None:
        bare = int(block.name_ends(FIRST)[0])
        if not 0 < bare <= min(stated, block.room):
            return None
        full = bare + int(block.fields(self._formats.load, FIRST)["code_size"][0])
        end = min(block.offset + stated, self._dump.size)
        inside = self._search(block.offset + bare, end)
        if inside < end and stated == full:  # a torn write: name and range still hold
            self._skip(block.offset + bare, inside, "code that is incomplete")
            return inside - block.offset
        if inside < end:
            return None
        padded = full < stated and self._record_at(block.offset + stated)
        return stated if padded or self._consistent(block) else None

    @staticmethod
    def _consistent(block: Block) -> bool:
        return bool(block.consistent(FIRST)[0])

    def _record_at(self, at: int) -> bool:
        """Whether the dump goes on, or ends, properly at `at`."""
        for _ in range(UNKNOWN_IN_A_ROW):
            if at >= self._dump.size:
                return at == self._dump.size
            block = self._with_name(at)
            prefix = self._formats.prefix.parse(block.data)
            if block.data[:4] in layouts.MAGICS or self._consistent(block):
                return True
            if prefix.id == RecordId.CODE_LOAD:  # perhaps a well-padded one
                return bool(_convincing(block, FIRST)[0])
            if prefix.size < layouts.PREFIX_SIZE:
                return False
            at += prefix.size
        return True

    def _search(self, at: int, end: int) -> int:
        """The next convincing record or header from `at` on, or else `end`."""
        while at < end:
            if not self._searched or at not in self._searched.stretch:
                self._searched = self._search_stretch(at)
            offsets = self._searched.offsets
            if (number := bisect_left(offsets, at)) < len(offsets):
                return min(offsets[number], end)
            at = self._searched.stretch.stop
        return end

    def _search_stretch(self, at: int) -> _Searched:
        block = self._block(at, 2 * SEARCHED_AT_ONCE)
        words = unaligned(np.frombuffer(block.data, np.uint8), self._formats.order + "u4")
        ids = words[:-4][:SEARCHED_AT_ONCE]
        sizes = words[4:][:SEARCHED_AT_ONCE]
        starts = np.flatnonzero((ids <= LAST_STANDARD_ID) & (sizes >= layouts.PREFIX_SIZE))
        starts = starts[(ids[starts] != RecordId.CODE_LOAD) | _convincing(block, starts)]
        headers = np.flatnonzero((ids == layouts.MAGIC) & (sizes < PADDING))
        found = at + np.append(starts[block.consistent(starts)], headers)
        return _Searched(block, sorted(found.tolist()))


def _convincing(block: Block, starts: Ints) -> Mask:
    """Machine code is full of zeroes and small numbers, and so passes for a load too easily."""
    load = block.fields(block.layouts.load, starts)
    sized = (load["code_size"] > 0) & (load["code_size"] <= LARGEST_CODE)
    placed = (load["address"] > 0) & (load["address"] < ADDRESS_LIMIT)
    same_place = (load["vma"] == load["address"]) | (load["vma"] == 0)
    convincing: Mask = sized & placed & same_place & (load["pid"] <= HIGHEST_PID)
    return convincing
