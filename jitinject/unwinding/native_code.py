"""The rules for code in binaries: from their unwind tables, or else from their instructions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from jitinject.binaries import natives
from jitinject.binaries.cache import Cache
from jitinject.binaries.layout import VDSO
from jitinject.errors import Unavailable
from jitinject.perfdata.recording import Recording
from jitinject.perfdata.sideband import Mapping
from jitinject.report import Notices
from jitinject.source import Source
from jitinject.store.files import FileLayer
from jitinject.unwinding import rules, tracing
from jitinject.unwinding.rules import Ending, Rule, Stop
from jitinject.unwinding.unwind_table import UnwindTable

CODE_AT_ONCE = 256 << 10
CODE_AROUND = 16 << 10
"""Code without a table is read in pieces, which overlap so that a function lies in one of them."""
TRACED = 200


class UnwindTables:
    """Reads each binary's table once, when a stack first reaches it."""

    def __init__(self, recording: Recording, files: FileLayer, caches: Sequence[Path]) -> None:
        self._recording = recording
        self._files = files
        self._caches = [None, *map(Cache, caches)]
        self._binaries: dict[tuple[bytes, int, bytes], _Binary] = {}
        self.missing: list[str] = []
        """The names of those that could not be read."""

    def rule_at(self, mapping: Mapping, pid: int, address: int, stop: Stop) -> Rule:
        key = mapping.name, mapping.inode, mapping.build_id
        if key not in self._binaries:
            self._binaries[key] = _Binary(self, mapping, pid)
            if self._binaries[key].is_missing:
                self.missing.append(os.fsdecode(mapping.name))
        return self._binaries[key].rule_at(address - mapping.start + mapping.pgoff, stop)

    def content(self, mapping: Mapping, pid: int) -> Iterator[Source]:
        """Yields the binary once, if it can be found. It is open until the loop goes on."""
        users = natives.users_of([(mapping, pid)], self._recording, with_jit=True)
        for cache in self._caches:
            found = False
            for binary in natives.visit(users, self._recording, self._files, Notices(), cache):
                found = True
                yield binary.content
            if found:
                return
        if mapping.name == VDSO:  # That of another kernel is in no process here.
            yield from self._cached(build_id=next(iter(users)).build_id)

    def _cached(self, build_id: bytes) -> Iterator[Source]:
        paths = (cache.file_of(build_id) for cache in self._caches if cache and build_id)
        if path := next(filter(None, paths), None):
            with suppress(Unavailable), self._files.lend(self._files.find(path)) as file:
                yield file

    def is_other_than_elf(self, mapping: Mapping) -> bool:
        """Whether it is code in another format, as the libraries of .NET are."""
        with suppress(Unavailable), self._files.lend(self._files.find(mapping.path)) as file:
            return file.read(0, 4) != b"\x7fELF"
        return False


class _Binary:
    def __init__(self, binaries: UnwindTables, mapping: Mapping, pid: int) -> None:
        self._content = partial(binaries.content, mapping, pid)
        self._table: UnwindTable | None = None
        self._pieces: dict[int, bytes] = {}
        for file in self._content():
            with suppress(Unavailable):
                self._table = UnwindTable(file)
        self.is_missing = not self._table and not binaries.is_other_than_elf(mapping)

    def rule_at(self, offset: int, stop: Stop) -> Rule:
        if not self._table:
            return Rule(ending=Ending.NO_BINARY) if self.is_missing else rules.FRAME_POINTER
        # A call can be the last instruction of its function.
        rule = self._table.rule_at(offset - (stop != Stop.INTERRUPTED))
        return rule or self._traced(offset, stop)

    def _traced(self, offset: int, stop: Stop) -> Rule:
        """For assembler code and V8's builtins, which mostly keep a frame pointer."""
        start = max(offset - offset % CODE_AT_ONCE - CODE_AROUND, 0)
        if start not in self._pieces:
            size = CODE_AT_ONCE + 2 * CODE_AROUND
            self._pieces[start] = b"".join(file.read(start, size) for file in self._content())
        trace = tracing.rule_by_any_exit if stop == Stop.INTERRUPTED else tracing.rule_by_return
        rule = trace(self._pieces[start], offset - start, TRACED)
        return rule._replace(or_frame_pointer=True) if rule else rules.FRAME_POINTER
