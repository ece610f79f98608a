"""CPython 3.13 and later, which call each function through a trampoline of its own.

Its quirks fall under general rules: a machine of 0 means the recording's, build ids cover names
because all trampolines have the same bytes, and records that a fork repeats are dropped.
"""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.trial import output_of
from jitinject.support.report import Kind

FIRST_WITH_DUMP = 13

_INTERPRETER = re.compile(r"python[.\d]*[dt]*")
_IGNORES_ENVIRONMENT = re.compile(r"-[bBdiOPqsSuvx]*[EI].*")
_TAKES_VALUE = ("-W", "-X", "--check-hash-based-pycs")


def enable(launch: Launch) -> Launch:
    """Sets the variable, unless the user has asked for a perf map, which it would switch off."""
    options = [
        _own_options(words)
        for words in launch.commands
        if _INTERPRETER.fullmatch(os.path.basename(words[0]))
    ]
    asks_for_map = any({"perf", "-Xperf"} & set(words) for words in options)
    if asks_for_map or launch.environment.get("PYTHONPERFSUPPORT", "0") not in ("", "0"):
        return launch
    for words in options:
        is_deaf = any(map(_IGNORES_ENVIRONMENT.fullmatch, words))
        if is_deaf and not {"perf_jit", "-Xperf_jit"} & set(words):
            launch = launch.warning(
                Kind.NOT_SWITCHED_ON,
                "python -E or -I ignores PYTHON_PERF_JIT_SUPPORT",
                "Only its C functions will have names. Start it as: python -X perf_jit",
            )
            break
    if (minor := _minor_version(launch)) and minor < FIRST_WITH_DUMP:
        launch = launch.warning(
            Kind.NOT_SWITCHED_ON,
            f"Python 3.{minor} cannot write a jitdump",
            f"Only its C functions will have names. Use Python 3.{FIRST_WITH_DUMP} or later.",
        )
    return launch.setting(PYTHON_PERF_JIT_SUPPORT="1")


def _own_options(command: Sequence[str]) -> list[str]:
    """Returns the words of a Python command that stand before its script."""
    options: list[str] = []
    for before, word in pairwise(command):
        if before not in _TAKES_VALUE and (word[:1] != "-" or word[:2] in ("-", "-c", "-m")):
            break
        options.append(word)
    return options


def _minor_version(launch: Launch) -> int | None:
    """Returns Python's minor version where it is certain.

    A script may change the PATH, and a tool like uv chooses its Python itself.
    """
    said = ""
    if _INTERPRETER.fullmatch(launch.program):
        said = output_of([launch.command[0], "-V"], launch.environment) or ""
    elif all(map(_INTERPRETER.fullmatch, launch.programs - {launch.program, "env"})):
        said = " ".join(launch.programs - {launch.program})
    found = re.search(r"ython ?3\.(\d+)", said)
    return int(found[1]) if found else None


MACHINERY = Machinery(
    code=re.compile(r":<frozen (importlib|runpy|site|zipimport|getpath)[\w.]*>$"),
    collector=Work(re.compile(r"gc_collect_main|_PyGC_Collect|_Py_RunGC")),
    library=re.compile(r"<frozen |/lib(64)?/python3\.\d+t?/(?!\w+-packages/)"),
    takes_lock=re.compile("take_gil"),  # Its queues wait on an ordinary lock too.
)

RUNTIME = Runtime(
    name="CPython",
    switch="python -X perf_jit (3.13 and later)",
    traces=re.compile(rb"/(python3[.\d]*|libpython3[^/\n]*)\n"),
    names=re.compile(rb"^py::", re.M),
    enable=enable,
    lacks_frame_pointers=True,
    machinery=MACHINERY,
)
