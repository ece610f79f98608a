"""Finds the source maps of JavaScript, and traces V8's names and line entries back through them."""

import os
import re
from collections.abc import Callable, Hashable
from itertools import islice
from typing import Any, TypeVar

from jitinject.formats.jitdump.text import as_path
from jitinject.runtimes.origins import Read, TextFile, TooLarge
from jitinject.runtimes.v8 import deno_cache
from jitinject.runtimes.v8.script_mapping import MappedScript
from jitinject.runtimes.v8.script_text import ScriptText
from jitinject.runtimes.v8.script_urls import LONGEST_PATH, inline_data, resolved, url_in
from jitinject.runtimes.v8.source_map import SourceMap
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notice, notice

ADVICE = (
    "Its functions keep the names and lines of the generated script. Build it with a source map, "
    "or have its loader add one, and record again. Do not rebuild before the rewrite."
)
MAP_KEY = "sourceMappingURL"
PATHS_TRIED = 8
"""A function's name can look like the start of a path ("GET /users"), so several are tried."""
WRAPPER_LINES = 3
"""A loader that leaves a script's lines in place adds at most so many of its own."""

_POSITIONED = re.compile(rb"JS:(?P<rest>.{1,4096}):(?P<line>\d{1,9}):(?P<column>\d{1,9})")
_BEFORE_A_PATH = re.compile(rb" (?=/|file://)")

Parsed = TypeVar("Parsed")


class ScriptOrigins:
    """Reads and parses each script and each map once, however many paths lead to it."""

    def __init__(self, read: Read, recorded: float, warn: Callable[[Notice], None]) -> None:
        self._read = read
        self._recorded = recorded
        self._warn = warn
        self._scripts: dict[bytes, MappedScript | None] = {}
        self._parsed: dict[Hashable, Any] = {}

    def method(self, stable_name: bytes) -> bytes:
        if not (found := _POSITIONED.fullmatch(stable_name)):
            return stable_name
        rest = found["rest"]
        line = int(found["line"]) - 1
        column = int(found["column"]) - 1
        for space in islice(_BEFORE_A_PATH.finditer(rest), PATHS_TRIED):
            if script := self._script(as_path(rest[space.end() :])):
                return script.method(rest[: space.start()], line, column) or stable_name
        return stable_name

    def traces(self, path: bytes) -> bool:
        return self._script(path) is not None

    def position(self, path: bytes, line: int, column: int) -> tuple[bytes, int]:
        script = self._script(path)
        if script and (origin := script.position(line - 1, max(column - 1, 0))):
            return origin[0], origin[1] + 1
        return path, line

    def compiled(self, path: bytes, text: ScriptText) -> MappedScript | None:
        return self._or_warning(path, lambda: self._of_text(path, text))

    def _script(self, path: bytes) -> MappedScript | None:
        if path not in self._scripts:
            self._scripts[path] = self._or_warning(path, lambda: self._of_file(path))
        return self._scripts[path]

    def _or_warning(
        self, path: bytes, find: Callable[[], MappedScript | None]
    ) -> MappedScript | None:
        try:
            return find()
        except Unavailable as reason:
            script = os.fsdecode(path[:LONGEST_PATH]) or "evaluated code"
            detail = f"the source map of {script} is not used: {reason}"
            self._warn(notice(Kind.UNUSED_SOURCE_MAP, detail, ADVICE))
            return None

    def _of_file(self, path: bytes) -> MappedScript | None:
        """Returns None unless the file says that it has a map."""
        if not path.startswith(b"/"):  # node:fs, or evaluated text
            return None
        try:
            file = self._read(path)
            linked = self._once(("link", file.identity), lambda: _with_url(file))
        except TooLarge as reason:
            raise Unavailable(f"the script: {reason}") from None
        except Unavailable:
            return None
        if linked and file.modified > self._recorded:
            raise Unavailable("the script: it is newer than the recording")
        return linked and self._mapped(path, *linked)

    def _of_text(self, path: bytes, text: ScriptText) -> MappedScript | None:
        """Finds the map of a compiled text. A map on disk only fits if the script on disk does."""
        url = url_in(text, MAP_KEY, wrapped=True)
        if not url and (cached := deno_cache.with_its_map(path, text, self._read)):
            url = url_in(cached, MAP_KEY)
        if url and url[:5].lower() == b"data:":
            return self._mapped(path, text, url)
        if path.startswith(b"/"):
            self._compare_with_disk(path, text, url)
        return self._mapped(path, text, url) if url else None

    def _compare_with_disk(self, path: bytes, text: ScriptText, url: bytes | None) -> None:
        """Raises `Unavailable` if the file shows that the text's lines cannot be traced to it."""
        try:
            file = self._read(path)
            on_disk = ScriptText.of_file(file.content())
        except Unavailable:
            return
        if on_disk.units == text.units:
            return
        lines_differ = abs(on_disk.line_count - text.line_count) > WRAPPER_LINES
        is_wrapped = not url_in(text, MAP_KEY)
        if url and (lines_differ or not is_wrapped):
            raise Unavailable("the script on disk is not the one that was compiled")
        if not url and lines_differ and file.modified <= self._recorded:
            raise Unavailable("the file is not the text that was compiled, and that names no map")

    def _mapped(self, path: bytes, text: ScriptText, url: bytes) -> MappedScript:
        folder = os.path.dirname(path)
        where = "the map in the script"
        try:
            if inline := self._once(("inline", url), lambda: _inline_map(url)):
                return MappedScript(text, inline, folder)
            map_path = resolved(re.split(rb"[?#]", url[:LONGEST_PATH])[0], folder)
            where = os.fsdecode(map_path)
            if not map_path.startswith(b"/"):
                raise Unavailable("it is not a file, and nothing is downloaded")
            file = self._read(map_path)
            if file.modified > self._recorded:
                raise Unavailable("it is newer than the recording")
            parsed = self._once(("map", file.identity), lambda: SourceMap(file.content()))
            return MappedScript(text, parsed, os.path.dirname(map_path))
        except Unavailable as reason:
            raise Unavailable(f"{where}: {reason}") from None

    def _once(self, key: Hashable, parse: Callable[[], Parsed]) -> Parsed:
        """Returns what `parse` returned the first time for this key, or raises what it raised."""
        if key not in self._parsed:
            try:
                self._parsed[key] = parse()
            except Unavailable as reason:
                self._parsed[key] = type(reason)(str(reason))
        if isinstance(self._parsed[key], Unavailable):
            raise self._parsed[key].with_traceback(None)
        parsed: Parsed = self._parsed[key]
        return parsed


def _with_url(file: TextFile) -> tuple[ScriptText, bytes] | None:
    """Returns a script's text and the URL of its map, if it has one."""
    content = file.content()
    if MAP_KEY.encode() not in content:
        return None
    text = ScriptText.of_file(content)
    return (text, url) if (url := url_in(text, MAP_KEY)) else None


def _inline_map(url: bytes) -> SourceMap | None:
    data = inline_data(url)
    return None if data is None else SourceMap(data)
