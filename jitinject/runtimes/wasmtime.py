"""wasmtime. A program that embeds it has to switch jitdump on itself."""

import re
from dataclasses import replace

from jitinject.runtimes.runtime import Launch, Runtime


def enable(launch: Launch) -> Launch:
    program, *words = launch.command or [""]
    if launch.program != "wasmtime" or any(word.startswith("--profile") for word in words):
        return launch
    subcommand = words[:1] if words[:1] in (["run"], ["serve"]) else []
    rest = words[len(subcommand) :]
    return replace(launch, command=(program, *subcommand, "--profile=jitdump", *rest))


RUNTIME = Runtime(
    name="wasmtime",
    switch='wasmtime --profile=jitdump, or Config.profiler = "jitdump"',
    traces=re.compile(rb"/_?(lib)?wasmtime[^/\n]*\n"),
    names=re.compile(rb"^(wasm|signatures)\[\d+\]::", re.M),
    enable=enable,
)
