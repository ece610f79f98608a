"""What is special about each runtime, a file each: how to switch it on, and its quirks."""

from collections.abc import Iterable

from jitinject.jitdump.dump import Dump
from jitinject.runtimes import cpython, dotnet, erlang, julia, jvm, node, php, wasmtime
from jitinject.runtimes.runtime import Runtime

RUNTIMES = tuple(
    module.RUNTIME for module in (jvm, node, dotnet, php, erlang, julia, wasmtime, cpython)
)

NAMES_ASKED = 32


def writer_of(dump: Dump) -> Runtime | None:
    """The runtime that wrote a dump, going by the names in it."""
    names = b"\n".join(dump.names(range(min(len(dump.loads), NAMES_ASKED))))
    return next((one for one in RUNTIMES if one.names and one.names.search(names)), None)


def running_in(paths: Iterable[bytes]) -> Runtime | None:
    """The runtime of a process, going by the files that it maps."""
    listing = b"\n".join(paths) + b"\n"
    return next((one for one in RUNTIMES if one.traces.search(listing)), None)
