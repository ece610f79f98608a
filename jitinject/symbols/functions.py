"""Reads selected loads from their dump or perf map, as functions for `elfgen`."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elfgen import Function, Lines, Machine, Target
from jitinject import runtimes
from jitinject.codemap.discovery.catalog import Catalog
from jitinject.formats.jitdump import lines
from jitinject.formats.jitdump.code import Body, CodeFile
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.lines import LineTable
from jitinject.formats.jitdump.listed_lines import ListedLines
from jitinject.formats.perfdata.copied_samples import name_of_machine
from jitinject.formats.perfdata.recording import Recording
from jitinject.runtimes.mangled import demangled
from jitinject.runtimes.runtime import LoggedFrames
from jitinject.support.arrays import Array, Ints, distinct
from jitinject.support.report import Kind, Notice, Notices, notice
from jitinject.symbols.naming import MethodNaming, Namer

NAMELESS = b"[code without a name]"

FUNCTION = np.dtype(
    [
        ("file", "i4"),
        ("load", "i4"),
        ("skipped", "i4"),  # bytes of the code that are left out at its start
        ("size", "i4"),
        ("offset", "i4"),  # from the first code in its ELF file
        ("column", "i4"),
    ]
)
"""A load, or a part of one, at its place in an ELF file."""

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


def _target_of(recording: Recording) -> Target:
    """Returns the recording's processor, or ours if it does not say."""
    name = name_of_machine(recording)
    for prefixes, machine, bits in _ARCHITECTURES:
        if name.startswith(prefixes):
            return Target(machine, recording.order == ">", bits)
    return Target(0, recording.order == ">")


class Loss(NamedTuple):
    """A load whose lines cannot be read."""

    dump: str
    load: int


class Readers:
    """A reader for each dump and perf map, by its number."""

    def __init__(
        self, catalog: Catalog, recording: Recording, notices: Notices, naming: MethodNaming | None
    ) -> None:
        """With `naming`, code is named after its method, whatever the tier and the run."""
        self.target = _target_of(recording)
        self.notices = notices
        self.naming = naming
        self.logs = catalog.logs
        self._catalog = catalog
        self._readers: dict[int, FunctionReader] = {}
        self.losses: set[Loss | Notice] = set()
        """A worker cannot add to the run's notices, so these wait until they are taken."""

    def __getitem__(self, number: int) -> "FunctionReader":
        if number not in self._readers:
            file = self._catalog.files[number]
            pid = self._catalog.pids[number]
            self._readers[number] = FunctionReader(file, pid, self)
        return self._readers[number]

    def dump_of(self, pid: int) -> Dump | None:
        """Returns the dump of a process, if it has one."""
        return next((use.dump for use in self._catalog.dumps if use.process.pid == pid), None)

    def take_losses(self) -> set[Loss | Notice]:
        """Returns the losses since the last call."""
        losses = self.losses.copy()
        self.losses.clear()
        return losses


