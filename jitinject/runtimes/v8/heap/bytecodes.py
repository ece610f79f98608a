"""Finds the function and the line of an interpreted frame."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from jitinject.formats.read_frames import NONE, FrameLog
from jitinject.runtimes.v8.heap import positions
from jitinject.runtimes.v8.heap.functions import MOST_REMEMBERED, Function, Functions
from jitinject.runtimes.v8.heap.objects import LARGEST_TABLE, TAG, Gone, Heap, small

COMPARED = 48
"""Bytes of the header. They hold its length, and pointers to tables that are its own."""


class Bytecode(NamedTuple):
    function: Function
    length: int
    places: list[int]
    offsets: list[int]
    """For each of the places, the one in the script."""


class _Known(NamedTuple):
    bytecode: Bytecode
    header: bytes
    paths: dict[int, int]


class Bytecodes:
    def __init__(self, heap: Heap, functions: Functions, log: FrameLog) -> None:
        self._heap = heap
        self._functions = functions
        self._log = log
        self._known: dict[int, _Known] = {}
        self.checked: set[int] = set()
        """Those that are taken to be unchanged, until this is cleared."""

    def path_of(self, pointer: int, witnesses: Iterable[int], guesses: list[int]) -> int:
        """Returns the frame in the log, or `NONE`. Its place is the first guess that can be one."""
        if not pointer:
            return NONE
        if pointer not in self.checked:
            header = self._heap.read(pointer - TAG, COMPARED)
            known = self._known.get(pointer)
            if not known or header not in (known.header, b""):  # If it has ended, nothing changes.
                self._known.pop(pointer, None)
                if len(self._known) > MOST_REMEMBERED:
                    self._known.clear()
                    self.checked.clear()
                try:
                    self._known[pointer] = _Known(self.read(pointer, witnesses), header, {})
                except Gone:
                    return NONE
            self.checked.add(pointer)
        (function, length, places, offsets), _, paths = self._known[pointer]
        before = self._heap.layout.bytecode_start - TAG  # The guesses count from the pointer.
        fitting = (one - before for one in guesses if -1 <= one - before < length)
        if (place := next(fitting, None)) is None:
            return NONE
        if place not in paths:
            file, line = function.line_at(offsets[bisect_right(places, place) - 1])
            name, path = (one.decode(errors="replace") for one in (function.name, file))
            paths[place] = self._log.path(NONE, self._log.line(name, path, line * bool(places[1:])))
        return paths[place]

    def read(self, pointer: int, witnesses: Iterable[int]) -> Bytecode:
        """Raises `Gone` unless it is the bytecode of a witness, so a stale one does no harm."""
        words = self._heap.object(pointer, "BytecodeArray")
        functions = self._functions
        own = (
            one for one in functions.shared_by(witnesses) if functions.bytecode_of(one) == pointer
        )
        if not (shared := next(own, 0)) or small(words[1]) > LARGEST_TABLE:
            raise Gone
        table = self._heap.table(words[self._heap.layout.fields.bytecode_positions])
        rows = {-1: 0} | dict(positions.positions(table, self._heap.layout.fields.flag_bits))
        offsets = [positions.unpacked(one)[0] for one in rows.values()]
        return Bytecode(self._functions.named(shared), small(words[1]), list(rows), offsets)
