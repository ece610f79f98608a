"""The source map format (ECMA-426): from a place in a generated script to one in its sources.

Lines and columns count from 0 here, and columns count UTF-16 units.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jitinject.arrays import Array, Ints
from jitinject.errors import Unavailable

NONE = -1
STEP = 1 << 17
"""So many characters of the mappings are decoded at a time."""

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NEXT_SEGMENT, _NEXT_LINE, _INVALID = 64, 65, 255
_CODES = bytes((_BASE64 + b",;").find(character) % 256 for character in range(256))
_CONTINUES = 32
_MOST_DIGITS = 7
_GUARD = b")]}'"
"""A map may begin with a line that keeps browsers from running it."""


class Origin(NamedTuple):
    source: str
    """A URL, mostly one relative to the map."""
    line: int
    column: int
    name: str | None
    exact: bool
    """Whether the map has this very place, and not just one before it on its line."""


class SourceMap:
    def __init__(self, text: bytes) -> None:
        """Raises `Unavailable` if `text` is not a sound source map."""
        self.sources: list[str | None] = []
        self._names: list[str] = []
        try:
            parts = list(self._parts(_parsed(text)))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise Unavailable("it is JSON, but not a source map") from None
        places = np.concatenate([np.empty(0, np.int64), *(places for places, _ in parts)])
        origins = np.concatenate([np.empty((0, 4), np.int32), *(origins for _, origins in parts)])
        if (places[1:] < places[:-1]).any():
            order = np.argsort(places, kind="stable")
            places, origins = places[order], origins[order]
        self._places, self._origins = places, origins

    def origin(self, line: int, column: int) -> Origin | None:
        place = _place(line, column)
        row = int(self._places.searchsorted(place, "right")) - 1
        if row < 0 or self._places[row] < _place(line, 0):
            return None
        number, source_line, source_column, name = self._origins[row].tolist()
        if number == NONE or (source := self.sources[number]) is None:
            return None
        own_name = None if name == NONE else self._names[name]
        return Origin(source, source_line, source_column, own_name, self._places[row] == place)

    def _parts(self, whole: dict[str, Any]) -> Iterator[tuple[Ints, Array]]:
        """Generated places, and for each its source, line, column and name."""
        plain = [{"offset": {"line": 0, "column": 0}, "map": whole}]
        for section in whole.get("sections", plain):
            part, offset = section["map"], section["offset"]
            first_source, first_name = len(self.sources), len(self._names)
            root = (part.get("sourceRoot") or "").removesuffix("/")
            self.sources += [_below(root, source) for source in part["sources"]]
            self._names += map(str, part.get("names") or ())
            start = (offset["column"], first_source, 0, 0, first_name)
            limits = np.array([len(self.sources), 1 << 31, 1 << 31, len(self._names)])
            for places, origins in _segments(part["mappings"], offset["line"], start):
                if (origins < NONE).any() or (origins >= limits).any():
                    raise Unavailable("its mappings lead outside its sources or names")
                yield places, origins.astype(np.int32)


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text.partition(b"\n")[2] if text.startswith(_GUARD) else text)
    except (ValueError, RecursionError):
        raise Unavailable("it is not JSON, or is cut off") from None


def _below(root: str, source: str | None) -> str | None:
    if source is None or source.startswith("/") or not root:
        return source
    return f"{root}/{source}"


def _place(line: Any, column: Any) -> Any:
    return (line << 32) + column


def _segments(mappings: str, line: int, start: tuple[int, ...]) -> Iterator[tuple[Ints, Ints]]:
    """Decodes the mappings, which begin in `line` with the five fields at `start`.

    Invariant: each number is the difference to the same field of the last segment that had that
    field, so a field's values are a running sum. Only the first starts again on each line.

        text       AAAA,IAAEA;E
        numbers    0 0 0 0 | 4 0 0 2 0 | 2      column, source, its line, its column, name
        places     0:0       0:4         1:2
        origins    0 0:0     0 0:2, name 0      none
    """
    codes = mappings.encode(errors="replace").translate(_CODES) + bytes([_NEXT_SEGMENT])
    if _INVALID in codes:
        raise Unavailable("its mappings are not base64")
    sums, at = np.array(start, np.int64), 0
    while at < len(codes):
        end = max(codes.rfind(one, at, at + STEP) for one in (_NEXT_SEGMENT, _NEXT_LINE)) + 1
        step = np.frombuffer(codes, np.uint8)[at:end]
        fields, counts = _fields(step)
        # Each segment is followed by its separator; an empty line has an empty segment.
        ends_line = step[step >= _NEXT_SEGMENT] == _NEXT_LINE
        lines = np.cumsum(ends_line) - ends_line
        totals = sums + np.cumsum(fields, axis=0)
        totals[:, 0] -= np.append(0, totals[ends_line, 0])[lines]
        sums = totals[-1].copy()
        if ends_line[-1]:
            sums[0] = 0
        origins = np.where(np.arange(1, 5) < counts[:, None], totals[:, 1:], NONE)
        yield _place(line + lines, totals[:, 0])[counts > 0], origins[counts > 0]
        line, at = line + int(ends_line.sum()), end


def _fields(codes: Array) -> tuple[Ints, Ints]:
    """The five numbers of each segment, with 0 for those that it lacks, and how many it has.

    A number has five bits in each digit, the lowest first, and its sign in the very lowest bit.
    """
    is_digit = codes < _NEXT_SEGMENT
    continues = is_digit & (codes >= _CONTINUES)
    lasts = np.flatnonzero(is_digit & ~continues)
    firsts = np.flatnonzero(is_digit & ~np.append(False, continues[:-1]))
    if not len(codes) or len(firsts) != len(lasts) or (lasts - firsts >= _MOST_DIGITS).any():
        raise Unavailable("a number in its mappings is cut off or too long")
    values = np.zeros(len(firsts), np.int64)
    for digit in range(_MOST_DIGITS):
        these = np.flatnonzero(firsts + digit <= lasts)
        values[these] |= (codes[firsts[these] + digit].astype(np.int64) % _CONTINUES) << 5 * digit
    separators = np.flatnonzero(~is_digit)
    counts = np.bincount(separators.searchsorted(firsts), minlength=len(separators))
    if not np.isin(counts, (0, 1, 4, 5)).all():
        raise Unavailable("a segment of its mappings has too few or too many numbers")
    fields = np.zeros((len(separators), 5), np.int64)
    fields[np.arange(5) < counts[:, None]] = np.where(values & 1, -(values >> 1), values >> 1)
    return fields, counts
