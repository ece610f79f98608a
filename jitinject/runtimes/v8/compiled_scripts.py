"""A script as V8 compiled it, whether its text comes from the log or from the heap."""

from typing import NamedTuple

from elfgen.lines import LAST_LINE
from jitinject.formats.jitdump.text import as_path, on_one_line
from jitinject.runtimes.origins import Origins, TracedScript
from jitinject.runtimes.v8.log import LONGEST_NAME
from jitinject.runtimes.v8.script_text import ScriptText
from jitinject.runtimes.v8.script_urls import url_in

_DENO_IMPORT = "import { createRequire as __internalCreateRequire"
"""Deno imports a CommonJS file through a script of its own that bears the file's name."""


class CompiledScript(NamedTuple):
    name: bytes
    path: bytes
    """Empty for evaluated code."""
    text: ScriptText | None
    traced: TracedScript | None

    @classmethod
    def of(cls, name: bytes, text: ScriptText | None, origins: Origins) -> "CompiledScript":
        if text and not name:  # bundlers name the code that they evaluate in a comment
            name = url_in(text, "sourceURL", wrapped=True) or b""
        name = on_one_line(name[:LONGEST_NAME])
        path = on_one_line(as_path(name))
        is_traced = text and not text.units.startswith(_DENO_IMPORT)
        return cls(name, path, text, origins.compiled(path, text) if text and is_traced else None)

    def method(self, name: bytes, start: int, line: int, column: int) -> bytes:
        """Returns a function's stable name. Without a source map, it is the one in V8's dump."""
        name = on_one_line(name)
        original = self.text and self.traced and self.traced.method(name, *self.text.place(start))
        return original or b"JS:%s %s:%d:%d" % (name, self.name, line, column)

    def line_at(self, offset: int, first_line: int) -> tuple[bytes, int]:
        """Returns a file and a line. A script can be given a line to count from, in place of 0."""
        if not self.text:
            return self.path, 0
        line, column = self.text.place(offset)
        if self.traced and (origin := self.traced.position(line, column)):
            return origin[0], min(origin[1] + 1, LAST_LINE)
        return self.path, min(max(line + 1 + first_line, 0), LAST_LINE)
