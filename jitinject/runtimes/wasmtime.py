"""wasmtime. A program that embeds it has to switch jitdump on itself."""

import re

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime

_SUBCOMMAND = re.compile(r"[a-z][a-z0-9-]*")


def enable(launch: Launch) -> Launch:
    """Adds the flag for `serve`, and for `run`, which may be left out.

    No other command knows it.
    """
    first, *_ = words = launch.command[1:] or ("help",)
    if launch.program != "wasmtime" or any(word.startswith("--profile") for word in words):
        return launch
    if first in ("run", "serve"):
        return launch.with_options("--profile=jitdump", after=2)
    if _SUBCOMMAND.fullmatch(first):  # or a module without a suffix, which then has no names
        return launch
    return launch.with_options("--profile=jitdump")


MACHINERY = Machinery(
    code=re.compile(r"_trampoline|^signatures\["),
    compiler=Work(re.compile(r"<?(cranelift|regalloc2)")),
)

RUNTIME = Runtime(
    name="wasmtime",
    switch='wasmtime --profile=jitdump, or Config.profiler = "jitdump"',
    traces=re.compile(rb"/_?(lib)?wasmtime[^/\n]*\n"),
    names=re.compile(rb"^(wasm|signatures)\[\d+\]::", re.M),
    enable=enable,
    machinery=MACHINERY,
)
