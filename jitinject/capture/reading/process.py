"""A living process: its memory, and the native frames in a copy of its stack.

This walk takes one sample at a time, by unwind tables and frame pointers alone. It only has to find
a runtime's frames while their objects exist. The stacks themselves come from `samples/unwinding/`.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jitinject.capture.reading.binaries import Binaries, Loaded
from jitinject.codemap.binaries.layout import VDSO
from jitinject.formats.jitdump.code import is_dump_path
from jitinject.formats.perfdata.live.records import UserState
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.machines.architecture import Architecture
from jitinject.machines.expressions import evaluate
from jitinject.machines.rules import CFA, IP, WORD, ZERO, Ending, Rule, Stop, from_frame_pointer
from jitinject.runtimes.reading import NativeFrame
from jitinject.support.arrays import Ints

MOST_STEPS = 100_000
LARGEST_FRAME = 1 << 23
SEARCHED = 1024
"""Words of a stack."""
MOST_TRIED = 100
REGION = 1 << 18
MOST_REGIONS = 1 << 14
STACK_POINTER, OUTERMOST, UNKNOWN, COMPUTED = -1, -2, -3, -4


class _Step(NamedTuple):
    """The way to a caller. The places of words count from the frame's end."""

    binary: Loaded | None
    base: int
    """A preserved register's number among those, or one of the constants above."""
    offset: int = 0
    return_address: int = -1
    saved: tuple[tuple[int, int], ...] = ()
    rule: Rule | None = None
    """For one that must be computed, as in code that aligns its stack."""
    link: int | None = None
    """The preserved register with the return address, in code that has not saved it."""
    is_exact: bool = True
    """Whether it finds the caller's stack pointer, and not just a lower bound."""


