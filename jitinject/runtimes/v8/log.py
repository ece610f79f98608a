"""Reads V8's log, which says for each piece of code where in which scripts its bytes come from.

    code-creation,JS,13,TIME,ADDRESS,SIZE,total /srv/shop.js:10:15,FUNCTION,*
    script-source,SCRIPT,NAME,TEXT
    code-source-info,ADDRESS,SCRIPT,START,END,C0O230C214O197I0,F0O296F1O205I0,S0x1f00S0x2e80
    sfi-move,FROM,TO

`C`, `O` and `I` are an offset in the code, the offset in a script's text, and the inlining that it
lies in. Each `F` is an inlining: which of the functions `S` was inlined, the offset of its call,
and the inlining that the call lies in. A function is known by its address, which the garbage
collector changes, so the addresses are resolved while the log is read in order. The positions and
the texts stay on disk until a sample needs them.
"""

import re
import warnings
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jitinject.runtimes.origins import LARGEST_TEXT
from jitinject.runtimes.v8.script_text import ScriptText, as_utf8
from jitinject.support.source import CHUNK, Source

DEEPEST = 128
"""Inlinings that lie more deeply in one another are taken to go round in a circle."""
LONGEST_NAME = 4096
"""V8 cuts the names in its dump at this length."""

_CREATION = re.compile(
    rb"code-creation,\w+,-?\d+,\d+,0x(?P<address>[0-9a-f]{1,16}),(?P<size>\d{1,10}),"
    rb"(?P<name>.*):(?P<line>-?\d{1,10}):(?P<column>-?\d{1,10}),0x(?P<function>[0-9a-f]+),[^,]*+"
)
_SOURCE_INFO = re.compile(
    rb"code-source-info,0x(?P<address>[0-9a-f]+),(?P<script>\d+),(?P<start>-?\d{1,10}),-?\d+,"
    rb"(?P<tables>[-COI\d]*+,[-FOI\d]*+),(?P<functions>[S0-9a-fx]*+)"
)
_SCRIPT = re.compile(rb"script-source,(?P<script>\d+),(?P<name>[^,]*+),")
_MOVE = re.compile(rb"sfi-move,0x(?P<old>[0-9a-f]+),0x(?P<new>[0-9a-f]+)")
_POSITION = re.compile(rb"(\d{0,10})O(-?\d{1,10})(?:I(\d{1,10}))?")
_NO_NAME = b"<unknown>"


class LogExtent(NamedTuple):
    offset: int
    size: int


class Script(NamedTuple):
    written_name: bytes
    """With the log's escapes; empty for evaluated code."""
    text: LogExtent | None
    """None if it is too large."""


@dataclass(eq=False, slots=True)
class LoggedFunction:
    """A function of the program. One without a script was compiled before the log began."""

    script: Script | None = None
    name: bytes = b""
    start: int = 0
    """Its offset in the script's text."""
    line: int = 0
    column: int = 0


class LoggedCode(NamedTuple):
    """One compilation of a function."""

    function: LoggedFunction
    tables: LogExtent
    inlined: Sequence[LoggedFunction]
    line: int
    column: int
    """As in the name of this code. For a top level from a cache, V8 first gives a wrong column."""


class Position(NamedTuple):
    function: LoggedFunction
    offset: int | None
    """In the text of the function's script."""


class DamagedTables(Exception):
    """The positions of a piece of code contradict each other."""


