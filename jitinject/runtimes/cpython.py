"""CPython 3.13 and later, which call each function through a trampoline of its own.

Its quirks fall under general rules: a machine of 0 means the recording's, build ids cover names
because all trampolines have the same bytes, and records that a fork repeats are dropped.
"""

import re
import subprocess
from contextlib import suppress
from dataclasses import replace

from jitinject.report import Kind
from jitinject.runtimes import jvm
from jitinject.runtimes.runtime import Launch, Runtime

CALL_GRAPH = "dwarf,32768"
"""Trampolines show only in stacks, and most builds have no frame pointers. perf's usual copy of
8 kB ends inside the large frames of C extensions, such as numpy's sorts."""
FIRST_WITH_DUMP = 13

_INTERPRETER = re.compile(r"python[.\d]*[dt]*")
_STARTS_PYTHON = re.compile(
    rf"{_INTERPRETER.pattern}|uvx?|hatch|pdm|pipenv|pipx|poetry|pyenv|\$\{{?PYTHON.*"
)
_NEED_FRAME_POINTERS = (
    *jvm.LAUNCHERS,
    *("node", "nodejs", "deno", "bun", "dotnet", "mono", "php", "erl", "julia", "ruby"),
)


def enable(launch: Launch) -> Launch:
    starts_python = any(map(_STARTS_PYTHON.fullmatch, launch.programs))
    if starts_python and launch.programs.isdisjoint(_NEED_FRAME_POINTERS):
        launch = replace(launch, call_graph=launch.call_graph or CALL_GRAPH)
    if (minor := _minor_version(launch)) and minor < FIRST_WITH_DUMP:
        launch = launch.warning(
            Kind.NOT_SWITCHED_ON,
            f"Python 3.{minor} cannot write a jitdump",
            f"Only its C functions will have names. Use Python 3.{FIRST_WITH_DUMP} or later.",
        )
    return launch.setting(PYTHON_PERF_JIT_SUPPORT="1")


def _minor_version(launch: Launch) -> int | None:
    """Where it is certain: a script may change the PATH, and a tool like uv chooses for itself."""
    said = ""
    if _INTERPRETER.fullmatch(launch.program):
        with suppress(OSError):
            said = subprocess.run(
                [launch.command[0], "-V"], stdin=subprocess.DEVNULL, capture_output=True, text=True
            ).stdout
    elif all(map(_INTERPRETER.fullmatch, launch.programs - {launch.program, "env"})):
        said = " ".join(launch.programs - {launch.program})
    found = re.search(r"ython ?3\.(\d+)", said)
    return int(found[1]) if found else None


RUNTIME = Runtime(
    name="CPython",
    switch="python -X perf_jit (3.13 and later)",
    traces=re.compile(rb"/(python3[.\d]*|libpython3[^/\n]*)\n"),
    names=re.compile(rb"^py::", re.M),
    enable=enable,
    call_graph=CALL_GRAPH,
)
