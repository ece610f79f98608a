"""The binaries of living processes: their symbols, and how to step out of their frames."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

from elfgen.layouts import SectionType, SegmentType
from jitinject.codemap.binaries.build_ids import own_vdso, same_build_id
from jitinject.codemap.binaries.layout import VDSO
from jitinject.formats.elf import ElfFile, Symbols
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.machines.architecture import Architecture, Text
from jitinject.machines.rules import Rule, Value
from jitinject.runtimes.reading import NativeFrame
from jitinject.samples.unwinding.unwind_table import UnwindTable
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source, write_all

MOST_OPEN = 1000
LARGEST_PART = 1 << 20
NEAR = 256
"""Bytes of code."""


class Binary:
    """Its addresses are the file's own."""

    def __init__(self, file: Source, machine: Architecture) -> None:
        self.elf = ElfFile(file)
        self.shared: dict[str, object] = {}
        self.machine = machine
        self._symbols: dict[bytes, range | None] = {}
        self._families: dict[bytes, dict[bytes, range]] = {}
        self._rules: dict[int, Rule | None] = {}
        self._spills: dict[int, list[Value]] = {}
        self._parts: set[tuple[range, range]] = set()
        self.segments = self.elf.segments_of(SegmentType.LOAD)[
            ["offset", "filesz", "vaddr"]
        ].tolist()

    def symbol(self, name: bytes) -> range | None:
        if name not in self._symbols:
            self._symbols[name] = next(
                filter(None, (one.extent_of(name) for one in _tables_of(self.elf))), None
            )
        return self._symbols[name]

    def symbols(self, prefix: bytes) -> dict[bytes, range]:
        if prefix not in self._families:
            named = (one.beginning_with(prefix) for one in _tables_of(self.elf))
            self._families[prefix] = dict(chain.from_iterable(named))
        return self._families[prefix]

    def rule_at(self, address: int) -> Rule | None:
        if address not in self._rules:
            self._rules[address] = (
                table.rule_at(self._offset_of(address)) if (table := self._table) else None
            )
        return self._rules[address]

    def is_part_of(self, address: int, function: range) -> bool:
        """A compiler moves rare cases out of a function. Such a piece begins with a frame already
        there, and jumps back. In a stripped binary it has no name."""
        offset = self._offset_of(address)
        if address in function or not self._table or not (own := self._table.function_at(offset)):
            return address in function
        start = address - offset + own.start
        if (own, function) in self._parts:
            return True
        rule = self.rule_at(start)
        if not rule or rule.stack_pointer == self.machine.frameless or len(own) > LARGEST_PART:
            return False
        reach = self.machine.reach_of(Text(self.elf.file.read(own.start, len(own)), start), address)
        if any(jump in function[1:] for jump in reach.jumps):
            self._parts.add((own, function))
        return (own, function) in self._parts

    def spills_near(self, address: int) -> list[Value]:
        if address not in self._spills:
            code = self.elf.file.read(max(self._offset_of(address) - NEAR, 0), 2 * NEAR)
            self._spills[address] = self.machine.spills_near(Text(code, address - NEAR), address)
        return self._spills[address]

    def _offset_of(self, address: int) -> int:
        inside = (
            address - at + offset for offset, size, at in self.segments if 0 <= address - at < size
        )
        return next(inside, -1)

    @cached_property
    def _table(self) -> UnwindTable | None:
        with suppress(Unavailable):
            return UnwindTable(self.elf.file, self.machine)
        return None


@dataclass(frozen=True, eq=False)
class Loaded:
    binary: Binary
    name: bytes
    bias: int
    shared: dict[str, object]

    def symbol(self, name: bytes) -> range | None:
        found = self.binary.symbol(name)
        return found and _moved(found, self.bias)

    def symbols(self, prefix: bytes) -> dict[bytes, range]:
        return {name: _moved(at, self.bias) for name, at in self.binary.symbols(prefix).items()}

    def is_part_of(self, address: int, function: range) -> bool:
        return self.binary.is_part_of(address - self.bias, _moved(function, -self.bias))

    def spills(self, frame: NativeFrame) -> list[int]:
        machine = self.binary.machine
        bases = {machine.stack_pointer: frame.start, machine.frame_pointer: frame.registers[0]}
        near = self.binary.spills_near(frame.address - self.bias)
        addresses = (bases[word.register] + word.offset for word in near)
        return [one for one in addresses if frame.start <= one < frame.end]


class Binaries:
    """Opens each binary once for all processes."""

    def __init__(self, machine: Architecture) -> None:
        self.machine = machine
        self._open: dict[tuple[bytes, bytes, int], Binary] = {}

    def loaded(self, mapping: Mapping, pid: int) -> Loaded | None:
        key = mapping.path, mapping.build_id, mapping.inode
        if (
            key not in self._open
            and len(self._open) < MOST_OPEN
            and (new := self._opened(mapping, pid))
        ):
            self._open[key] = new
        if binary := self._open.get(key):
            end = mapping.pgoff + mapping.end - mapping.start
            inside = [
                one for one in binary.segments if one[0] < end and mapping.pgoff < one[0] + one[1]
            ]
            for offset, _, address in sorted(inside, key=lambda one: one[1])[-1:]:
                bias = mapping.start - mapping.pgoff + offset - address
                return Loaded(binary, mapping.path, bias, binary.shared)
        return None

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1].elf.file.fd)

    def _opened(self, mapping: Mapping, pid: int) -> Binary | None:
        if mapping.name == VDSO:
            write_all(fd := os.memfd_create("vdso"), own_vdso())
            return self._checked(fd, b"")
        mapped = b"/proc/%d/map_files/%x-%x" % (pid, mapping.start, mapping.end)
        paths = (
            mapped,
            b"/proc/%d/root%s" % (pid, mapping.path),
            b"/proc/%d/exe" % pid,
            mapping.path,
        )
        for path in paths if mapping.build_id else paths[:2]:
            with suppress(OSError):
                if stat.S_ISREG(os.stat(path).st_mode):
                    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                    if binary := self._checked(fd, mapping.build_id):
                        return binary
        return None

    def _checked(self, fd: int, build_id: bytes) -> Binary | None:
        with suppress(Unavailable):
            binary = Binary(Source("", fd, os.fstat(fd).st_size), self.machine)
            if not build_id or same_build_id(build_id, binary.elf.build_id()):
                return binary
        os.close(fd)
        return None


@lru_cache(1)
def _tables_of(elf: ElfFile) -> list[Symbols]:
    """They are large, and a binary is asked all at once."""
    return [elf.symbols(kind) for kind in (SectionType.DYNSYM, SectionType.SYMTAB)]


def _moved(extent: range, by: int) -> range:
    return range(extent.start + by, extent.stop + by)
