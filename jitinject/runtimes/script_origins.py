"""Traces JavaScript back through source maps, for V8's names and line entries."""

import base64
import binascii
import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from urllib.parse import unquote_to_bytes

from jitinject.errors import Unavailable
from jitinject.jitdump.text import as_path, on_one_line
from jitinject.report import Kind, Notice, notice
from jitinject.runtimes.origins import Read, Text, TooLarge
from jitinject.runtimes.source_map import Origin, SourceMap

ADVICE = (
    "Its functions keep the names and lines of the generated script. "
    "Build it with a source map and record again, and do not rebuild before the rewrite."
)

_POSITIONED = re.compile(rb"JS:(?P<rest>.{1,4096}):(?P<line>\d{1,9}):(?P<column>\d{1,9})")
_BEFORE_A_PATH = re.compile(rb" (?=/|file://)")
_KEY = b"sourceMappingURL="
_COMMENT = re.compile(rb"/[/*][#@] ?%s([^\s'\"`*]+)" % _KEY)
_ONLY_COMMENTS = re.compile(rb"(?:\s++|\*/|//.*+)*+")
_SCHEME = re.compile(rb"[a-zA-Z][-+.\w]*:")

_LINE_BREAK = re.compile("\r\n|[\n\r\u2028\u2029]")
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_WORD = r"(?<![\w$#])(?P<word>[\w$#]+)"
_DECLARED = re.compile(_WORD + r"\s*(?:[=:]\s*(?:async\s*)?(?:function[\s*]*)?)?\Z")
_CLASS = re.compile(rf"(?:{_WORD}\s*=\s*)?\bclass\b\s*(?P<own>[\w$]*)")
REACH = 200
"""A function's name stands at most so many characters before its parameters."""


class ScriptOrigins:
    def __init__(self, read: Read, recorded: float, warn: Callable[[Notice], None]) -> None:
        self._read, self._recorded, self._warn = read, recorded, warn
        self._scripts: dict[bytes, _Script | None] = {}

    def method(self, stable_name: bytes) -> bytes:
        if not (found := _POSITIONED.fullmatch(stable_name)):
            return stable_name
        rest, line, column = found["rest"], int(found["line"]) - 1, int(found["column"]) - 1
        for space in _BEFORE_A_PATH.finditer(rest):  # a name may hold one too: "GET /users"
            if script := self._script(as_path(rest[space.end() :])):
                return script.method(rest[: space.start()], line, column) or stable_name
        return stable_name

    def traces(self, path: bytes) -> bool:
        return self._script(path) is not None

    def position(self, path: bytes, line: int, column: int) -> tuple[bytes, int]:
        script = self._script(path)
        if script and (origin := script.map.origin(line - 1, max(column - 1, 0))):
            return script.path_of(origin), origin.line + 1
        return path, line

    def _script(self, path: bytes) -> "_Script | None":
        if path not in self._scripts:
            self._scripts[path] = None
            try:
                self._scripts[path] = self._with_map(path)
            except Unavailable as reason:
                detail = f"the source map of {os.fsdecode(path)} is not used: {reason}"
                self._warn(notice(Kind.UNUSED_SOURCE_MAP, detail, ADVICE))
        return self._scripts[path]

    def _with_map(self, path: bytes) -> "_Script | None":
        """None unless the script says that it has a map."""
        if not path.startswith(b"/"):  # node:fs, or evaluated text
            return None
        try:
            script = self._read(path)
        except TooLarge as reason:
            raise Unavailable(f"the script: {reason}") from None
        except Unavailable:
            return None
        if not (url := _map_url(script.content)):
            return None
        where, folder = "the script", os.path.dirname(path)
        try:
            self._check_age(script)
            if url.startswith(b"data:"):
                where = "the map in the script"
                return _Script(script.content, SourceMap(_inline(url)), folder)
            map_path = _resolved(re.split(rb"[?#]", url)[0], folder)
            where = os.fsdecode(map_path)
            if not map_path.startswith(b"/"):
                raise Unavailable("it is not a file, and nothing is downloaded")
            self._check_age(text := self._read(map_path))
            return _Script(script.content, SourceMap(text.content), os.path.dirname(map_path))
        except Unavailable as reason:
            raise Unavailable(f"{where}: {reason}") from None

    def _check_age(self, text: Text) -> None:
        if text.modified > self._recorded:
            raise Unavailable("it is newer than the recording")


