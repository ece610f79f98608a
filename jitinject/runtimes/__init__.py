"""What is special about each runtime, a file each: how to switch it on, and its quirks."""

from collections.abc import Iterable
from typing import cast

from elfgen.layouts import MACHINES_OF_32_BITS
from jitinject.formats.jitdump import lines
from jitinject.formats.jitdump.code import CodeFile
from jitinject.formats.jitdump.dump import Dump
from jitinject.runtimes import (
    bun,
    cpython,
    dotnet,
    erlang,
    julia,
    jvm,
    mono,
    php,
    qemu,
    ruby,
    wasmtime,
)
from jitinject.runtimes.runtime import OwnFrames, Runtime
from jitinject.runtimes.v8 import deno, node
from jitinject.support.report import Notice
from jitinject.support.source import Source

_MODULES = jvm, node, deno, bun, dotnet, mono, php, ruby, erlang, julia, wasmtime, qemu, cpython
RUNTIMES = tuple(module.RUNTIME for module in _MODULES)
LOGS = {one.name: one.logs for one in RUNTIMES if one.logs}

NAMES_ASKED = 32
LENGTH_ASKED = 256


def writer_of(file: CodeFile) -> Runtime | None:
    """The runtime that wrote a dump or a perf map.

    The first names are asked, which are mostly the runtime's own stubs, and a spread of the others.
    """
    loads = range(len(file.addresses))
    spread = loads[NAMES_ASKED :: len(loads) // NAMES_ASKED + 1]
    return writer_of_names(file.names([*loads[:NAMES_ASKED], *spread]))


def writer_of_names(names: Iterable[bytes]) -> Runtime | None:
    """The runtime that knows most of the names."""
    heads = [name[:LENGTH_ASKED] for name in names]

    def known_to(runtime: Runtime) -> int:
        return sum(bool(runtime.names and runtime.names.search(head)) for head in heads)

    likeliest = max(RUNTIMES, key=known_to)
    return likeliest if known_to(likeliest) else None


def as_interpreted(name: bytes) -> bytes:
    for runtime in RUNTIMES:
        name = runtime.as_interpreted(name)
    return name


def line_bias(dump: Dump, writer: Runtime | None) -> int:
    """What the writer added to the addresses of the dump's line entries."""
    if writer and dump.machine in MACHINES_OF_32_BITS:
        return lines.address_bias(dump, writer.text_offset_on_32_bits, writer.adds_text_offset)
    return lines.address_bias(dump, lines.OLD_TEXT_OFFSET, bool(writer and writer.adds_text_offset))


def running_in(paths: Iterable[bytes]) -> Runtime | None:
    """The runtime of a process, going by the files that it maps."""
    mapped = list(paths)
    return next((one for one in RUNTIMES if one.runs_in(mapped)), None)


def own_frames(file: CodeFile) -> OwnFrames | None:
    readers = (one.own_frames for one in RUNTIMES if one.own_frames and isinstance(file, Dump))
    return next(filter(None, (read(cast(Dump, file)) for read in readers)), None)


def flaws_of(dump: Source, pid: int) -> list[Notice]:
    return [flaw for runtime in RUNTIMES for flaw in runtime.flaws_of(dump, pid)]
