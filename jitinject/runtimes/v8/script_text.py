"""Holds the text of a script, in which positions count as they do in V8 and in source maps."""

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

WORD = r"(?<![\w$#])(?P<word>[\w$#]++)"
_CLASS = re.compile(rf"(?:{WORD}\s*+=\s*+)?\bclass\b\s*(?P<own>[\w$]*)")
_LINE_BREAKS = "\n\r\u2028\u2029"


class ScriptText:
    """A script. Lines and columns count from 0, and offsets and columns count UTF-16 units."""

    def __init__(self, units: str) -> None:
        """`units` has a character for each UTF-16 unit, so two surrogates for an emoji."""
        self.units = units

    @classmethod
    def of_file(cls, content: bytes) -> "ScriptText":
        """Returns the text that Node compiles for a file."""
        text = content.decode("utf-8-sig", errors="replace")
        return cls(text if text.isascii() else as_units(text.encode("utf-16-le")))

    @property
    def line_count(self) -> int:
        return len(self._line_starts)

    def keep_only_lines(self) -> None:
        self._line_starts = self._line_starts
        self.units = ""

    def place(self, offset: int) -> tuple[int, int]:
        """Returns the line and column of an offset."""
        line = max(bisect_right(self._line_starts, offset) - 1, 0)
        return line, offset - self._line_starts[line]

    def offset(self, line: int, column: int) -> int | None:
        """Returns the offset of a place, or None if the text has no such line."""
        return self._line_starts[line] + column if 0 <= line < self.line_count else None

    @cached_property
    def classes(self) -> dict[str, list[int]]:
        """The offsets at which the names of classes stand."""
        places = defaultdict(list)
        for found in _CLASS.finditer(self.units):
            for group in ("word", "own"):
                if found[group]:
                    places[found[group]].append(found.start(group))
        return places

    @cached_property
    def _line_starts(self) -> Sequence[int]:
        units = np.frombuffer(self.units.encode("utf-16-le", "surrogatepass"), "<u2")
        ends_line = np.zeros(len(units), np.bool_)
        for character in _LINE_BREAKS:
            ends_line |= units == ord(character)
        ends_line[:-1] &= (units[:-1] != ord("\r")) | (units[1:] != ord("\n"))
        return array("q", np.append(0, np.flatnonzero(ends_line) + 1).tobytes())


def as_units(utf16: bytes) -> str:
    """Returns a character for each unit, so that surrogates stay apart."""
    units = np.frombuffer(utf16, "<u2").astype("<u4")
    return units.tobytes().decode("utf-32-le", "surrogatepass")


def as_utf8(units: str) -> bytes:
    """Encodes a part of a script's text, in which a character can take two units."""
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
