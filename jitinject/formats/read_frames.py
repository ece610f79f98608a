"""The file in which `record` keeps the frames that it has read from living processes.

It is a zstd stream of JSON lines. Each adds rows to five tables. Rows point to earlier ones:

    lines     [method, file, line]
    paths     [the caller's path, line]
    links     [the next link outwards, stack pointer, path, promise]
    kept      [promise, path]
    samples   [time, tid, the innermost link, floor, whether the stack is whole]

A link's path takes the place of the native frame with that stack pointer. Callers that were found
only later are a *promise*: once that is kept, its path counts instead. Native frames beyond a
sample's `floor` are not its own. With `AS_FAR_AS_WALKED` there, links beyond its last native frame
are not used, since compiled callers would be missing between them.
"""

import json
from collections.abc import Hashable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np
import zstandard

from elfgen.lines import LAST_LINE
from jitinject.formats.jitdump.code import SourceLine
from jitinject.formats.jitdump.text import on_one_line
from jitinject.support.arrays import Array
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source, write_all

SUFFIX = ".frames"
NONE = AS_FAR_AS_WALKED = -1
WIDTHS = {"paths": 2, "links": 4, "kept": 2, "samples": 5}
MOST_REMEMBERED = 200_000
"""Of paths, and of links. After that, equal ones are written again."""
LARGEST_EXPANSION = 1000
AT_ONCE = 2048
"""Bytes, which can expand to 64 MB at most."""
DEEPEST = 30_000


class FrameLog:
    """Each method that adds a row returns its number."""

    def __init__(self) -> None:
        self._new: dict[str, list[Hashable]] = {name: [] for name in ("lines", *WIDTHS)}
        self._known: dict[str, dict[Hashable, int]] = {"lines": {}, "paths": {}, "links": {}}
        self._numbers = {name: count() for name in (*self._known, "promises")}
        self._stream = zstandard.ZstdCompressor(1).compressobj()

    @property
    def has_news(self) -> bool:
        return bool(self._new["samples"] or self._new["kept"])

    def line(self, method: str, file: str = "", line: int = 0) -> int:
        return self._number("lines", (method, file, line))

    def path(self, callers: int, line: int) -> int:
        return self._number("paths", (callers, line))

    def link(self, outer: int, stack_pointer: int, path: int, promise: int = NONE) -> int:
        if path == promise == NONE:
            return outer
        return self._number("links", (outer, stack_pointer, path, promise))

    def promise(self) -> int:
        return next(self._numbers["promises"])

    def keep(self, promise: int, path: int) -> None:
        self._new["kept"].append((promise, path))

    def sample(self, time: int, tid: int, link: int, floor: int, is_whole: bool) -> None:
        if link != NONE:
            self._new["samples"].append((time, tid, link, floor, int(is_whole)))

    def save(self, fd: int) -> None:
        text = json.dumps(self._new, separators=(",", ":")).encode() + b"\n"
        for rows in self._new.values():
            rows.clear()
        for name in ("paths", "links"):
            if len(self._known[name]) > MOST_REMEMBERED:
                self._known[name].clear()
        flush = zstandard.COMPRESSOBJ_FLUSH_BLOCK
        write_all(fd, self._stream.compress(text) + self._stream.flush(flush))

    def _number(self, table: str, row: Hashable) -> int:
        known = self._known[table]
        if (number := known.get(row)) is None:
            number = known[row] = next(self._numbers[table])
            self._new[table].append(row)
        return number


class Forest(NamedTuple):
    parents: Array
    depths: Array
    """Each node counts itself. A last row, for `NONE`, has 0."""


class ReadFrames(NamedTuple):
    lines: list[SourceLine]
    paths: Forest
    line_of_path: Array
    links: Forest
    pointer_of_link: Array
    path_of_link: Array
    samples: Array
    """The rows, in order of time."""

    def count_between(self, earliest: int, latest: int) -> int:
        return int(
            np.count_nonzero((earliest <= self.samples[:, 0]) & (self.samples[:, 0] <= latest))
        )


def read_frames(file: Source) -> ReadFrames:
    """Raises `Unavailable` if it is damaged. One that breaks off is good up to there."""
    lines: list[SourceLine] = []
    parts: dict[str, list[Array]] = {name: [np.empty((0, n), int)] for name, n in WIDTHS.items()}
    try:
        for text in _unpacked(file).split(b"\n")[:-1]:
            new = json.loads(text)
            lines += (
                SourceLine(
                    _encoded(method), _encoded(path) or None, min(max(int(line), 0), LAST_LINE)
                )
                for method, path, line in new["lines"]
            )
            for name, width in WIDTHS.items():
                parts[name].append(np.array(new[name], np.int64).reshape(-1, width))
        paths, links, kept, samples = map(np.concatenate, parts.values())
        later = dict(kept.tolist())
        own = np.array([later.get(promise, path) for path, promise in links[:, 2:].tolist()], int)
        _check(paths[:, 1], 0, len(lines))
        _check(own, NONE, len(paths))
        _check(samples[:, 2], 0, len(links))
        by_time = samples[np.argsort(samples[:, 0], kind="stable")]
        forests = _forest(paths[:, 0]), _forest(links[:, 0])
        return ReadFrames(lines, forests[0], paths[:, 1], forests[1], links[:, 1], own, by_time)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise Unavailable("it is damaged") from None


def _unpacked(file: Source) -> bytes:
    parts: list[bytes] = []
    room = LARGEST_EXPANSION * file.size + (1 << 24)
    stream = zstandard.ZstdDecompressor().decompressobj()
    with suppress(zstandard.ZstdError):
        for start in range(0, file.size, AT_ONCE):
            parts.append(stream.decompress(file.read(start, AT_ONCE)))
            if (room := room - len(parts[-1])) < 0:
                raise ValueError
    if not any(parts):
        raise ValueError
    return b"".join(parts)


def _encoded(text: str) -> bytes:
    return on_one_line(text.encode(errors="replace"))


def _check(numbers: Array, lowest: int, beyond: Array | int) -> None:
    if ((numbers < lowest) | (numbers >= beyond)).any():
        raise ValueError


def _forest(parents: Array) -> Forest:
    _check(parents, NONE, np.arange(len(parents)))
    depths = [0] * (len(parents) + 1)
    for node, parent in enumerate(parents.tolist()):
        depths[node] = depths[parent] + 1
    return Forest(parents, np.minimum(depths, DEEPEST))
