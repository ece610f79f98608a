"""Chooses between frame pointers and copied stacks, where the user has not chosen.

One choice holds for all processes of a recording. For the method view we unwind copies ourselves,
and follow frame pointers inside them, so copies suit every runtime. In the other layouts the viewer
unwinds them, which it can do for Python but not for a JIT without unwind tables.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from jitinject.perfdata.sideband import Mapping, SideBand
from jitinject.report import Kind, Notice, notice
from jitinject.runtimes import cpython, jvm
from jitinject.runtimes.runtime import Launch, Runtime

UNWOUND_MACHINE = "x86_64"
"""The one whose copied stacks we can unwind."""
COPY_FOR_WAITS = 32768
"""Bytes. The functions of libc in which threads wait keep no frame pointer."""

_JAVA_VARIABLE = re.compile(r"\$\{?\w*JAVA.*")
_NEED_FRAME_POINTERS = (
    "node", "nodejs", "deno", "bun", "dotnet", "mono", "php", "erl", "julia", "ruby",
)  # fmt: skip


def for_command(launch: Launch) -> Launch:
    """Returns `launch` with the call graph for the programs that its command seems to run."""
    names = launch.programs
    expected = []
    if any(name in jvm.LAUNCHERS or _JAVA_VARIABLE.fullmatch(name) for name in names):
        expected.append(jvm.RUNTIME)
    if any(map(cpython.STARTS_PYTHON.fullmatch, names)):
        expected.append(cpython.RUNTIME)
    has_others = not names.isdisjoint(_NEED_FRAME_POINTERS)
    is_unknown = not expected and not has_others and any(name.startswith("$") for name in names)
    if is_unknown and launch.methods and _can_unwind():
        expected.append(jvm.RUNTIME)  # a script runs what a variable names: this suits them all
    return _chosen(launch, expected, has_others)


def for_processes(launch: Launch, running: Collection[Runtime]) -> Launch:
    """Returns `launch` with the call graph for processes of these runtimes."""
    return _chosen(launch, running, has_others=False)


def unforeseen_jvm(launch: Launch, side_band: Iterable[SideBand]) -> Iterator[Notice]:
    """Warns of a JVM that would have got copied stacks, had the command given it away."""
    files = (one.name for one in side_band if isinstance(one, Mapping))
    is_wanted = launch.methods and _can_unwind() and not launch.call_graph
    if is_wanted and any(name.endswith(b"/libjvm.so") for name in files):
        yield notice(
            Kind.UNNAMED_INTERPRETED,
            "Java stacks were recorded by frame pointers, since the command did not look like Java",
            "Interpreted methods show as Interpreter, so their callees lack true callers. "
            f"Record again with: --call-graph dwarf,{jvm.STACK_COPY} -z -F 249",
        )


def is_unwound(launch: Launch) -> bool:
    """Whether the stacks are copies that our own unwinder will read."""
    return launch.methods and _can_unwind() and copy_size(launch.call_graph) > 0


def copy_size(call_graph: str | None) -> int:
    """Returns the bytes of stack that a value of `--call-graph` copies; 0 for frame pointers."""
    found = re.fullmatch(r"dwarf(?:,(\d+))?", call_graph or "")
    return int(found[1] or 8192) if found else 0


def _chosen(launch: Launch, expected: Collection[Runtime], has_others: bool) -> Launch:
    """Returns `launch` with the call graph that suits the expected runtimes.

    `has_others` says that a runtime is expected too which frame pointers suit.
    """
    if launch.call_graph:
        return launch
    if launch.methods and _can_unwind():
        sizes = [runtime.stack_copy for runtime in expected]
        if size := max(0, COPY_FOR_WAITS * launch.wall, *sizes):
            return replace(launch, call_graph=f"dwarf,{size}")
    elif launch.methods and jvm.RUNTIME in expected:
        launch = launch.warning(
            Kind.UNNAMED_INTERPRETED,
            f"Java stacks are recorded by frame pointers on {os.uname().machine}, "
            "since jitinject unwinds copied stacks only on x86-64",
            "Interpreted methods show as Interpreter, and native code without frame pointers "
            "loses its Java callers. Compiled methods are not affected.",
        )
    if has_others or jvm.RUNTIME in expected:
        return launch
    return replace(launch, call_graph=next(filter(None, (r.call_graph for r in expected)), None))


def _can_unwind() -> bool:
    return os.uname().machine == UNWOUND_MACHINE
