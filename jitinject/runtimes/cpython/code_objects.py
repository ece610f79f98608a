"""The code objects of one process: by their address, or by that of one of their instructions.

Their addresses are reused, so one that we know is checked again whenever it is needed.
"""

import struct
import time
from bisect import bisect_right
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from jitinject.formats.read_frames import FrameLog
from jitinject.runtimes.cpython import line_tables
from jitinject.runtimes.cpython.layouts import FRAME_HEAD, FRAME_WORDS, WIDE_TEXT, Layout
from jitinject.runtimes.cpython.line_tables import UNIT
from jitinject.runtimes.reading import Subject

LONGEST_TEXT = 4096
LONGEST_CODE = 4 << 20
MOST_KNOWN = 100_000
MOST_COPIES = 1024
SEARCHED = (2 << 10, 64 << 10)
"""So far before an instruction, its object's head is looked for."""
PAGE = 4096
PAGE_BITS = 12
ENCODINGS = {1: "latin-1", 2: "utf-16", 4: "utf-32"}
SHIMS = ("__init__", "<interpreter trampoline>", "<shim>")
"""The files of code that the interpreter puts between frames."""

_word = struct.Struct("=Q").unpack_from
_int = struct.Struct("=i").unpack_from
_decoded = lru_cache(4096)(line_tables.decoded)


class Types(NamedTuple):
    """The addresses of these type objects."""

    code: int
    text: int
    bytes: int


@dataclass(eq=False)
class Code:
    address: int
    head: tuple[int, ...]
    """The fields that never change."""
    name: str
    file: str
    start: int
    size: int
    """Of its bytecode."""
    frame_size: int
    table: bytes
    function: tuple[str, str, int] = field(init=False)
    checked: int = 0
    named: int = 0
    """The rounds in which its head, and its names, were last compared."""
    lines: dict[int, int] = field(default_factory=dict)
    """By offset, the numbers of lines in the log."""
    copies: list[int] = field(default_factory=list)
    learned: int = field(default_factory=time.monotonic_ns)


