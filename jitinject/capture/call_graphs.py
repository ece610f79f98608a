"""Chooses how stacks are taken, where the user has not chosen.

Frame pointers end in libraries, skip callers and can go in circles, in every runtime. So stacks are
copied wherever we can unwind them, whatever the command.
"""

import os
import re
from dataclasses import replace

from jitinject import machines
from jitinject.runtimes.runtime import Launch
from jitinject.support.report import Kind

COPYING = "dwarf,65528"
"""The largest copy that perf takes. Deep stacks are common, and unused room costs little."""


def chosen(launch: Launch) -> Launch:
    machine = os.uname().machine
    if machine in machines.UNWOUND:
        call_graph = launch.call_graph or COPYING
        return replace(launch, call_graph=call_graph, is_unwound=copy_size(call_graph) > 0)
    if launch.call_graph:
        return launch
    return replace(launch, call_graph="fp").warning(
        Kind.OTHER_MACHINE,
        f"stacks are recorded by frame pointers, since jitinject cannot unwind them on {machine}",
        f"It can on {machines.IN_WORDS}. Here, code without frame pointers loses its callers, and "
        "Java's interpreted methods show as Interpreter. Python and Node are not read from "
        "outside: start them with -X perf or --perf-prof.",
    )


def copy_size(call_graph: str | None) -> int:
    """Returns the bytes of stack that a value of `--call-graph` copies; 0 for frame pointers."""
    found = re.fullmatch(r"dwarf(?:,(\d+))?", call_graph or "")
    return int(found[1] or 8192) if found else 0
