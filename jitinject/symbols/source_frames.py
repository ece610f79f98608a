"""Finds the methods that a byte of JIT code belongs to, each with its file and line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump import inlined
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.runtime import LoggedFrames
from jitinject.support.arrays import Array, Ints, heads, joined
from jitinject.symbols.functions import FunctionReader

NO_FILE = -1
OFFSET_BITS = 32


class SourceFrames(NamedTuple):
    """One row for each frame; those of one question come from the innermost outwards."""

    questions: Ints
    methods: Ints
    files: Ints
    lines: Ints


class Sources:
    """Numbers the methods, by their stable names, and the files of all that it is asked about."""

    def __init__(self) -> None:
        self.methods: dict[bytes, int] = {}
        self.paths: dict[bytes, int] = {}
        self._known: dict[tuple[FunctionReader, bytes], int] = {}

    def frames(self, reader: FunctionReader, loads: Ints, offsets: Ints) -> SourceFrames:
        """Answers each question `i`, about the byte `offsets[i]` of `loads[i]`. Loads ascend."""
        reader.note_if_without_inlined_frames()
        parts = []
        rest = np.arange(len(loads))
        if reader.logged:
            found = self._logged(reader.logged, loads, offsets)
            parts.append(found)
            rest = np.delete(rest, found.questions)
        if isinstance(reader.file, Dump) and len(rest):
            found = self._inlined(reader, reader.file, loads[rest], offsets[rest])
            parts.append(found._replace(questions=rest[found.questions]))
            rest = np.delete(rest, found.questions)
        if len(rest):
            found = self._plain(reader, loads[rest], offsets[rest])
            parts.append(found._replace(questions=rest))
        return SourceFrames(*(joined(list(column)) for column in zip(*parts, strict=True)))

    def _logged(self, logged: LoggedFrames, loads: Ints, offsets: Ints) -> SourceFrames:
        """Returns the frames of the questions whose load is in a log."""
        rows = []
        for questions, frames in logged.stacks(loads, offsets):
            numbered = [
                (self._number(method), self._file(path), line) for method, path, line in frames
            ]
            rows += [(question, *frame) for question in questions for frame in numbered]
        return SourceFrames(*np.array(rows, np.int64).reshape(-1, 4).T)

    def _inlined(
        self, reader: FunctionReader, dump: Dump, loads: Ints, offsets: Ints
    ) -> SourceFrames:
        """Returns the frames of the questions whose load has a sound record of inlined frames."""
        different = loads[heads(loads)]
        records = dump.inlined_frames(different)
        found = inlined.frames_at(records, different.searchsorted(loads), offsets, dump.layouts)
        has_record = dump.index.inlined_frames_of[different] != inlined.NONE
        reader.note_bad_inlined_frames(different[has_record & ~found.sound])

        methods, files = np.full((2, len(found.strings) + 1), NO_FILE)
        names = _used(found.names, len(methods))
        paths = _used(found.files, len(files))
        methods[names] = [self._method(reader, found.strings[one]) for one in names]
        files[paths] = self._files([found.strings[one] for one in paths])
        lines = found.lines.astype(np.int64)
        return SourceFrames(found.questions, methods[found.names], files[found.files], lines)

    def _plain(self, reader: FunctionReader, loads: Ints, offsets: Ints) -> SourceFrames:
        """Returns one frame for each question: its load's name, and the line entry in force."""
        different = loads[heads(loads)]
        asked = different.searchsorted(loads)
        functions = reader.read_whole(different)
        methods = np.array([self._number(function.name) for function in functions])

        tables = [(number, one.lines) for number, one in enumerate(functions) if one.lines]
        of_row = np.repeat([n for n, _ in tables], [len(one.offsets) for _, one in tables])
        starts = joined([np.asarray(table.offsets) for _, table in tables])
        lines = joined([np.asarray(table.numbers) for _, table in tables])
        files = joined([self._files(table.paths)[np.asarray(table.files)] for _, table in tables])
        rows = np.flatnonzero((starts >= 0) & (starts < 1 << OFFSET_BITS))
        keys = of_row[rows].astype(np.int64) << OFFSET_BITS | starts[rows]
        ascending = np.argsort(keys, kind="stable")

        # Row 0 stands for no entry.
        keys = np.append(-1, keys[ascending])
        rows = rows[ascending]
        in_force = keys.searchsorted(asked << OFFSET_BITS | offsets, "right") - 1
        in_force[keys[in_force] >> OFFSET_BITS != asked] = 0
        files = np.append(NO_FILE, files[rows])
        lines = np.append(0, lines[rows])
        return SourceFrames(np.arange(len(loads)), methods[asked], files[in_force], lines[in_force])

    def _method(self, reader: FunctionReader, written: bytes) -> int:
        if (reader, written) not in self._known:
            self._known[reader, written] = self._number(reader.name(on_one_line(written)))
        return self._known[reader, written]

    def _number(self, name: bytes) -> int:
        return self.methods.setdefault(name, len(self.methods))

    def _file(self, path: bytes) -> int:
        return self.paths.setdefault(path, len(self.paths)) if path else NO_FILE

    def _files(self, paths: Sequence[bytes]) -> Array:
        return np.array([self.paths.setdefault(path, len(self.paths)) for path in paths], int)


def _used(numbers: Ints, count: int) -> list[int]:
    """Returns the different numbers except `NONE`, which falls into the spare last place."""
    is_used = np.zeros(count, np.bool_)
    is_used[numbers] = True
    used: list[int] = np.flatnonzero(is_used[:-1]).tolist()
    return used
