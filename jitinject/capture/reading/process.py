"""A living process: its memory, and the native frames in a copy of its stack.

This walk takes one sample at a time, by unwind tables and frame pointers alone. It only has to find
a runtime's frames while their objects exist. The stacks themselves come from `samples/unwinding/`.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from jitinject.capture.reading.binaries import Binaries, Loaded
from jitinject.codemap.binaries.layout import VDSO
from jitinject.formats.perfdata.live.records import UserState
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.machines.rules import CFA, IP, WORD, Ending, Rule, word_at
from jitinject.runtimes.reading import NativeFrame

MOST_STEPS = 100_000
STACK_POINTER, OUTERMOST, UNKNOWN = -1, -2, -3


class _Step(NamedTuple):
    """The way to a caller. The places of words count from the frame's end."""

    binary: Loaded | None
    base: int
    """A preserved register's number among those, or one of the constants above."""
    offset: int = 0
    return_address: int = -1
    saved: tuple[tuple[int, int], ...] = ()


class LiveProcess:
    def __init__(self, pid: int, binaries: Binaries, parent: "LiveProcess | None" = None) -> None:
        self.pid = pid
        self.mappings: list[Mapping] = list(parent.mappings) if parent else []
        """The executable ones that have a file."""
        self.is_forbidden = False
        self._binaries = binaries
        self._loaded: dict[Mapping, Loaded | None] = dict(parent._loaded) if parent else {}
        self._steps: dict[int, _Step] = {}
        self._memory: int | None = None

    def map(self, mapping: Mapping) -> None:
        if not mapping.anonymous and (mapping.name.startswith(b"/") or mapping.name == VDSO):
            if any(one.start < mapping.end and mapping.start < one.end for one in self.mappings):
                self._steps.clear()
            self.mappings.append(mapping)

    def loaded(self, mapping: Mapping) -> Loaded | None:
        if mapping not in self._loaded:
            self._loaded[mapping] = self._binaries.loaded(mapping, self.pid)
        return self._loaded[mapping]

    def read(self, address: int, size: int) -> bytes:
        try:
            if self._memory is None:
                self._memory = -1
                self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError) as error:
            self.is_forbidden |= isinstance(error, PermissionError)
            return b""

    def close(self) -> None:
        with suppress(OSError):
            os.close(-1 if self._memory is None else self._memory)
        self._memory = -1

    def frames(self, state: UserState) -> Iterator[NativeFrame | None]:
        machine, steps = self._binaries.machine, self._steps
        words = memoryview(state.stack).cast("Q")
        bottom = pointer = state.registers[machine.stack_pointer]
        registers = [state.registers[one] for one in machine.preserved]
        address = place = state.registers[IP]
        while True:
            binary, base, offset, returns, saved = steps.get(place) or self._step_at(place)
            if base < STACK_POINTER:
                yield NativeFrame(address, pointer, pointer, tuple(registers), binary)
                if base == OUTERMOST:
                    return
                break
            end = (pointer if base == STACK_POINTER else registers[base]) + offset
            yield NativeFrame(address, pointer, end, tuple(registers), binary)
            top = (end - bottom) // WORD
            if end <= pointer or top > len(words) or top + returns < 0:
                break
            for register, at in saved:
                if top + at >= 0:  # Otherwise it has been restored already.
                    registers[register] = words[top + at]
            address, pointer = words[top + returns], end
            place = address - 1  # A call can be a function's last instruction.
        yield None

    def _step_at(self, address: int) -> _Step:
        machine = self._binaries.machine
        inside = (one for one in reversed(self.mappings) if one.start <= address < one.end)
        binary = next(map(self.loaded, inside), None)
        rule = binary.binary.rule_at(address - binary.bias) if binary else None
        if rule and rule.stack_pointer.expression:  # as that of a PLT is
            rule = Rule(machine.frameless, word_at(CFA, -WORD))
        step = self._plain(binary, rule or machine.by_frame_pointer)
        if len(self._steps) > MOST_STEPS:
            self._steps.clear()
        if binary:
            self._steps[address] = step
        return step

    def _plain(self, binary: Loaded | None, rule: Rule) -> _Step:
        machine = self._binaries.machine
        if rule.ending:
            return _Step(binary, OUTERMOST if rule.ending == Ending.FINISHED else UNKNOWN)
        base = rule.stack_pointer
        bases = {machine.stack_pointer: STACK_POINTER} | {
            register: number for number, register in enumerate(machine.preserved)
        }
        origins = {CFA: 0, base.register: base.offset}
        places = {
            number: (value.offset - origins[value.register]) // WORD
            for number, value in enumerate((rule.return_address, *rule.preserved), -1)
            if value.loaded and value.register in origins and value.offset < origins[value.register]
        }
        if base.loaded or base.register not in bases or -1 not in places:
            return _Step(binary, UNKNOWN)
        returns = places.pop(-1)
        return _Step(binary, bases[base.register], base.offset, returns, tuple(places.items()))
