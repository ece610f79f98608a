"""The rules for code in binaries: from their unwind tables, or else from their instructions."""

import os
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from elfgen.layouts import SectionType
from jitinject.codemap.binaries.finder import BinaryFinder
from jitinject.formats.elf import MAGIC, ElfFile, Symbols
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.machines import rules
from jitinject.machines.architecture import Architecture, Text, Tracer
from jitinject.machines.rules import Ending, Rule, Stop
from jitinject.samples.unwinding.unwind_table import UnwindTable
from jitinject.support.arrays import Ints
from jitinject.support.errors import Unavailable

CODE_AT_ONCE = 256 << 10
CODE_AROUND = 64 << 10
"""Code without a table is read in pieces, which overlap so that a function lies in one of them."""
START_SIZE = 80
"""The code at an entry point, which in the loader has no table, takes fewer bytes."""


class Binary:
    """All places are offsets in its file, which is read when a stack first reaches it."""

    is_patched = False

    def __init__(
        self, binaries: BinaryFinder, machine: Architecture, mapping: Mapping, pid: int
    ) -> None:
        self.path = os.fsdecode(mapping.name)
        self.is_missing = False
        """Whether it was needed, and could not be read."""
        self._content = partial(binaries.content, mapping, pid)
        self._machine = machine
        self._name = os.fsdecode(os.path.basename(mapping.path))
        self._tracers: dict[int, Tracer] = {}

    @cached_property
    def _table(self) -> UnwindTable | None:
        for file in self._content():
            if file.read(0, len(MAGIC)) != MAGIC:
                return None
            with suppress(Unavailable):
                return UnwindTable(file, self._machine)
        self.is_missing = True
        return None

    def rule_at(self, offset: int, stop: Stop, thorough: bool) -> Rule:
        is_call = stop != Stop.INTERRUPTED
        if table := self._table:
            rule = table.rule_at(offset - is_call)  # A call can be a function's last instruction.
            if rule and not thorough:
                has_no_sp = stop == Stop.CALLED_BY_POINTER
                return (
                    rules.from_frame_pointer(rule, self._machine.frame_pointer)
                    if has_no_sp
                    else rule
                )
            if not rule and 0 <= table.entry <= offset < table.entry + START_SIZE:
                return rules.OUTERMOST
        elif self.is_missing:
            return Rule(ending=Ending.NO_BINARY)
        elif is_call and not thorough:
            return self._machine.by_frame_pointer
        tracer, start = self._tracer_at(offset)
        if is_call and tracer.starts_a_stack(offset - start):
            return rules.OUTERMOST
        return tracer.guess(offset - start, stop, thorough)

    def text_at(self, offset: int) -> Text | None:
        tracer, start = self._tracer_at(offset)
        return Text(tracer.code, start) if tracer.code else None

    def function_at(self, offset: int) -> range | None:
        return self._table.function_at(offset) if self._table else None

    def label(self, offset: int) -> str:
        for symbols, starts in self._functions:
            around = (starts <= offset) & (offset < starts + symbols.rows["size"].astype(np.int64))
            for name in symbols.rows["name"][around][:1].tolist():
                return f"{symbols.name_at(name)} in {self._name}"
        return self._name

    def _tracer_at(self, offset: int) -> tuple[Tracer, int]:
        """For the code around an offset; and where that code begins."""
        start = max(offset - offset % CODE_AT_ONCE - CODE_AROUND, 0)
        if start not in self._tracers:
            size = CODE_AT_ONCE + 2 * CODE_AROUND
            self._tracers[start] = self._machine.tracer(
                b"".join(file.read(start, size) for file in self._content())
            )
        return self._tracers[start], start

    @cached_property
    def _functions(self) -> list[tuple[Symbols, Ints]]:
        found = []
        for file in self._content() if self._table else ():
            elf = ElfFile(file)
            for kind in (SectionType.SYMTAB, SectionType.DYNSYM):
                symbols = elf.symbols(kind).functions()
                found.append((symbols, elf.offsets_of(symbols.rows["value"].astype(np.int64))))
        return found
