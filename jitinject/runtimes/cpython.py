"""CPython 3.13 and later, which call each function through a trampoline of its own.

Its quirks fall under general rules: a machine of 0 means the recording's, build ids cover names
because all trampolines have the same bytes, and records that a fork repeats are dropped.
"""

import re
from dataclasses import replace

from jitinject.runtimes.runtime import Launch, Runtime


def enable(launch: Launch) -> Launch:
    """Trampolines show only in stacks, and most builds have no frame pointers."""
    if launch.program.startswith("python") and not launch.call_graph:
        launch = replace(launch, call_graph="dwarf")
    return launch.setting(PYTHON_PERF_JIT_SUPPORT="1")


RUNTIME = Runtime(
    name="CPython",
    switch="python -X perf_jit (3.13 and later)",
    traces=re.compile(rb"/(python3[.\d]*|libpython3[^/\n]*)\n"),
    names=re.compile(rb"^py::", re.M),
    enable=enable,
)