class CodeObjects:
    def __init__(self, subject: Subject, layout: Layout, types: Types, log: FrameLog) -> None:
        self._read = subject.read
        self._layout = layout
        self._types = types
        self._log = log
        self._known: dict[int, Code] = {}
        self._by_page: dict[int, dict[int, Code]] = {}
        """By the start of their bytecode."""
        self._head_size = max(layout.bytecode, layout.lines) + 8
        fields = layout.type, layout.name, layout.file, layout.lines
        self._places = (*fields, layout.bytecode if layout.minor == 10 else layout.size)
        self.round = 1
        """A code object is checked once in each."""

    def forked(self, child: Subject) -> "CodeObjects":
        """What is known of the parent is checked in the child like anything else."""
        own = copy(self)
        own._read = child.read
        own._known = dict(self._known)
        own._by_page = {}
        own.round = self.round + (child.pid << 40)
        return own

    def at(self, address: int, thorough: bool = False) -> Code | None:
        """With `thorough`, a known one must still have its name, not only its name's address."""
        known = self._known.get(address)
        if known and self.round == (known.named if thorough else known.checked):
            return known
        data = self._read(address, self._head_size)
        if len(data) < self._head_size:  # The process may have ended.
            return known
        head = (
            *(_word(data, at)[0] for at in self._places),
            _int(data, self._layout.first_line)[0],
        )
        if head[0] != self._types.code:
            return None
        if known and known.head == head and (not thorough or self._has_its_names(known)):
            known.checked = self.round
            known.named = self.round if thorough else known.named
            if known.start >> PAGE_BITS not in self._by_page:
                self._index(known, known.start)
            return known
        return self._learned(address, head, data)

    def line(self, code: Code, offset: int) -> int:
        """Returns its number in the log."""
        if (number := code.lines.get(offset)) is None:
            ends, lines = _decoded(code.table, code.head[-1], self._layout.minor)
            line = lines[min(bisect_right(ends, offset), len(lines) - 1)] or code.head[-1]
            number = code.lines[offset] = self._log.line(code.function[0], code.file, line)
        return number

    def offset_in(self, code: Code, instruction: int) -> int | None:
        """An instruction pointer may stand just before the first one, or after the last."""
        if -UNIT <= instruction - code.start <= code.size:
            return instruction - code.start
        for _ in range(2 * bool(self._layout.copies)):
            for start in code.copies:
                if 0 <= instruction - start <= code.size:
                    return instruction - start
            self._find_copies(code)
        return None

    def known_around(self, instruction: int) -> tuple[Code, int] | None:
        """Returns the code and the offset. One that lies inside another has taken its place."""
        for start, known in sorted(self._by_page.get(instruction >> PAGE_BITS, {}).items())[::-1]:
            is_inside = 0 <= instruction - start <= known.size
            if is_inside and self.at(known.address, thorough=True) is known:
                return known, instruction - start
        return None

    def found_around(self, instruction: int, hints: Iterable[int]) -> tuple[Code, int] | None:
        """`hints` may be the addresses of its object or frame."""
        for address in self._candidates(instruction, hints):
            code = self.at(address)
            if code and (offset := self.offset_in(code, instruction)) is not None and offset >= 0:
                return code, offset
        return None

    def _candidates(self, instruction: int, hints: Iterable[int]) -> Iterable[int]:
        layout = self._layout
        mark = struct.pack("=Q", self._types.code)
        for distance in SEARCHED if layout.minor > 10 else ():
            if (place := (data := self._before(instruction, distance)).rfind(mark)) >= 0:
                yield instruction - len(data) + place - layout.type
                break
        if layout.minor == 10 or layout.copies:  # The bytecode lies apart from its object.
            for hint in hints:
                if hint > PAGE and hint % 8 == 0:
                    yield hint
                    yield from (one & ~3 for one in self._words(hint + layout.code, 1))

    def _before(self, address: int, size: int) -> bytes:
        """Returns less if the memory begins later."""
        while size >= PAGE and len(data := self._read(address - size, size)) < size:
            size //= 2
        if size < PAGE and len(data := self._read(address - size, size)) < size:
            data = self._read(address - address % PAGE, address % PAGE)
        return data

    def _learned(self, address: int, head: tuple[int, ...], data: bytes) -> Code | None:
        layout = self._layout
        _, name_at, file_at, table_at, last, first_line = head
        name, file, table = self._text(name_at), self._text(file_at), self._bytes(table_at)
        start, size = address + layout.bytecode, UNIT * last
        if layout.minor == 10:
            start, size = last + layout.bytes, sum(self._words(last + layout.size, 1))
        if name is None or file is None or table is None or not 0 < size <= LONGEST_CODE:
            return None
        words = sum(_int(data, layout.first_line + at)[0] for at in FRAME_WORDS)
        code = Code(address, head, name, file, start, size, FRAME_HEAD + 8 * words, table)
        code.function, code.checked = (f"py::{name}:{file}", file, first_line), self.round
        if len(self._known) > MOST_KNOWN:
            self._known.clear()
            self._by_page.clear()
        self._known[address] = code
        self._index(code, start)
        return code

    def _index(self, code: Code, start: int) -> None:
        for page in range(start >> PAGE_BITS, (start + code.size >> PAGE_BITS) + 1):
            self._by_page.setdefault(page, {})[start] = code

    def _find_copies(self, code: Code) -> None:
        """The first is its own bytecode. A dead object's array may be another's by now."""
        for array in self._words(code.address + self._layout.copies, 1):
            count = min(sum(self._words(array, 1)), MOST_COPIES)
            copies = list(filter(None, self._words(array + 8, count)))
            code.copies = copies if copies[:1] == [code.start] else []
            for start in code.copies:
                self._index(code, start)

    def _has_its_names(self, code: Code) -> bool:
        return (self._text(code.head[1]), self._text(code.head[2])) == (code.name, code.file)

    def _words(self, address: int, count: int) -> list[int]:
        data = self._read(address, 8 * count)
        return memoryview(data).cast("Q").tolist() if len(data) == 8 * count else []

    def _text(self, address: int) -> str | None:
        layout = self._layout
        data = self._read(address, layout.ascii_text + 160)
        if len(data) < layout.ascii_text or _word(data, layout.type)[0] != self._types.text:
            return None
        state = _word(data, layout.text_state)[0] >> (8 if layout.copies else 2)
        width, is_compact, is_ascii = state & 7, state & 8, state & 16
        start = layout.ascii_text + (0 if is_ascii else WIDE_TEXT.get(layout.minor, 16))
        length = _word(data, layout.text_length)[0]
        if not is_compact or width not in ENCODINGS or length > LONGEST_TEXT:
            return None
        end = start + width * length
        data = data if end <= len(data) else self._read(address, end)
        return data[start:end].decode(ENCODINGS[width], "replace") if end <= len(data) else None

    def _bytes(self, address: int) -> bytes | None:
        layout = self._layout
        data = self._read(address, layout.bytes)
        if len(data) < layout.bytes or _word(data, layout.type)[0] != self._types.bytes:
            return None
        size = _word(data, layout.size)[0]
        return self._read(address + layout.bytes, size) if size <= LONGEST_CODE else None
