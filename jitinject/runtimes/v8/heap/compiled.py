"""Finds the compiled code around an address, and describes it as a load of a dump."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.growing import Load, Position
from jitinject.formats.jitdump.inlined import NONE
from jitinject.runtimes.v8.heap import positions, regexps
from jitinject.runtimes.v8.heap.bytecodes import Bytecodes
from jitinject.runtimes.v8.heap.functions import Function, Functions
from jitinject.runtimes.v8.heap.objects import TAG, WEAK, Gone, Heap, Seal, Words

SEARCHED = (1 << 11, 1 << 14, 1 << 17, 1 << 21)
"""Bytes before an address, in which its code's header is looked for."""
ALIGNMENT = 16
LONGEST_HEADER = 128
ENTRY = 5
"""The word of a `Code` that points to its instructions."""
KIND = 15
TIER_MARKS = (b"^", b"+", b"*")
WRAPPER = b"Stub:wrapper"
"""For the rest, which leads into WebAssembly or into the interpreter."""
_INLINING = struct.Struct("=Qi4x")
"""The position of the call, and the function's slot among the literals."""


class Code(NamedTuple):
    header: int
    place: range
    pointer: int
    words: Words
    kind: int


class Described(NamedTuple):
    load: Load
    header: int
    owner: Seal | None = None


class Compiled:
    """Its methods raise `Gone`."""

    def __init__(self, heap: Heap, functions: Functions, bytecodes: Bytecodes) -> None:
        self._heap = heap
        self._fields = heap.layout.fields
        self._functions = functions
        self._bytecodes = bytecodes
        self._is_old = "InstructionStream" not in heap.layout.types.values()

    def around(self, address: int) -> Code:
        header = self._header_before(address)
        pointer = header + TAG if self._is_old else self._heap.words_at(header, 2)[1]
        words = self._heap.object(pointer, "Code")
        size, flags = (
            words[at // 8] >> at % 8 * 8 & 0xFFFF_FFFF
            for at in (self._fields.size_byte, self._fields.flags_byte)
        )
        start = header + self._heap.layout.code_start if self._is_old else words[ENTRY]
        if (
            not 0 < start - header <= LONGEST_HEADER
            or not 0 <= address - start < size < SEARCHED[-1]
        ):
            raise Gone
        return Code(header, range(start, start + size), pointer, words, flags & KIND)

    def described(self, code: Code, witnesses: Iterable[int], stack: Sequence[int]) -> Described:
        """The code counts only if one of the `witnesses` from the sample leads to its function.

        Otherwise it may have come after the sample. `stack` is that of its callers.
        """
        if code.kind == self._fields.regexp_kind:
            name = regexps.name_of(self._heap, code.pointer, code.words, stack)
            return Described(Load(code.place, name), code.header)
        if not 0 <= (tier := code.kind - self._heap.layout.baseline) < len(TIER_MARKS):
            return Described(Load(code.place, WRAPPER), code.header)
        data, table = code.words[self._fields.deoptimization :][:2]
        read = self._optimized if tier else self._baseline
        function, rows = read(data, self._heap.table(table), witnesses)
        name = b"JS:" + TIER_MARKS[tier] + function.name.removeprefix(b"JS:")
        return Described(rows.load(code.place, name), code.header, function.seal)

    def _baseline(
        self, pointer: int, table: bytes, witnesses: Iterable[int]
    ) -> tuple[Function, "_Rows"]:
        heap = self._heap
        name, words = heap.any_object(pointer, 2)
        pointer = words[1] if name == "InterpreterData" else pointer
        function, length, places, offsets = self._bytecodes.read(pointer, witnesses)
        bytecode = heap.exactly(pointer - TAG + heap.layout.bytecode_start, length)
        starts = positions.baseline_starts(table, bytecode, heap.layout.bytecode_sizes)
        rows = _Rows()
        if len(starts) > 1 and places[1:]:
            for place, offset in zip(places, offsets, strict=True):
                if place in starts or place < 0:
                    rows.offsets[starts.get(place, 0)] = rows.number(NONE, function, offset)
        return function, rows

    def _optimized(
        self, data: int, table: bytes, witnesses: Iterable[int]
    ) -> tuple[Function, "_Rows"]:
        heap, fields = self._heap, self._fields
        slots = heap.slots(data, fields.owner + 2)
        name, words = heap.any_object(slots[fields.owner], 2)
        shared = words[1] if name == "SharedFunctionInfoWrapper" else slots[fields.owner]
        if shared not in self._functions.shared_by(witnesses):
            raise Gone
        inlinings = heap.table(slots[fields.owner + 1])
        calls = list(_INLINING.iter_unpack(inlinings[: len(inlinings) & -_INLINING.size]))
        count = min(max((slot + 1 for _, slot in calls), default=0), len(calls))
        literals = heap.slots(slots[fields.literals], count) if count > 0 else ()
        outermost = self._functions.named(shared)
        inlined = [self._functions.named(one & ~WEAK) for one in literals]

        rows = _Rows()
        within = {positions.NO_INLINING: (NONE, outermost)}

        def number_of(position: int) -> int:
            offset, inlining = positions.unpacked(position)
            if inlining not in within:  # A call is listed before those inside it.
                raise Gone
            return rows.number(*within[inlining], offset)

        for number, (call, slot) in enumerate(calls):
            within[number] = number_of(call), inlined[slot] if 0 <= slot < count else outermost
        listed = positions.positions(table, fields.flag_bits)
        for offset, position in [(0, 0), *listed] if table else ():
            rows.offsets[offset] = number_of(position)
        return outermost, rows

    def _header_before(self, address: int) -> int:
        wanted = "Code" if self._is_old else "InstructionStream"
        end = address & -ALIGNMENT
        for distance in SEARCHED:
            start = (address & -ALIGNMENT) - distance
            words = np.frombuffer(self._up_to(start, end), np.int64)[:: ALIGNMENT // 8]
            for place in np.flatnonzero((words & (-1 << 48 | 7)) == TAG)[::-1].tolist():
                if self._heap.class_of(int(words[place])) == wanted:
                    return int(end - (len(words) - place) * ALIGNMENT)
            end = start
        raise Gone

    def _up_to(self, start: int, end: int) -> bytes:
        """The memory can begin after `start`."""
        while start < end and len(data := self._heap.read(start, end - start)) < end - start:
            start = (start + len(data) | 4095) + 1
        return data if start < end else b""


class _Rows:
    """The positions of one piece of code."""

    def __init__(self) -> None:
        self.offsets: dict[int, int] = {}
        self._numbers: dict[Position, int] = {}

    def number(self, caller: int, function: Function, offset: int) -> int:
        position = Position(caller, function.name, *function.line_at(offset))
        return self._numbers.setdefault(position, len(self._numbers))

    def load(self, place: range, name: bytes) -> Load:
        changes: list[tuple[int, int]] = []
        for offset, number in self.offsets.items():
            if offset < len(place) and (not changes or changes[-1][1] != number):
                changes.append((offset, number))
        return Load(place, name, b"", changes, list(self._numbers))
