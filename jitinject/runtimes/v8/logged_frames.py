"""Gives V8's code its inlined frames, by finding each load of a dump in the process's logs."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from jitinject.formats.jitdump.code import CodeFile
from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.origins import Origins
from jitinject.runtimes.v8 import node
from jitinject.runtimes.v8.log import DamagedTables, LoggedCode, V8Log
from jitinject.runtimes.v8.log_finder import V8Logs
from jitinject.runtimes.v8.scripts import LoggedScripts, SourceFrame
from jitinject.runtimes.v8.switches import FOR_A_LOG
from jitinject.support.arrays import Ints, among, groups, joined
from jitinject.support.arrays.repeats import mixed
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notice, notice
from jitinject.support.store.files import Identity

UNCUT_NAME = 500
"""V8 can cut a longer name in its dump, so only so much of it is compared with the log's."""
MOST_SKIPPED = 8
"""A log can begin later than the dump, and lack so many of the loads at one address."""

HOW_TO_LOG = (
    "Record with `jitinject record` and without flags for V8, or give Node the flags "
    f"{' '.join(FOR_A_LOG)} as well, and keep its isolate-*-v8.log beside the dump."
)
_EFFECT = (
    "Inlined functions count as their callers, and their lines show under the caller's file. "
    "Code that a loader compiled in memory has the lines of the compiled text. "
)
_OPTIMIZED = re.compile(rb"(?:JS|LazyCompile|Function):o?[+*]")
_OF_NODE = re.compile(rb" node:[\w/]+(:\d+){1,2}$")


class ParsedLogs:
    """Parses each log once, since a process's dump and its perf map both ask for it."""

    def __init__(self, finder: V8Logs, warn: Callable[[Notice], None]) -> None:
        self._finder = finder
        self._warn = warn
        self._parsed: dict[Identity, V8Log | None] = {}
        self._scripts = cache(LoggedScripts)

    def frames_of(self, file: CodeFile, dump: str, pid: int, origins: Origins) -> "LoggedFrames":
        return LoggedFrames(file, dump, self._of(dump, pid), self._scripts(origins), self._warn)

    def _of(self, code_file: str, inner_pid: int) -> list[V8Log]:
        """Returns the logs of a process that have positions in them, the oldest first."""
        candidates = self._finder.of(code_file, inner_pid)
        for found in candidates:
            if found.identity not in self._parsed:
                self._parsed[found.identity] = None
                try:
                    self._parsed[found.identity] = V8Log(self._finder.files.hold(found))
                except Unavailable as reason:
                    self._warn(_unused(f"{found.name} cannot be read: {reason}"))
        logs = [self._parsed[found.identity] for found in candidates]
        return [log for log in logs if log and len(log.addresses)]


def _unused(detail: str) -> Notice:
    return notice(Kind.UNUSED_LOG, detail, _EFFECT + HOW_TO_LOG)


class LoggedFrames:
    """The frames of one dump or perf map.

    V8 writes a piece of code to all of them at once, with the same address, size and name.
    """

    def __init__(
        self,
        file: CodeFile,
        label: str,
        logs: list[V8Log],
        scripts: LoggedScripts,
        warn: Callable[[Notice], None],
    ) -> None:
        """`label` names the process's dump in warnings, so that its perf map adds no second one."""
        self._file = file
        self._label = label
        self._logs = logs
        self._scripts = scripts
        self._warn = warn
        logged = joined([mixed(log.addresses, log.sizes) for log in logs])
        self._rows = np.argsort(logged, kind="stable")
        self._places = logged[self._rows]
        self._first_rows = [0, *accumulate(len(log.addresses) for log in logs)]

    def stacks(self, loads: Ints, offsets: Ints) -> Iterator[tuple[list[int], list[SourceFrame]]]:
        """Yields questions that have the same frames, and those from the innermost outwards.

        Question `i` is about the byte `offsets[i]` of `loads[i]`. Code that no log has is left out.
        """
        asked = list(groups(loads))
        names = self._file.names([load for load, _ in asked])
        for (load, questions), name in zip(asked, names, strict=True):
            if logged := self._logged(load, name):
                try:
                    yield from list(self._stacks_in(*logged, questions, offsets[questions]))
                except DamagedTables:
                    self._warn(_unused(f"{logged[0].file.name} has positions that cannot be read"))
            elif _OPTIMIZED.match(name) and not _OF_NODE.search(name):
                self._warn(self._lack)

    def _stacks_in(
        self, log: V8Log, code: LoggedCode, questions: Ints, offsets: Ints
    ) -> Iterator[tuple[list[int], list[SourceFrame]]]:
        tables = log.tables(code)
        rows = np.array([tables.row_at(offset) for offset in offsets.tolist()])
        for row, own in groups(rows):
            frames = (self._scripts.frame(log, position) for position in tables.stack(row))
            yield questions[own].tolist(), [frame for frame in frames if frame]

    def _logged(self, load: int, name: bytes) -> tuple[V8Log, LoggedCode] | None:
        """Finds a load in the logs. Code that took an equal one's place is told by its order."""
        place = mixed(self._file.addresses[load : load + 1], self._file.sizes[load : load + 1])
        first, end = self._places.searchsorted([place[0], place[0] + 1]).tolist()
        if end - first > 1:
            end = min(first + int(self._turns[load]) + 1, end)
        stable = node.stable_name(name)
        for row in self._rows[max(end - 1 - MOST_SKIPPED, first) : end][::-1].tolist():
            number = bisect_right(self._first_rows, row) - 1
            log = self._logs[number]
            code = log.code(row - self._first_rows[number])
            beginning = b"JS:" + on_one_line(code.function.name) + b" "
            is_cut = len(name) > UNCUT_NAME
            places = b":%d:%d" % (code.line, code.column), b":%d" % code.line  # Node 18's
            has_place = is_cut or stable.endswith(places)
            if stable.startswith(beginning[:UNCUT_NAME]) and has_place:
                return log, code
        return None

    @cached_property
    def _turns(self) -> Ints:
        """For each load, the number of earlier loads with its address and size."""
        places = mixed(self._file.addresses, self._file.sizes)
        order = np.argsort(places, kind="stable")
        turns = np.empty_like(order)
        turns[order] = np.arange(len(order)) - places[order].searchsorted(places[order])
        return turns

    @cached_property
    def _lack(self) -> Notice:
        """The warning about optimised code that is in no log."""
        places = mixed(self._file.addresses, self._file.sizes)
        if self._logs and not among(places, self._places).any():
            name = self._logs[0].file.name
            return _unused(f"{name} is cut off, or is from another run than {self._label}")
        lack = "V8's logs lack some of the code in" if self._logs else "there is no log of V8 for"
        detail = f"{lack} {self._label}, so it is not known what was inlined"
        return notice(Kind.NO_INLINED_FRAMES, detail, _EFFECT + HOW_TO_LOG)
