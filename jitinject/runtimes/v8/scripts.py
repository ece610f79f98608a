"""Turns the functions and text offsets of V8's log into stable names, files and lines."""

from typing import NamedTuple

from jitinject.runtimes.origins import Origins
from jitinject.runtimes.v8.compiled_scripts import CompiledScript
from jitinject.runtimes.v8.log import LoggedFunction, Position, Script, V8Log, script_name


class SourceFrame(NamedTuple):
    method: bytes
    path: bytes
    """Empty for evaluated code."""
    line: int
    """0 if it is not known."""


class LoggedScripts:
    """Decodes each script once, also if many Workers and processes have compiled it."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._scripts: dict[tuple[V8Log, Script], CompiledScript] = {}
        self._by_content: dict[tuple[bytes, str | None], CompiledScript] = {}
        self._methods: dict[LoggedFunction, bytes] = {}

    def frame(self, log: V8Log, position: Position) -> SourceFrame | None:
        """Returns None for a function that was compiled before the log began."""
        function, offset = position
        if not function.script:
            return None
        script = self._script(log, function.script)
        if function not in self._methods:
            place = function.start, function.line, function.column
            self._methods[function] = script.method(function.name, *place)
        first_line = function.line - 1 - script.text.place(function.start)[0] if script.text else 0
        path, line = script.line_at(function.start if offset is None else offset, first_line)
        return SourceFrame(self._methods[function], path, 0 if offset is None else line)

    def _script(self, log: V8Log, script: Script) -> CompiledScript:
        if (log, script) not in self._scripts:
            text = log.text(script)
            key = script.written_name, text.units if text else None
            if key not in self._by_content:
                self._by_content[key] = CompiledScript.of(script_name(script), text, self._origins)
            self._scripts[log, script] = self._by_content[key]
        return self._scripts[log, script]
