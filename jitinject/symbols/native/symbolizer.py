"""Gives frames to the locations that lie in a binary, in the kernel, or in no known code.

A function has the name that the symbol table gives it, so it is the same with and without debug
information. That adds the lines, and the functions that were inlined.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from jitinject import runtimes
from jitinject.codemap.binaries.finder import BinaryFinder
from jitinject.codemap.binaries.layout import VDSO
from jitinject.formats.elf import ElfFile
from jitinject.formats.perfdata.layouts import Context
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.survey import Survey
from jitinject.runtimes.mangled import demangled
from jitinject.samples.locations import Content
from jitinject.support.arrays import Array, Ints, groups, joined
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.errors import Unavailable
from jitinject.support.store.files import FileLayer
from jitinject.symbols.frames import NOWHERE, UNNAMED_JIT_CODE, Code, Frame, Method, method_in
from jitinject.symbols.named_addresses import is_jit_code
from jitinject.symbols.native import dwarf
from jitinject.symbols.native.debug_files import OF_THE_SYSTEM, debug_file_of
from jitinject.symbols.native.kernel import kernel_frames
from jitinject.symbols.native.symbol_table import SymbolTable

LARGE_DWARF = 4 << 20
"""Each of its megabytes takes some 40 ms to read. The C library has two, and the JVM 120."""
GUESTS = (Context.GUEST_USER, Context.GUEST_KERNEL)
_TEMPLATES_END = re.compile(rb"(?<!operator)>(?=>)")
"""perf and gdb write `A<B<C> >`."""

Stack = tuple[Frame, ...]
"""The frames at one address, from the outermost on."""
IN_GUEST = (Frame(Method("[guest]", "[guest]"), Code.NATIVE),)
IN_NO_CODE = (Frame(NOWHERE, Code.UNKNOWN),)
IN_ANONYMOUS_MEMORY = (Frame(UNNAMED_JIT_CODE, Code.UNKNOWN),)


@dataclass
class NativeFrames:
    of_location: Ints
    stacks: Numbering[tuple[bytes, Stack]] = field(default_factory=Numbering)
    """Each with the path of its binary."""
    missing: list[str] = field(default_factory=list)
    """The binaries that could not be read."""
    built: dict[str, float] = field(default_factory=dict)
    """When each binary with lines was written, unless it is the runtime's or the system's."""

    def put(self, rows: Ints, path: bytes, stacks: Sequence[Stack], numbers: Ints | int) -> None:
        self.of_location[rows] = self.stacks.of((path, one) for one in stacks)[numbers]


@dataclass(frozen=True)
class Symbolizer:
    survey: Survey
    files: FileLayer
    caches: Sequence[Path]
    reads_all: bool
    """Whether to read even the DWARF of the runtime, and the large files of the system."""

    def frames_of(self, locations: Array, is_return: Ints) -> NativeFrames:
        found = NativeFrames(np.zeros(len(locations), np.int64))
        addresses = locations["address"] - is_return  # A call can be a function's last instruction.
        memories = locations["memory"]
        found.put(np.arange(len(locations)), b"", [IN_NO_CODE], 0)
        found.put(np.flatnonzero(np.isin(memories, GUESTS)), b"", [IN_GUEST], 0)
        is_anonymous = locations["content"] == Content.ANONYMOUS
        found.put(np.flatnonzero(is_anonymous), b"", [IN_ANONYMOUS_MEMORY], 0)
        is_marker = (addresses >= Context.LEAST) & (addresses < 0)
        if len(rows := np.flatnonzero((memories == Context.KERNEL) & ~is_marker)):
            frames = kernel_frames(self.survey, self.caches, addresses[rows].view("u8").tolist())
            found.put(rows, b"", [(one,) for one in frames], np.arange(len(rows)))
        for mapping, pid, rows, offsets in self._by_binary(locations, addresses):
            different, numbers = np.unique(offsets, return_inverse=True)
            stacks, of_offset = self._in_binary(mapping, pid, different, found)
            found.put(rows, mapping.name, stacks, of_offset[numbers])
        return found

    def _by_binary(
        self, locations: Array, addresses: Ints
    ) -> Iterator[tuple[Mapping, int, Ints, Ints]]:
        """Yields a mapping of each binary and its process; its locations, and their offsets."""
        processes = list(self.survey.processes)
        in_mapping = np.where(locations["content"] == Content.FILE, locations["number"], NOBODY)
        offsets = addresses.copy()
        uses = defaultdict(list)
        for memory, rows in groups(locations["memory"]):
            mappings = processes[memory].memory() if memory >= 0 else None
            for number, within in groups(in_mapping[rows]):
                if mappings and number != NOBODY and (one := mappings[number]).executable:
                    offsets[rows[within]] -= one.start - one.pgoff % 2**62 * (one.name != VDSO)
                    use = one, processes[memory].pid, rows[within]
                    uses[one.name, one.inode, one.build_id].append(use)
        for own in uses.values():
            rows = joined([rows for *_, rows in own])
            yield *own[0][:2], rows, offsets[rows]

    def _in_binary(
        self, mapping: Mapping, pid: int, offsets: Ints, found: NativeFrames
    ) -> tuple[list[Stack], Ints]:
        """Returns the different stacks, and the number of that at each offset."""
        for file in BinaryFinder(self.survey.recording, self.files, self.caches).content(
            mapping, pid
        ):
            with suppress(Unavailable):
                binary = ElfFile(file)
                debug_files = debug_file_of(binary, mapping.path, pid, self.files, self.caches)
                with closing(debug_files):
                    return self._in_elf(mapping, binary, next(debug_files, None), offsets, found)
            break
        else:
            found.missing += [os.fsdecode(mapping.name)] * mapping.name.startswith(b"/")
        return [(_frame(mapping.name, b""),)], np.zeros(len(offsets), np.int64)

    def _in_elf(
        self, mapping: Mapping, binary: ElfFile, debug_file: ElfFile | None, offsets: Ints,
        found: NativeFrames,
    ) -> tuple[list[Stack], Ints]:  # fmt: skip
        addresses = binary.addresses_of(offsets)
        table = SymbolTable(binary, debug_file)
        symbols, numbers = np.unique(table.symbols_at(addresses), return_inverse=True)
        names = (b"" if one == NOBODY else table.name(one) for one in symbols.tolist())
        functions = [_frame(mapping.name, name) for name in names]

        with_dwarf = max(filter(None, (binary, debug_file)), key=dwarf.size_of_dwarf)
        size = dwarf.size_of_dwarf(with_dwarf)
        is_runtime = bool(runtimes.running_in([mapping.path]))
        is_systems = os.fsdecode(OF_THE_SYSTEM) in with_dwarf.file.name
        is_left_out = is_runtime or (is_systems and size > LARGE_DWARF)
        is_read = size and (self.reads_all or not is_left_out)
        if not (positions := is_read and dwarf.positions_at(with_dwarf, addresses.tolist())):
            return [(one,) for one in functions], numbers
        if not is_runtime and not is_systems:
            found.built[functions[0].method.binary] = os.fstat(binary.file.fd).st_mtime
        frame_of = cache(lambda name: _frame(mapping.name, name.encode()))
        stacks = [
            tuple(_with_lines(functions[number], own, frame_of))
            for number, own in zip(numbers.tolist(), positions, strict=True)
        ]
        return stacks, np.arange(len(stacks))


def _frame(path: bytes, symbol: bytes) -> Frame:
    """JIT code lies in a binary after perf inject."""
    if not is_jit_code(path):
        return Frame(method_in(path, _TEMPLATES_END.sub(b"> ", demangled(symbol))), Code.NATIVE)
    return (
        Frame(Method(symbol.decode(errors="replace")), Code.JIT)
        if symbol
        else IN_ANONYMOUS_MEMORY[0]
    )


def _with_lines(
    function: Frame, positions: Sequence[dwarf.Position], frame_of: Callable[[str], Frame]
) -> Iterator[Frame]:
    """An inlined function without a name counts as a part of its caller's line."""
    (_, file, line), *inlined = positions or [dwarf.Position("", "", 0)]
    yield function._replace(file=file, line=line)
    for name, file, line in inlined:
        if name:
            yield frame_of(name)._replace(code=Code.INLINED_NATIVE, file=file, line=line)