def _map_url(script: bytes) -> bytes | None:
    """Only comments may follow the comment; a bundler's own code has it in strings."""
    key = script.rfind(_KEY)
    comment = _COMMENT.search(script, max(key - len("//# "), 0)) if key >= 0 else None
    return comment[1] if comment and _ONLY_COMMENTS.fullmatch(script, comment.end()) else None


def _inline(url: bytes) -> bytes:
    kind, _, data = url.partition(b",")
    if not kind.endswith(b";base64"):
        return unquote_to_bytes(data)
    try:
        return base64.b64decode(data + b"==")
    except binascii.Error:
        raise Unavailable("it is not base64") from None


def _resolved(url: bytes, folder: bytes) -> bytes:
    """The path that a URL means in `folder`. One such as `webpack://app/main.ts` stays a URL."""
    if _SCHEME.match(url):
        return as_path(url)
    return os.path.normpath(os.path.join(folder, unquote_to_bytes(url)))


class _Script:
    def __init__(self, content: bytes, source_map: SourceMap, map_folder: bytes) -> None:
        self._content, self.map, self._map_folder = content, source_map, map_folder
        self._paths: dict[str, bytes] = {}

    def path_of(self, origin: Origin) -> bytes:
        if origin.source not in self._paths:
            path = _resolved(origin.source.encode(errors="replace"), self._map_folder)
            self._paths[origin.source] = on_one_line(path)
        return self._paths[origin.source]

    def method(self, name: bytes, line: int, column: int) -> bytes | None:
        """V8 places a function at its parameters, and a script's top level at its very start."""
        if not name and line == column == 0:
            only = self.map.sources[0] if len(self.map.sources) == 1 else None
            origin = Origin(only, 0, 0, None, True) if only else None
        else:
            origin = self.map.origin(line, column)
        if not origin:
            return None
        name = self._original(name.decode(errors="replace"), line, column) or name
        return b"JS:%s %s:%d:%d" % (name, self.path_of(origin), origin.line + 1, origin.column + 1)

    def _original(self, name: str, line: int, column: int) -> bytes | None:
        """A map names identifiers, not functions, so we need the one that V8 took the name from.

        The nearest would not do: in `t=e=>e+1`, the function is `t`, and V8 places it at `e`.
        """
        if not name or not 0 <= line < len(self._line_starts):
            return None
        at = self._line_starts[line] + column
        declared = _DECLARED.search(self._text, max(at - REACH, 0), at)
        if declared and declared["word"] == name:
            identifier = declared.start()
        elif self._is_constructor(at) and (classes := self._classes.get(name)):
            identifier = classes[max(bisect_right(classes, at + len("class ")) - 1, 0)]
        else:
            return None
        line = bisect_right(self._line_starts, identifier) - 1
        origin = self.map.origin(line, identifier - self._line_starts[line])
        if not (origin and origin.exact and origin.name):
            return None
        return on_one_line(origin.name.encode(errors="replace"))

    def _is_constructor(self, at: int) -> bool:
        """V8 places one that is not written out at the word `class`."""
        before = self._text[max(at - REACH, 0) : at].rstrip()
        return before.endswith("constructor") or self._text.startswith("class", at)

    @cached_property
    def _text(self) -> str:
        """With a character for each UTF-16 unit, so that columns are indices."""
        return _TWO_UNITS.sub("__", self._content.decode(errors="replace"))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in _LINE_BREAK.finditer(self._text))]

    @cached_property
    def _classes(self) -> dict[str, list[int]]:
        """Where the names of classes stand."""
        places = defaultdict(list)
        for found in _CLASS.finditer(self._text):
            for group in ("word", "own"):
                if found[group]:
                    places[found[group]].append(found.start(group))
        return places
