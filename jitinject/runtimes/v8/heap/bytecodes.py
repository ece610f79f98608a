"""Finds the function and the line of an interpreted frame."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from jitinject.formats.read_frames import NONE, FrameLog
from jitinject.runtimes.v8.heap import positions
from jitinject.runtimes.v8.heap.frames import Frame
from jitinject.runtimes.v8.heap.functions import MOST_REMEMBERED, Function, Functions
from jitinject.runtimes.v8.heap.objects import LARGEST_TABLE, TAG, Gone, Heap, Seal, small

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
    seal: Seal
    paths: dict[int, int]


class Bytecodes:
    def __init__(self, heap: Heap, functions: Functions, log: FrameLog) -> None:
        self._heap = heap
        self._functions = functions
        self._log = log
        self._known: dict[int, _Known] = {}

    def path_of(self, frame: Frame, is_running: bool) -> int:
        """Returns its number in the log, or `NONE`."""
        pointer, guesses = frame.bytecode(is_running)
        if not pointer:
            return NONE
        if pointer not in self._known or not self._heap.is_intact(self._known[pointer].seal):
            if len(self._known) > MOST_REMEMBERED:
                self._known.clear()
            try:
                bytecode = self.read(pointer, frame.witnesses())
                seal = self._heap.seal(pointer - TAG, COMPARED, bytecode.function.seal)
                self._known[pointer] = _Known(bytecode, seal, {})
            except Gone:
                return NONE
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
        if not (shared := next(own, 0)) or not 0 < small(words[1]) <= LARGEST_TABLE:
            raise Gone
        table = self._heap.table(words[self._heap.layout.fields.bytecode_positions])
        rows = {-1: 0} | dict(positions.positions(table, self._heap.layout.fields.flag_bits))
        offsets = [positions.unpacked(one)[0] for one in rows.values()]
        return Bytecode(self._functions.named(shared), small(words[1]), list(rows), offsets)
