"""Keeps a dump of the code that samples have met, true for the time of each sample."""

from bisect import bisect_left, bisect_right
from functools import cache
from typing import NamedTuple

from jitinject.formats.jitdump.growing import Load
from jitinject.runtimes.reading import Loaded, Notebook, Subject
from jitinject.runtimes.v8.heap.builtins import Builtins
from jitinject.runtimes.v8.heap.compiled import Compiled, Described
from jitinject.runtimes.v8.heap.frames import Frame
from jitinject.runtimes.v8.heap.objects import Gone, Heap, Seal
from jitinject.runtimes.v8.heap.wasm import Wasm

UNNAMED = b"[JIT code without a name]"
COMPARED = 1024
"""Bytes, from the header on."""
MOST_REMEMBERED = 200_000


class _Known(NamedTuple):
    place: range
    identity: int
    seal: Seal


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
        self.settled: set[int] = set()
        """Addresses that need nothing more, until the next samples come."""
        self.in_binaries: set[int] = set()
        """And those that never do."""

    def meet(self, address: int, frame: Frame) -> None:
        """A sample has run the code at this address, in that frame or called from it."""
        known = self._at(address)
        if known and self._heap.is_intact(known.seal):
            self.settled.add(address)
        elif binary := self._subject.binary_at(address):
            self._meet_binary(binary, address, frame.time)
        elif self._subject.is_in_arena(address):
            try:
                self._add(self._identified(address, frame), frame.time)
                self.settled.add(address)
            except Gone:
                self._withdraw(range(address, address + 1), frame.time)

    def check(self, address: int, time: int) -> None:
        """A sample may have run the code at this address."""
        if (known := self._at(address)) and not self._heap.is_intact(known.seal):
            self._withdraw(known.place, time)

    def is_javascript(self, address: int) -> bool:
        known = self._at(address)
        return bool(known and known.seal.owner)

    def _at(self, address: int) -> _Known | None:
        number = bisect_right(self._starts, address)
        return (
            self._known[number - 1] if number and address in self._known[number - 1].place else None
        )

    def _identified(self, address: int, frame: Frame) -> Described:
        """Raises `Gone`."""
        if instance := frame.wasm_instance():
            load = self._wasm.around(address, instance)
            return Described(load, load.place.start)
        code = self._compiled.around(address)
        return self._compiled.described(code, frame.witnesses(), frame.stack)

    def _meet_binary(self, binary: Loaded, address: int, time: int) -> None:
        load = (
            self._builtins(binary).around(address) if binary.shared is self._node.shared else None
        )
        if load:
            self._add(Described(load, load.place.start), time)
        else:
            if len(self.in_binaries) > MOST_REMEMBERED:
                self.in_binaries.clear()
            self.in_binaries.add(address)

    def _add(self, described: Described, time: int) -> None:
        """The collector changes pointers in code, which makes it no new load."""
        load, header, owner = described
        place = load.place
        data = self._heap.read(header, place.stop - header)
        seal = Seal(header, data[:COMPARED], self._heap.round, owner)
        new = _Known(place, hash((load.name, *load.offsets)), seal)
        number = bisect_left(self._starts, place.start)
        if number < len(self._known) and self._known[number][:2] == new[:2]:
            self._known[number] = new
        else:
            number = self._withdraw(place, time - 1)  # Equal times have no order.
            self._starts.insert(number, place.start)
            self._known.insert(number, new)
            load = load._replace(code=data[place.start - header :])
            self._notebook.add_code(self._subject, load, time)

    def _withdraw(self, place: range, time: int) -> int:
        """Takes the names from the code that lay there. Returns its position in the lists."""
        first, end = bisect_right(self._starts, place.start), bisect_left(self._starts, place.stop)
        first -= bool(first and place.start in self._known[first - 1].place)
        for old in self._known[first:end]:
            self._notebook.add_code(self._subject, Load(old.place, UNNAMED), time)
            self.settled.clear()
        del self._starts[first:end], self._known[first:end]
        return first
