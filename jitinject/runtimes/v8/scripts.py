"""Turns the functions and text offsets of V8's log into stable names, files and lines."""

from typing import NamedTuple

from jitinject.formats.jitdump.text import as_path, on_one_line
from jitinject.runtimes.origins import Origins, TracedScript
from jitinject.runtimes.v8.log import (
    LONGEST_NAME,
    LoggedFunction,
    Position,
    Script,
    V8Log,
    script_name,
)
from jitinject.runtimes.v8.script_text import ScriptText
from jitinject.runtimes.v8.script_urls import url_in

_DENO_IMPORT = "import { createRequire as __internalCreateRequire"
"""Deno imports a CommonJS file through a script of its own that bears the file's name."""


class SourceFrame(NamedTuple):
    method: bytes
    path: bytes
    """Empty for evaluated code."""
    line: int
    """0 if it is not known."""


class _Compiled(NamedTuple):
    """A script as V8 compiled it."""

    name: bytes
    path: bytes
    text: ScriptText | None
    traced: TracedScript | None


class LoggedScripts:
    """Decodes each script once, also if many Workers and processes have compiled it."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._scripts: dict[tuple[V8Log, Script], _Compiled] = {}
        self._by_content: dict[tuple[bytes, str | None], _Compiled] = {}
        self._methods: dict[LoggedFunction, bytes] = {}

    def frame(self, log: V8Log, position: Position) -> SourceFrame | None:
        """Returns None for a function that was compiled before the log began."""
        function, offset = position
        if not function.script:
            return None
        script = self._script(log, function.script)
        if function not in self._methods:
            self._methods[function] = _method(function, script)
        method = self._methods[function]
        if not script.text:
            return SourceFrame(method, script.path, 0)
        line, column = script.text.place(function.start if offset is None else offset)
        if script.traced and (origin := script.traced.position(line, column)):
            return SourceFrame(method, origin[0], 0 if offset is None else origin[1] + 1)
        # A script can be given a line to start counting from, which the function's line includes.
        line += function.line - script.text.place(function.start)[0]
        return SourceFrame(method, script.path, 0 if offset is None else max(line, 0))

    def _script(self, log: V8Log, script: Script) -> _Compiled:
        if (log, script) not in self._scripts:
            text = log.text(script)
            key = script.written_name, text.units if text else None
            if key not in self._by_content:
                self._by_content[key] = self._compiled(script_name(script), text)
            self._scripts[log, script] = self._by_content[key]
        return self._scripts[log, script]

    def _compiled(self, name: bytes, text: ScriptText | None) -> _Compiled:
        if text and not name:  # bundlers name the code that they evaluate in a comment
            name = url_in(text, "sourceURL", wrapped=True) or b""
        name = on_one_line(name[:LONGEST_NAME])
        path = on_one_line(as_path(name))
        is_traced = text and not text.units.startswith(_DENO_IMPORT)
        traced = self._origins.compiled(path, text) if text and is_traced else None
        return _Compiled(name, path, text, traced)


def _method(function: LoggedFunction, script: _Compiled) -> bytes:
    """Returns the stable name, which is the one that the dump's name for the function gives."""
    name = on_one_line(function.name)
    if script.text and script.traced:
        place = script.text.place(function.start)
        if original := script.traced.method(name, *place):
            return original
    return b"JS:%s %s:%d:%d" % (name, script.name, function.line, function.column)
