"""Reads source maps (ECMA-426), which lead from a place in a generated script to its source.

Lines and columns count from 0 here, and columns count UTF-16 units.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jitinject.support.arrays import Array, Ints, Mask
from jitinject.support.errors import Unavailable

NONE = -1
LIMIT = 1 << 31
"""All numbers of the format are below this."""
LONGEST_TEXT = 4096
"""A longer source or name is taken as missing, since it would be copied for each function."""
STEP = 1 << 17
"""So many characters of the mappings are decoded at a time."""

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NEXT_SEGMENT = 64
_NEXT_LINE = 65
_INVALID = 255
_CODES = bytes((_BASE64 + b",;").find(character) % 256 for character in range(256))
_CONTINUES = 32
_MOST_DIGITS = 7
_ZEROS = bytes([_CONTINUES, 0])
_LEADING_ZEROS = re.compile(rb"(?<!\x20)\x20++\x00")
"""A number may be padded with any number of digits that are 0; `_CONTINUES` is such a digit."""
_WITH_SCHEME = re.compile(r"[a-zA-Z][-+.\w]*://")
_GUARD = re.compile(rb"\)]}'[^\n\r]*")
"""A map may begin with a line that keeps browsers from running it."""


class SourcePosition(NamedTuple):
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
        self._sources: list[tuple[str, str | None]] = []
        """Each with its root. They are joined late, since one long root can have many sources."""
        self._names: list[str | None] = []
        try:
            parts = list(self._parts(_parsed(text)))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise Unavailable("it is JSON, but not a source map") from None
        places = np.concatenate([np.empty(0, np.int64), *(places for places, _ in parts)])
        origins = np.concatenate([np.empty((0, 4), np.int32), *(origins for _, origins in parts)])
        if (places[1:] < places[:-1]).any():
            order = np.argsort(places, kind="stable")
            places = places[order]
            origins = origins[order]
        self._places = places
        self._origins = origins

    def origin(self, line: int, column: int) -> SourcePosition | None:
        """Returns the origin of the last segment that begins on this line, here or earlier."""
        place = _place(line, column)
        row = int(self._places.searchsorted(place, "right")) - 1
        if row < 0 or self._places[row] < _place(line, 0):
            return None
        number, source_line, source_column, name = self._origins[row].tolist()
        if number == NONE or not (source := _below(*self._sources[number])):
            return None
        own_name = None if name == NONE else self._names[name]
        return SourcePosition(
            source, source_line, source_column, own_name, self._places[row] == place
        )

    def only_source(self) -> str | None:
        """Returns the source of a script that has just one."""
        return _below(*self._sources[0]) if len(self._sources) == 1 else None

    def _parts(self, whole: dict[str, Any]) -> Iterator[tuple[Ints, Array]]:
        """Yields generated places, and for each its source, line, column and name."""
        plain = [{"offset": {"line": 0, "column": 0}, "map": whole}]
        for section in _listed(whole.get("sections", plain)):
            part = section["map"]
            line, column = _position(section["offset"])
            lowest = (len(self._sources), 0, 0, len(self._names))
            self._add_sources_and_names(part)
            limits = np.array([len(self._sources), LIMIT, LIMIT, len(self._names)])
            # The last segment of the section before does not reach into this one.
            yield np.array([_place(line, column)]), np.full((1, 4), NONE, np.int32)
            for places, origins, has in _segments(part["mappings"], line, (column, *lowest)):
                if (has & ((origins < lowest) | (origins >= limits))).any():
                    raise Unavailable("its mappings lead outside its sources or names")
                yield places, np.where(has, origins, NONE).astype(np.int32)

    def _add_sources_and_names(self, part: dict[str, Any]) -> None:
        root = part.get("sourceRoot") or ""
        sources = _listed(part["sources"])
        if not all(isinstance(one, str | None) for one in (root, *sources)):
            raise TypeError
        self._sources += [(root, source) for source in sources]
        self._names += [
            name if isinstance(name, str) and len(name) <= LONGEST_TEXT else None
            for name in _listed(part.get("names") or [])
        ]


def contents_of(text: bytes) -> list[tuple[str, str]]:
    """Returns the URL and the text of each source that the map holds."""
    whole = _parsed(text)
    try:
        return [
            (url, content)
            for part in [section["map"] for section in whole.get("sections", ())] or [whole]
            for source, content in zip(
                part["sources"], part.get("sourcesContent", ()), strict=False
            )
            if (url := _below(part.get("sourceRoot") or "", source)) and isinstance(content, str)
        ]
    except (KeyError, TypeError, AttributeError):
        raise Unavailable("it is JSON, but not a source map") from None


def _parsed(text: bytes) -> Any:
    guard = _GUARD.match(text)
    try:
        return json.loads(text[guard.end() :] if guard else text)
    except (ValueError, RecursionError):
        raise Unavailable("it is not JSON, or is cut off") from None


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value


def _position(offset: dict[str, Any]) -> tuple[int, int]:
    line = offset["line"]
    column = offset["column"]
    if not all(0 <= number < LIMIT and number == int(number) for number in (line, column)):
        raise ValueError
    return int(line), int(column)


def _below(root: str, source: str | None) -> str | None:
    """Puts the root before a source. As in browsers, a URL with a scheme takes no root."""
    if source is None or len(root) + len(source) > LONGEST_TEXT:
        return None
    if not root or _WITH_SCHEME.match(source):
        return source
    return f"{root.removesuffix('/')}/{source.removeprefix('/')}"


def _place(line: Any, column: Any) -> Any:
    return (line << 32) + column


def _segments(
    mappings: str, line: int, start: tuple[int, ...]
) -> Iterator[tuple[Ints, Ints, Mask]]:
    """Decodes the mappings, which begin in `line` with the five fields at `start`.

    Yields places, their origins, and which of an origin's four fields the segment has.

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
    if _ZEROS in codes:
        codes = _LEADING_ZEROS.sub(b"\0", codes)
    sums = np.array(start, np.int64)
    at = 0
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
        if ((totals[:, 0] < 0) | (totals[:, 0] >= LIMIT)).any():
            raise Unavailable("its mappings lead outside the lines of the script")
        rows = counts > 0
        has = np.arange(1, 5) < counts[rows, None]
        yield _place(line + lines, totals[:, 0])[rows], totals[rows, 1:], has
        line += int(ends_line.sum())
        at = end


def _fields(codes: Array) -> tuple[Ints, Ints]:
    """Returns the five numbers of each segment, with 0 for those it lacks, and how many it has.

    A number has five bits in each digit, the lowest first, and its sign in the very lowest bit.
    """
    is_digit = codes < _NEXT_SEGMENT
    continues = is_digit & (codes >= _CONTINUES)
    lasts = np.flatnonzero(is_digit & ~continues)
    firsts = np.flatnonzero(is_digit & ~np.append(False, continues[:-1]))
    if not len(codes) or len(firsts) != len(lasts) or _too_long(codes, firsts, lasts):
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
    values[values == 1] = 2 * LIMIT + 1  # minus zero stands for the lowest number of 32 bits
    fields[np.arange(5) < counts[:, None]] = np.where(values & 1, -(values >> 1), values >> 1)
    return fields, counts


def _too_long(codes: Array, firsts: Ints, lasts: Ints) -> bool:
    """Whether a number has more digits than 32 bits need. A last digit of 0 does not count."""
    return bool((lasts - firsts - (codes[lasts] == 0) >= _MOST_DIGITS).any())