class LiveProcess:
    def __init__(self, pid: int, binaries: Binaries, parent: "LiveProcess | None" = None) -> None:
        self.pid = pid
        self.mappings: list[Mapping] = list(parent.mappings) if parent else []
        """The executable ones that have a file."""
        self.is_forbidden = self.writes_a_dump = False
        self._near_binaries: set[int] = set(parent._near_binaries if parent else ())
        self._arenas: set[int] = set(parent._arenas if parent else ())
        self._binaries = binaries
        self._loaded: dict[Mapping, Loaded | None] = dict(parent._loaded) if parent else {}
        self._steps: dict[int, _Step] = {}
        """By address. Those for a frame whose stack pointer is not exact are under its negative."""
        self.address_mask: int = parent.address_mask if parent else binaries.machine.address_mask(0)
        self._resumed_at = 0
        self._memory: int | None = None

    def map(self, mapping: Mapping) -> None:
        self.address_mask |= self._binaries.machine.address_mask(mapping.end - 1)
        if is_dump_path(mapping.path):
            self.writes_a_dump = True
        elif not mapping.anonymous and (mapping.name.startswith(b"/") or mapping.name == VDSO):
            if any(one.start < mapping.end and mapping.start < one.end for one in self.mappings):
                self._steps.clear()
            self.mappings.append(mapping)
            self._near_binaries.update(_regions(mapping))
        else:
            self._arenas.update(_regions(mapping))

    def binary_at(self, address: int) -> Loaded | None:
        if address // REGION not in self._near_binaries:
            return None
        inside = (one for one in reversed(self.mappings) if one.start <= address < one.end)
        return next(map(self.loaded, inside), None)

    def is_in_arena(self, address: int) -> bool:
        return address // REGION in self._arenas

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

    def frames(
        self, state: UserState, start: tuple[int, int, int] | None = None
    ) -> Iterator[NativeFrame | None]:
        machine = self._binaries.machine
        registers = tuple(state.registers[one] for one in machine.preserved)
        address, pointer = state.registers[IP], state.registers[machine.stack_pointer]
        if start:
            address, pointer, registers = *start[:2], (start[2], *registers[1:])
        last = None
        for frame in self._walk(state, address, bool(start), pointer, registers):
            if not frame and last and last.start == last.end:
                yield from self._resumed(state, last)
            else:
                yield (last := frame)

    def _resumed(self, state: UserState, last: NativeFrame) -> list[NativeFrame | None]:
        """Looks for a return address from which the way leads to the very end.

        Some hand-written code has no rule, or keeps its caller's place below the stack pointer.
        """
        bottom = state.registers[self._binaries.machine.stack_pointer]
        words = np.frombuffer(state.stack, np.int64)[(last.start - bottom) // WORD :][:SEARCHED]
        words = words & self.address_mask
        bounds = np.array([(one.start, one.end) for one in self.mappings]).reshape(-1, 2, 1)
        is_code = ((bounds[:, 0] <= words) & (words < bounds[:, 1])).any(axis=0)
        places = np.flatnonzero(is_code)[:MOST_TRIED].tolist()
        for place in sorted(places, key=lambda one: words[one] != self._resumed_at):
            address, pointer = int(words[place]), last.start + WORD * (place + 1)
            below = int(words[place - 1])  # the frame pointer, in code that has one
            has_frame = 0 <= below - pointer < LARGEST_FRAME
            registers = (below, *last.registers[1:]) if has_frame else last.registers
            found = list(self._walk(state, address, True, pointer, registers))
            frames = list(filter(None, found))
            is_cut = 0 < frames[-1].end - bottom - len(state.stack) < SEARCHED
            if all(one.binary for one in frames) and (found[-1] or is_cut):
                self._resumed_at = address
                return found
        return [None]

    def _walk(
        self, state: UserState, address: int, has_called: bool, pointer: int, first: tuple[int, ...]
    ) -> Iterator[NativeFrame | None]:
        """The last frame has no size if it is the outermost, or if its rule is of no use.

        One that `has_called` was found by a frame pointer.
        """
        machine, steps, mask = self._binaries.machine, self._steps, self.address_mask
        words = memoryview(state.stack).cast("Q")
        bottom = state.registers[machine.stack_pointer]
        registers = list(first)
        is_exact = not has_called or machine.by_frame_pointer.caller != Stop.CALLED_BY_POINTER
        while True:
            place = address - has_called  # A call can be a function's last instruction.
            key = place if is_exact else -place
            binary, base, offset, returns, saved, rule, link, is_exact = steps.get(
                key
            ) or self._step_at(key)
            if rule:
                own = dict(zip(machine.preserved, registers, strict=True))
                known = {**state.registers, **own, machine.stack_pointer: pointer, IP: address}
                end, caller, *restored = _computed(rule, known, machine, state)
                end = max(end, pointer) if caller else pointer
                yield NativeFrame(address, pointer, end, tuple(registers), binary)
                if end == pointer:
                    break
                registers[: len(restored)] = restored
                address, pointer, has_called = caller & mask, end, True
                continue
            if base < STACK_POINTER:
                yield NativeFrame(address, pointer, pointer, tuple(registers), binary)
                if base == OUTERMOST:
                    return
                break
            end = (pointer if base == STACK_POINTER else registers[base]) + offset
            end = end if 0 < end - pointer < LARGEST_FRAME else pointer
            yield NativeFrame(address, pointer, end, tuple(registers), binary)
            top = (end - bottom) // WORD
            is_lost = (end == pointer or top + returns < 0) if link is None else has_called
            if is_lost or top > len(words):
                break
            for register, at in saved:
                if top + at >= 0:  # Otherwise it has been restored already.
                    registers[register] = words[top + at]
            address = (words[top + returns] if link is None else registers[link]) & mask
            pointer, has_called = end, True
        yield None

    def _step_at(self, key: int) -> _Step:
        machine = self._binaries.machine
        binary = self.binary_at(abs(key))
        rule = binary.binary.rule_at(abs(key) - binary.bias) if binary else None
        if rule and key < 0:
            rule = from_frame_pointer(rule, machine.frame_pointer)
        step = self._plain(binary, rule or machine.by_frame_pointer)
        if len(self._steps) > MOST_STEPS:
            self._steps.clear()
        if binary:
            self._steps[key] = step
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
        link = None if rule.return_address.loaded else bases.get(rule.return_address.register)
        if base.loaded or base.register not in bases or (-1 not in places and link is None):
            return _Step(binary, COMPUTED, rule=rule)
        returns = places.pop(-1, 0)
        is_exact = rule.caller != Stop.CALLED_BY_POINTER
        saved = tuple(places.items())
        return _Step(
            binary, bases[base.register], base.offset, returns, saved, None, link, is_exact
        )


def _regions(mapping: Mapping) -> range:
    return range(mapping.start // REGION, (mapping.end - 1) // REGION + 1)[:MOST_REGIONS]


def _computed(
    rule: Rule, registers: dict[int, int], machine: Architecture, state: UserState
) -> Iterator[int]:
    """Yields the caller's stack pointer, address and preserved registers; 0 for what is unknown."""
    words = np.frombuffer(state.stack, np.int64)
    row = np.array([[*registers.values(), 0, 0]], np.uint64).astype(np.int64).T
    by_number = dict(zip((*registers, CFA, ZERO), row, strict=True))
    by_dwarf = {number: by_number[ours] for number, ours in machine.from_dwarf.items()}

    def load(_: Ints | None, addresses: Ints) -> Ints:
        place = (int(addresses[0]) - state.registers[machine.stack_pointer]) // WORD
        return words[place : place + 1] if 0 <= place < len(words) else by_number[ZERO]

    for number, value in enumerate((*rule[:2], *rule.preserved)):
        if value.expression:
            results = evaluate(value.expression, by_dwarf, by_number[CFA], load)
            found = next((result for _, result in results), by_number[ZERO])
        else:
            found = by_number.get(value.register, by_number[ZERO]) + value.offset
            found = load(None, found) if value.loaded else found
        by_number[CFA] = by_number[CFA] if number else found
        yield int(found[0]) % 2**64
