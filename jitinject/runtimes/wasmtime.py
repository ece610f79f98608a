"""wasmtime. A program that embeds it has to switch jitdump on itself."""

import re

from jitinject.runtimes.runtime import Launch, Runtime


def enable(launch: Launch) -> Launch:
    words = launch.command[1:]
    if launch.program != "wasmtime" or any(word.startswith("--profile") for word in words):
        return launch
    has_subcommand = words[:1] in (("run",), ("serve",))
    return launch.with_options("--profile=jitdump", after=1 + has_subcommand)


RUNTIME = Runtime(
    name="wasmtime",
    switch='wasmtime --profile=jitdump, or Config.profiler = "jitdump"',
    traces=re.compile(rb"/_?(lib)?wasmtime[^/\n]*\n"),
    names=re.compile(rb"^(wasm|signatures)\[\d+\]::", re.M),
    enable=enable,
)
