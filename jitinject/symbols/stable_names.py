"""Merges the tiers and compilations of a method, where a rewrite has kept their own names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from jitinject import runtimes
from jitinject.runtimes.mangled import demangled
from jitinject.runtimes.runtime import Runtime
from jitinject.symbols.frames import Code, Frame, Method

_PROCESS = re.compile(rb"/(?:jitted-(\d+)-[^/]*|perf-(\d+)\.map)$")
"""Found in the path of an ELF file with real addresses, or of a perf map."""


def give_stable_names(frames: list[Frame], binaries: Sequence[bytes]) -> bool:
    """Renames the frames in place. Returns whether a dump could have given inlined frames.

    Each process has its own runtime, which the sampled names give away.
    """
    find_process = cache(_PROCESS.search)
    of_process: dict[bytes, list[int]] = defaultdict(list)
    for number, binary in enumerate(binaries):
        if (found := find_process(binary)) and frames[number].code == Code.JIT:
            of_process[found[1] or found[2]].append(number)
    writers = []
    for numbers in of_process.values():
        methods = {frames[number].method for number in numbers}
        written = {method: method.name.encode() for method in methods}
        writer = runtimes.writer_of_names(written.values())
        writers.append(writer)
        stable = {method: _stable(name, writer) or method for method, name in written.items()}
        tier_of = {}
        if writer and writer.tier_marks:
            tier_of = {method: writer.tier_of(name) for method, name in written.items()}
        for number in numbers:
            frame = frames[number]
            tier = tier_of.get(frame.method, frame.tier)
            frames[number] = frame._replace(method=stable[frame.method], tier=tier)
    return any(one and one.inlining_switch for one in writers)


def _stable(written: bytes, writer: Runtime | None) -> Method | None:
    name = demangled(writer.stable_name(written) if writer else written)
    return Method(name.decode(errors="replace")) if name else None
