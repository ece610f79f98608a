"""Reads selected loads from their dump or perf map, as functions for `elfgen`."""

import os
from dataclasses import replace
from functools import cached_property

import numpy as np

from elfgen import Function, Lines, Machine, Target
from jitinject import runtimes
from jitinject.arrays import Array
from jitinject.jitdump import lines
from jitinject.jitdump.code import Body
from jitinject.jitdump.dump import Dump
from jitinject.jitdump.lines import LineTable
from jitinject.jitdump.perfmap import PerfMap
from jitinject.perfdata import features
from jitinject.perfdata.layouts import Feature
from jitinject.perfdata.recording import Recording

NAMELESS = b"[code without a name]"

_ARCHITECTURES = (
    (("x86_64",), Machine.X86_64, 64),
    (("i386", "i486", "i586", "i686"), Machine.X86, 32),
    (("aarch64", "arm64"), Machine.AARCH64, 64),
    (("arm",), Machine.ARM, 32),
    (("riscv32",), Machine.RISCV, 32),
    (("riscv",), Machine.RISCV, 64),
    (("ppc64",), Machine.PPC64, 64),
    (("ppc",), Machine.PPC, 32),
    (("s390",), Machine.S390, 64),
)


def host_of(recording: Recording) -> Target:
    """The recording's processor; ours, if it does not say."""
    name = features.text(recording.features, Feature.ARCH) or os.uname().machine
    for prefixes, machine, bits in _ARCHITECTURES:
        if name.startswith(prefixes):
            return Target(machine, recording.order == ">", bits)
    return Target(0, recording.order == ">")


class FunctionReader:
    def __init__(self, file: Dump | PerfMap, host: Target) -> None:
        self.file, self.target = file, host
        self.bad_lines = 0
        """So many functions have lost their lines."""
        if isinstance(file, Dump):
            machine = file.machine if 0 < file.machine < 1 << 16 else host.machine
            self.target = Target(
                machine, file.big_endian, host.bits if machine == host.machine else None
            )
            self._runtime = runtimes.writer_of(file)

    @cached_property
    def _bias(self) -> int:
        assert isinstance(self.file, Dump)
        return lines.address_bias(self.file, bool(self._runtime and self._runtime.adds_text_offset))

    def read(self, members: Array) -> list[Function]:
        """`members` are rows of a plan, all of this file."""
        loads = members["load"].astype(np.int64)
        bodies = self.file.bodies(loads)
        places = [self.file.addresses[loads], self.file.sizes[loads]]
        places += [members[column] for column in ("skipped", "size", "offset", "column")]
        rows = zip(bodies, self._line_tables(bodies), np.column_stack(places).tolist(), strict=True)
        functions = []
        for (name, code, _, eh_frame), table, (
            address,
            whole,
            skipped,
            size,
            offset,
            column,
        ) in rows:
            own = table and Lines(table.addresses - (address + self._bias), *table[1:])
            if size != whole:
                code, eh_frame = code and code[skipped : skipped + size], b""
                own = own and _from(own, skipped)
            functions.append(Function(name or NAMELESS, size, code, offset, own, eh_frame, column))
        return functions

    def _line_tables(self, bodies: list[Body]) -> list[LineTable | None]:
        if not isinstance(self.file, Dump):
            return [None] * len(bodies)
        records = [lines.entries_of(body.debug_info, self.file.layouts) for body in bodies]
        if mend := self._runtime and self._runtime.mend_lines:
            pairs = zip(bodies, records, strict=True)
            records = [mend(body.name, one) if one.number else one for body, one in pairs]
        tables = lines.parse(records, self.file.layouts)
        self.bad_lines += sum(one.number > 0 for one in records) - sum(map(bool, tables))
        return tables


def _from(table: Lines, skipped: int) -> Lines:
    """The lines of code without its first bytes: the row in force there now comes first."""
    offsets = np.asarray(table.offsets)
    in_force = offsets[(offsets >= 0) & (offsets <= skipped)].max(initial=0)
    return replace(table, offsets=np.where(offsets == in_force, 0, offsets - skipped))
