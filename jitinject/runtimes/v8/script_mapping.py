"""Gives the functions and lines of one generated script their original names and places."""

import re
from bisect import bisect_right

from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.v8.script_text import WORD, ScriptText
from jitinject.runtimes.v8.script_urls import resolved
from jitinject.runtimes.v8.source_map import SourceMap

REACH = 200
"""A function's name stands at most so many characters before its parameters."""

_DECLARED = re.compile(WORD + r"\s*(?:[=:]\s*(?:async\s*)?(?:function[\s*]*)?)?\Z")


class MappedScript:
    """A script with its source map. Lines and columns count from 0."""

    def __init__(self, text: ScriptText, source_map: SourceMap, map_folder: bytes) -> None:
        self._text = text
        self._map = source_map
        self._map_folder = map_folder
        self._paths: dict[str, bytes] = {}

    def position(self, line: int, column: int) -> tuple[bytes, int] | None:
        origin = self._map.origin(line, column)
        return origin and (self._path(origin.source), origin.line)

    def method(self, name: bytes, line: int, column: int) -> bytes | None:
        """Returns a function's original name and place.

        V8 places a function at its parameters, and a script's top level at its very start.
        """
        if not name and line == column == 0:
            only = self._map.only_source()
            return b"JS: %s:1:1" % self._path(only) if only else None
        if not (origin := self._map.origin(line, column)):
            return None
        name = self._original(name.decode(errors="replace"), line, column) or name
        path = self._path(origin.source)
        return b"JS:%s %s:%d:%d" % (name, path, origin.line + 1, origin.column + 1)

    def _path(self, source: str) -> bytes:
        if source not in self._paths:
            path = resolved(source.encode(errors="replace"), self._map_folder)
            self._paths[source] = on_one_line(path)
        return self._paths[source]

    def _original(self, name: str, line: int, column: int) -> bytes | None:
        """Returns the original name of the identifier from which V8 took a function's name.

        A map names identifiers, not functions, and the nearest would not do: in `t=e=>e+1`, the
        function is `t`, and V8 places it at `e`.
        """
        if not name or (at := self._text.offset(line, column)) is None:
            return None
        declared = _DECLARED.search(self._text.units, max(at - REACH, 0), at)
        if declared and declared["word"] == name:
            identifier = declared.start()
        elif self._is_constructor(at) and (classes := self._text.classes.get(name)):
            identifier = classes[max(bisect_right(classes, at + len("class ")) - 1, 0)]
        else:
            return None
        origin = self._map.origin(*self._text.place(identifier))
        if not (origin and origin.exact and origin.name):
            return None
        return on_one_line(origin.name.encode(errors="replace"))

    def _is_constructor(self, at: int) -> bool:
        """Says whether a constructor begins there. V8 puts an implicit one at the word `class`."""
        before = self._text.units[max(at - REACH, 0) : at].rstrip()
        return before.endswith("constructor") or self._text.units.startswith("class", at)