class V8Log:
    def __init__(self, file: Source) -> None:
        self.file = file
        self._scripts: dict[bytes, Script] = {}
        self._functions: dict[bytes, LoggedFunction] = {}
        # Many Workers compile a million times, so a compilation is only a row, in order of time.
        self._rows = array("q")
        self._compiled: list[LoggedFunction] = []
        self._inlined: dict[int, list[LoggedFunction]] = {}
        created = None
        for offset, line, is_whole in _lines(file):
            if line.startswith(b"code-creation,"):
                created = _CREATION.fullmatch(line) if len(line) < 8 * LONGEST_NAME else None
            elif info := _SOURCE_INFO.fullmatch(line):
                if created and created["address"] == info["address"]:
                    self._add_code(created, info, offset)
            elif script := _SCRIPT.match(line):
                text = LogExtent(offset + script.end(), len(line) - script.end())
                name = b"" if script["name"] == _NO_NAME else script["name"]
                self._scripts[script["script"]] = Script(name, text if is_whole else None)
            elif move := _MOVE.fullmatch(line):
                self._functions[move["new"]] = self._functions.pop(move["old"], LoggedFunction())
        self._functions.clear()
        self._table = np.frombuffer(self._rows, np.int64).reshape(-1, 6)
        self.addresses, self.sizes = self._table.T[:2]

    def code(self, row: int) -> LoggedCode:
        *_, offset, size, line, column = self._table[row].tolist()
        inlined = self._inlined.get(row, ())
        return LoggedCode(self._compiled[row], LogExtent(offset, size), inlined, line, column)

    def text(self, script: Script) -> ScriptText | None:
        """Returns a script as it was compiled."""
        return script.text and ScriptText(_unescaped(self.file.read(*script.text)))

    def tables(self, code: LoggedCode) -> "Tables":
        return Tables(code, self.file.read(*code.tables))

    def _add_code(self, created: re.Match[bytes], info: re.Match[bytes], offset: int) -> None:
        script = self._scripts.get(info["script"])
        if not script or not created["name"].endswith(suffix := b" " + script.written_name):
            return
        name = created["name"].removesuffix(suffix)
        start = int(info["start"])
        function = self._functions.get(created["function"])
        # Node's own functions can be inlined before they are first logged, and never die.
        is_awaited = function and not function.script and script.written_name.startswith(b"node:")
        is_known = function and (function.script, function.start) == (script, start)
        if not function or not (is_awaited or (is_known and function.name == name)):
            function = self._functions[created["function"]] = LoggedFunction()
        function.script = script
        function.name = name
        function.start = start
        function.line = int(created["line"])
        function.column = int(created["column"])
        if inlined := info["functions"].split(b"S0x")[1:]:
            functions = [self._functions.setdefault(one, LoggedFunction()) for one in inlined]
            self._inlined[len(self._compiled)] = functions
        self._compiled.append(function)
        first, end = info.span("tables")
        place = int(created["address"], 16) % 2**63, int(created["size"])
        self._rows.extend((*place, offset + first, end - first, function.line, function.column))


class Tables:
    """The positions and inlinings of one piece of code. Only those asked for are decoded."""

    def __init__(self, code: LoggedCode, written: bytes) -> None:
        positions, _, inlinings = written.partition(b",")
        self._code = code
        self._positions = positions.split(b"C")[1:]
        self._inlinings = inlinings.split(b"F")[1:]

    def row_at(self, code_offset: int) -> int:
        """Returns the row that holds for a byte of the code; -1 before the first."""
        return bisect_right(self._positions, code_offset, key=lambda row: _decoded(row)[0] or 0) - 1

    def stack(self, row: int) -> list[Position]:
        """Returns the functions at a row, from the innermost outwards. Raises `DamagedTables`."""
        outermost = self._code.function
        if row < 0:
            return [Position(outermost, outermost.start if self._positions else None)]
        _, offset, inlining = _decoded(self._positions[row])
        stack: list[Position] = []
        while inlining is not None:
            if inlining >= len(self._inlinings) or len(stack) >= DEEPEST:
                raise DamagedTables
            number, call, inlining = _decoded(self._inlinings[inlining])
            if number is not None and number >= len(self._code.inlined):
                raise DamagedTables
            # V8 leaves the number out where a function is inlined into itself.
            stack.append(
                Position(outermost if number is None else self._code.inlined[number], offset)
            )
            offset = call
        return [*stack, Position(outermost, offset)]


def script_name(script: Script) -> bytes:
    """Returns a script's name as V8's dump spells it."""
    return as_utf8(_unescaped(script.written_name[: 6 * LONGEST_NAME]))


def _decoded(row: bytes) -> tuple[int | None, int | None, int | None]:
    """Returns the three numbers of a position or an inlining. An offset of -1 is no offset."""
    if not (found := _POSITION.fullmatch(row)):
        raise DamagedTables
    first, offset, inlining = (
        int(one) if one and one[:1] != b"-" else None for one in found.groups()
    )
    return first, offset, inlining


def _unescaped(written: bytes) -> str:
    """Undoes V8's escapes of commas and of all beyond printable ASCII, which are like Python's."""
    with warnings.catch_warnings(action="ignore"):  # about unknown escapes, in a damaged log
        return written.decode("unicode_escape", errors="replace")


def _lines(file: Source) -> Iterator[tuple[int, bytes, bool]]:
    """Yields each finished line with its offset, and whether it is whole or just its beginning."""
    start = 0
    pieces: list[bytes] = []
    for at in range(0, file.size, CHUNK):
        first, *others = file.read(at, CHUNK).split(b"\n")
        size = at + len(first) - start
        pieces = [*pieces, first] if size <= LARGEST_TEXT else [b"".join(pieces[:2])]
        if not others:
            continue
        yield start, b"".join(pieces), size <= LARGEST_TEXT
        start += size + 1
        for line in others[:-1]:
            yield start, line, True
            start += len(line) + 1
        pieces = [others[-1]]
