"""Keeps a dump of the code that samples have met, true for the time of each sample."""

from bisect import bisect_left, bisect_right
from functools import cache
from typing import NamedTuple

from jitinject.formats.jitdump.growing import Load
from jitinject.runtimes.reading import Loaded, Notebook, Subject
from jitinject.runtimes.v8.heap.builtins import Builtins
from jitinject.runtimes.v8.heap.compiled import Compiled
from jitinject.runtimes.v8.heap.frames import Frame
from jitinject.runtimes.v8.heap.objects import Gone, Heap
from jitinject.runtimes.v8.heap.wasm import Wasm

UNNAMED = b"[JIT code without a name]"
COMPARED = 1024
"""Bytes, from the header on."""
MOST_REMEMBERED = 200_000


class _Known(NamedTuple):
    place: range
    identity: int
    header: int
    beginning: bytes


class SampledCode:
    def __init__(
        self, subject: Subject, node: Loaded, heap: Heap, compiled: Compiled, notebook: Notebook
    ) -> None:
        self._subject = subject
        self._node = node
        self._heap = heap
        self._compiled = compiled
        self._notebook = notebook
        self._wasm = Wasm(heap)
        self._builtins = cache(Builtins)
        self._starts: list[int] = []
        self._known: list[_Known] = []
        self._checked: set[int] = set()
        """Starts of code."""
        self.settled: set[int] = set()
        """Addresses that need nothing more in this round."""
        self.in_binaries: set[int] = set()
        """And those that never do."""

    def begin_round(self) -> None:
        self._checked.clear()
        self.settled.clear()
        if len(self.in_binaries) > MOST_REMEMBERED:
            self.in_binaries.clear()

    def meet(self, address: int, frame: Frame) -> None:
        """A sample has run the code at this address, in that frame or called from it."""
        time = frame.time
        number = bisect_right(self._starts, address) - 1
        known = self._known[number] if number >= 0 else None
        known = known if known and address in known.place else None
        if binary := not known and self._subject.binary_at(address):
            self._meet_binary(binary, address, time)
        elif known and self._is_unchanged(known):
            self.settled.add(address)
        elif known or self._subject.is_in_arena(address):
            try:
                self._add(*self._identified(address, frame), time)
                self.settled.add(address)
            except Gone:
                self._withdraw(range(address, address + 1), time)

    def _identified(self, address: int, frame: Frame) -> tuple[Load, int]:
        """Returns the code with the address of its header. Raises `Gone`."""
        if instance := frame.wasm_instance():
            load = self._wasm.around(address, instance)
            return load, load.place.start
        code = self._compiled.around(address)
        return self._compiled.described(code, frame.witnesses(), frame.stack), code.header

    def _meet_binary(self, binary: Loaded, address: int, time: int) -> None:
        load = (
            self._builtins(binary).around(address) if binary.shared is self._node.shared else None
        )
        if load:
            self._add(load, load.place.start, time)
        else:
            self.in_binaries.add(address)

    def _is_unchanged(self, known: _Known) -> bool:
        """If its memory has gone by now, it was still there for the sample."""
        if known.header not in self._checked:
            if self._heap.read(known.header, len(known.beginning)) not in (known.beginning, b""):
                return False
            self._checked.add(known.header)
        return True

    def _add(self, load: Load, header: int, time: int) -> None:
        """The collector changes pointers in code, which makes it no new load."""
        place = load.place
        data = self._heap.read(header, place.stop - header)
        new = _Known(place, hash((load.name, *load.offsets)), header, data[:COMPARED])
        number = bisect_left(self._starts, place.start)
        if number < len(self._known) and self._known[number][:2] == new[:2]:
            self._known[number] = new
        else:
            number = self._withdraw(place, time - 1)  # Equal times have no order.
            self._starts.insert(number, place.start)
            self._known.insert(number, new)
            load = load._replace(code=data[place.start - header :])
            self._notebook.add_code(self._subject, load, time)
        self._checked.add(header)

    def _withdraw(self, place: range, time: int) -> int:
        """Takes the names from the code that lay there. Returns its position in the lists."""
        first, end = bisect_right(self._starts, place.start), bisect_left(self._starts, place.stop)
        first -= bool(first and place.start in self._known[first - 1].place)
        for old in self._known[first:end]:
            self._notebook.add_code(self._subject, Load(old.place, UNNAMED), time)
            self.settled.clear()
        del self._starts[first:end], self._known[first:end]
        return first
