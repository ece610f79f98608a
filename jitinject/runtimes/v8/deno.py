"""Deno, which embeds V8. Its dumps are like Node's in every way, and are taken for Node's."""

import re
from dataclasses import replace

from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.trial import output_of, program_among
from jitinject.runtimes.v8 import node
from jitinject.runtimes.v8.switches import FOR_A_DUMP, switches_for
from jitinject.support.report import Kind

VARIABLE = "DENO_V8_FLAGS"
OPTION = "--v8-flags="
RUNNING = ("run", "test", "bench", "serve", "eval")
"""The subcommands that run JavaScript in Deno's own process."""
SWITCH = f"{VARIABLE}={','.join(FOR_A_DUMP)}"


def enable(launch: Launch) -> Launch:
    own = [launch.environment.get(VARIABLE, ""), *launch.command[1:]]
    if not (deno := program_among(launch, "deno")) or FOR_A_DUMP[0] in own[0].split(","):
        return launch
    place = _place_for_options(launch.command) if launch.program == "deno" else 0
    listed = place and output_of([deno, "run", f"{OPTION}--help"], {})
    if words := ",".join(switches_for(launch, listed or "", own)):
        command = list(launch.command)
        given = [number for number, word in enumerate(command) if word.startswith(OPTION)]
        if not given:
            return launch.with_options(OPTION + words, after=place)
        command[given[0]] = command[given[0]].replace(OPTION, f"{OPTION}{words},", 1)
        return replace(launch, command=tuple(command))
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        "Deno's dump can safely be switched on only if the command is such as `deno run`",
        f"Only its native code will have names. Run it directly, or set {SWITCH}",
    )


def _place_for_options(command: tuple[str, ...]) -> int:
    """Without a subcommand, a script is run. Returns 0 for any other command."""
    first = next((word for word in command[1:] if not word.startswith("-")), "")
    return command.index(first) + 1 if first in RUNNING else int(bool(re.search("[./]", first)))


RUNTIME = Runtime(
    name="Deno",
    switch=SWITCH,
    traces=re.compile(rb"/deno\n"),
    enable=enable,
    machinery=node.MACHINERY,
)
