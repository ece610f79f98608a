"""Reads single objects of V8's heap. The collector moves them meanwhile, so each is checked."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from jitinject.runtimes.origins import LARGEST_TEXT
from jitinject.runtimes.v8.heap.layouts import Layout
from jitinject.runtimes.v8.script_text import as_units

WORD = 8
TAG = 1
"""A pointer to an object is its address plus this. A small integer is a word's upper half."""
WEAK = 2
HEADER = 16
"""Of an array or a string."""
FIRST_OTHER_TYPE = 128
"""Below it, an instance type is a string's, and its bits say how that is stored."""
SEQUENTIAL, JOINED, EXTERNAL, SLICED, THIN = 0, 1, 2, 3, 5
STORAGE, ONE_BYTE, UNCACHED = 7, 8, 16
LARGEST_TABLE = 4 << 20
MOST_PARTS = 10_000
"""Of a string."""
MAPS_KEPT = 4096
A_MOMENT = 30_000_000
STRING = "String"

Words = tuple[int, ...]


class Gone(Exception):
    """What lies at an address is not, or no longer, what it should be."""


def is_pointer(word: int) -> bool:
    return word & 7 == TAG and word < 1 << 56


def small(word: int) -> int:
    """Returns the number that a small integer stands for."""
    return (word >> 32) - (word >> 63 << 32)


@dataclass(slots=True)
class Seal:
    """Some bytes of an object, by which to know later that it is still there."""

    address: int
    data: bytes
    checked: int
    owner: "Seal | None"
    """An object can be replaced by one with the very same bytes, but its owner then differs."""


class Heap:
    """Its methods raise `Gone`."""

    def __init__(self, read: Callable[[int, int], bytes], layout: Layout) -> None:
        self.layout = layout
        self.read = read
        self.round = 0
        """The time of the samples in hand."""
        self._types: dict[int, int] = {}

    def seal(self, address: int, size: int, owner: Seal | None = None) -> Seal:
        return Seal(address, self.read(address, size), self.round, owner)

    def is_intact(self, seal: Seal) -> bool:
        """Once the process has ended, only what was there a moment ago is believed."""
        if seal.checked != self.round:
            if not (data := self.read(seal.address, len(seal.data))):
                return self.round - seal.checked < A_MOMENT
            if data != seal.data or (seal.owner and not self.is_intact(seal.owner)):
                return False
            seal.checked = self.round
        return True

    def exactly(self, address: int, size: int) -> bytes:
        if len(data := self.read(address, size)) != size:
            raise Gone
        return data

    def words_at(self, address: int, count: int) -> Words:
        """Those beyond the end of the memory are 0."""
        data = self.read(address, WORD * count).ljust(WORD * count, b"\0")
        return struct.unpack(f"={count}Q", data)

    def class_of(self, map_word: int) -> str:
        """The first word of an object points to its map, which has its type."""
        if (number := self._type_in(map_word) if is_pointer(map_word) else -1) < 0:
            return ""
        return STRING if number < FIRST_OTHER_TYPE else self.layout.types.get(number, "")

    def any_object(self, pointer: int, count: int = 8) -> tuple[str, Words]:
        """Returns its class and first words. A young one that has moved left its new address."""
        words = self.words_at(pointer - TAG, count) if is_pointer(pointer) else (0,) * count
        if words[0] and is_pointer(words[0] + TAG):
            words = self.words_at(words[0], count)
        return self.class_of(words[0]), words

    def object(self, pointer: int, name: str, count: int = 8) -> Words:
        found, words = self.any_object(pointer, count)
        if found != name:
            raise Gone
        return words

    def slots(self, pointer: int, count: int) -> Words:
        """The first ones of an array of any class."""
        name, (_, length, *slots) = self.any_object(pointer, 2 + count)
        if name == STRING or _length(length) < count:
            raise Gone
        return tuple(slots)

    def table(self, pointer: int) -> bytes:
        """The content of an array of bytes; nothing for any other object."""
        name, (_, length) = self.any_object(pointer, 2)
        if not name.endswith("ByteArray") or _length(length) > LARGEST_TABLE:
            return b""
        return self.exactly(pointer - TAG + HEADER, _length(length))

    def text(self, pointer: int, longest: int = LARGEST_TEXT) -> str:
        """The beginning of a string, with a character for each UTF-16 unit; else nothing."""
        if not is_pointer(pointer) or (head := self.any_object(pointer, 2))[0] != STRING:
            return ""
        parts = []
        waiting = [(pointer, 0, min(head[1][1] >> 32, longest))]
        for _ in range(MOST_PARTS):
            pointer, start, stop = waiting.pop()
            pointer = self._moved(pointer)
            map_word, length, first, second = self.object(pointer, STRING, 4)
            kind = self._type_in(map_word)
            if not 0 <= start <= stop <= length >> 32:
                break
            if kind & STORAGE == JOINED:
                split = self.object(first, STRING, 2)[1] >> 32
                waiting.append((second, max(start - split, 0), max(stop - split, 0)))
                waiting.append((first, min(start, split), min(stop, split)))
            elif kind & STORAGE in (SLICED, THIN):
                offset = small(second) if kind & STORAGE == SLICED else 0
                waiting.append((first, start + offset, stop + offset))
            elif kind & STORAGE == SEQUENTIAL:
                parts.append(self._units(pointer - TAG + HEADER, start, stop, kind))
            elif kind & STORAGE == EXTERNAL and not kind & UNCACHED:
                parts.append(self._units(second, start, stop, kind))
            else:
                break
            if self.words_at(pointer - TAG, 1)[0] != map_word:  # V8 changes strings in place.
                break
            if not waiting:
                return "".join(parts)
        raise Gone

    def _moved(self, pointer: int) -> int:
        """The collector replaces a string by the one that it stands for."""
        (first,) = self.words_at(pointer - TAG, 1)
        return first + TAG if first and is_pointer(first + TAG) else pointer

    def _units(self, address: int, start: int, stop: int, kind: int) -> str:
        if kind & ONE_BYTE:
            return self.exactly(address + start, stop - start).decode("latin-1")
        return as_units(self.exactly(address + 2 * start, 2 * (stop - start)))

    def _type_in(self, map_word: int) -> int:
        if map_word not in self._types:
            data = self.read(map_word - TAG, 14)
            its_own = self.read(int.from_bytes(data[:WORD], "little") - TAG + 12, 2)
            if len(data) < 14 or self.layout.types.get(int.from_bytes(its_own, "little")) != "Map":
                return -1
            if len(self._types) > MAPS_KEPT:
                self._types.clear()
            self._types[map_word] = int.from_bytes(data[12:], "little")
        return self._types[map_word]


def _length(word: int) -> int:
    """Newer arrays have a plain number in the lower half."""
    return word >> 32 or word
