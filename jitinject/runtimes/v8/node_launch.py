"""Switches a dump on for a Node that will not be read, where that is safe."""

import re
from pathlib import Path

from jitinject.runtimes.runtime import Launch
from jitinject.runtimes.trial import output_of, program_among
from jitinject.runtimes.v8.switches import FOR_A_DUMP, V8_OF_NODE, switches_for
from jitinject.support.report import Kind

PROGRAM = "node(js)?"
HIDE_FLAGS = Path(__file__).resolve().with_name("node_hide_flags.cjs")
_CLASH = re.compile(r"(?:^|\s)--[-\w]*(snapshot|sea|permission|policy|test|watch|run|config)")
"""A snapshot only starts with the flags that built it. The others may refuse our script, or do
their work in children."""


def enable(launch: Launch) -> Launch:
    if not (node := program_among(launch, PROGRAM)):
        return launch
    version = re.match(r"v(\d+)\.", output_of([node, "--version"], {}) or "")
    if not version or (launch.is_read and int(version[1]) in V8_OF_NODE):
        return launch
    own = [launch.environment.get("NODE_OPTIONS", ""), *launch.command[1:]]
    if FOR_A_DUMP[0] in " ".join(own).split():
        return launch
    is_safe = re.fullmatch(PROGRAM, launch.program) and not _CLASH.search(" ".join(own))
    listed = is_safe and output_of([node, "--v8-options"], {})
    if words := switches_for(launch, listed or "", own):
        return launch.with_options(*words, f"--require={HIDE_FLAGS}")
    why = f"Node {version[1]}" if launch.is_read else "Node with these options of perf's"
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        f"jitinject cannot read {why}, and cannot safely switch this command's dump on",
        f"Only its native code will have names. Start it with: node {' '.join(FOR_A_DUMP)}",
    )