class FunctionReader:
    """Reads the names, code and lines of one dump or perf map."""

    def __init__(self, file: CodeFile, pid: int, readers: Readers) -> None:
        self.file = file
        self.pid = pid
        self._readers = readers
        self.target = recorded = readers.target
        self.runtime = None if isinstance(file, ListedLines) else runtimes.writer_of(file)
        """The runtime that wrote the file, if its names tell."""
        self._namer = None
        self._is_final = isinstance(file, Dump) and file.is_read_by_us
        if self.runtime and readers.naming and self._is_final:
            self._namer = Namer(self.runtime.stable_name, None)
        elif self.runtime and readers.naming:
            self._namer = readers.naming.namer(self.runtime, pid, readers.losses.add)
        if isinstance(file, Dump):
            misstated = self.runtime and self.runtime.misstates_machine and recorded.machine
            is_true = 0 < file.machine < 1 << 16 and not misstated
            machine = file.machine if is_true else recorded.machine
            self.target = Target(
                machine, file.big_endian, recorded.bits if machine == recorded.machine else None
            )

    @cached_property
    def _bias(self) -> int:
        return runtimes.line_bias(self.file, self.runtime) if isinstance(self.file, Dump) else 0

    @cached_property
    def logged(self) -> LoggedFrames | None:
        """The frames that its runtime's logs give for this file."""
        logs = self.runtime and self._readers.logs.get(self.runtime.name)
        if not logs or not self._namer or not self._namer.origins:
            return None
        dump = self.file if isinstance(self.file, Dump) else self._readers.dump_of(self.pid)
        name, pid = (dump.name, dump.pid) if dump else (self.file.name, self.pid)
        return logs.frames_of(self.file, name, pid, self._namer.origins, self._readers.losses.add)

    def name(self, written: bytes) -> bytes:
        """Returns what viewers are to show for a name in this file."""
        if self._namer:
            written = self._namer.name(written)
        elif isinstance(self.file, ListedLines) and not self._readers.naming:
            written = runtimes.as_interpreted(written)
        # With real addresses, viewers demangle a symbol themselves.
        return (demangled(written) if self._readers.naming else written) or NAMELESS

    def tiers(self, loads: Ints) -> Array:
        """Returns the `Tier` of each load, in any order and with repeats."""
        different = distinct(loads)
        if self.runtime and self.runtime.tier_marks:
            names = self.file.names(different.tolist())
            found = np.array([*map(self.runtime.tier_of, names)], np.uint8)
        else:
            found = self.file.tiers(different)
        return found[different.searchsorted(loads)]

    def note_if_without_inlined_frames(self) -> None:
        if isinstance(self.file, Dump):
            lacks = not len(self.file.index.inlined_frames)
        else:
            lacks = not self._readers.dump_of(self.pid)
        if lacks and self.runtime and (switch := self.runtime.inlining_switch):
            detail = f"{self.file.name} does not say what was inlined"
            advice = (
                "Inlined methods are charged to their callers. "
                f"Record with `jitinject record`, or with {switch}."
            )
            self._readers.losses.add(notice(Kind.NO_INLINED_FRAMES, detail, advice))

    def note_bad_inlined_frames(self, loads: Ints) -> None:
        if len(loads):
            detail = f"{self.file.name} has records of inlined frames that cannot be read"
            advice = "What was inlined into that code is charged to the method that was compiled."
            self._readers.notices.add(Kind.BAD_INLINED_FRAMES, detail, advice, len(loads))

    def read_whole(self, loads: Ints) -> list[Function]:
        wanted = np.zeros(len(loads), FUNCTION)
        wanted["load"] = loads
        wanted["size"] = self.file.sizes[loads]
        return self.read(wanted)

    def read(self, wanted: Array) -> list[Function]:
        """Returns the function for each `FUNCTION` row. All rows must be of this file."""
        loads = wanted["load"].astype(np.int64)
        bodies = self.file.bodies(loads)
        places = [self.file.addresses[loads], self.file.sizes[loads]]
        places += [wanted[column] for column in ("skipped", "size", "offset", "column")]
        rows = zip(
            bodies, self._line_tables(loads, bodies), np.column_stack(places).tolist(), strict=True
        )
        functions = []
        for (name, code, _, eh_frame), table, place in rows:
            address, whole, skipped, size, offset, column = place
            own = table and Lines(
                table.addresses - (address + self._bias), table.numbers, table.files, table.paths
            )
            if size != whole:
                code = code and code[skipped : skipped + size]
                eh_frame = b""
                own = own and _from(own, skipped)
            functions.append(Function(self.name(name), size, code, offset, own, eh_frame, column))
        return functions

    def _line_tables(self, loads: Array, bodies: list[Body]) -> list[LineTable | None]:
        if isinstance(self.file, ListedLines):
            return list(map(self.file.line_table, loads.tolist()))
        if not isinstance(self.file, Dump):
            return [None] * len(bodies)
        records = [lines.entries_of(body.debug_info, self.file.layouts) for body in bodies]
        if mend := not self._is_final and self.runtime and self.runtime.mend_lines:
            pairs = zip(bodies, records, strict=True)
            records = [mend(body.name, one) if one.number else one for body, one in pairs]
        tables = lines.parse(records, self.file.layouts)
        for load, record, table in zip(loads.tolist(), records, tables, strict=True):
            if record.number and not table:
                self._readers.losses.add(Loss(self.file.name, load))
        if self._namer:
            return [table and self._namer.lines(table) for table in tables]
        return tables


def _from(table: Lines, skipped: int) -> Lines:
    """Returns the lines of code that has lost its first bytes. The row in force there is first."""
    offsets = np.asarray(table.offsets)
    in_force = offsets[(offsets >= 0) & (offsets <= skipped)].max(initial=0)
    return replace(table, offsets=np.where(offsets == in_force, 0, offsets - skipped))
