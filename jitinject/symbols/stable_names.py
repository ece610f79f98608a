"""Merges the tiers and compilations of a method, where a rewrite has kept their own names."""

import re
from collections import defaultdict

from jitinject import runtimes
from jitinject.runtimes import jvm, tiers
from jitinject.symbols.frames import Code, Frame, Method

_PROCESS = re.compile(rb"/(?:jitted-(\d+)-[^/]*|perf-(\d+)\.map)$")
"""Found in the path of an ELF file with real addresses, or of a perf map."""


def give_stable_names(frames_by_binary: dict[bytes, list[Frame]]) -> bool:
    """Renames the frames in place. Returns whether any were a JVM's, which lack inlined frames.

    Each process has its own runtime, which the sampled names give away.
    """
    of_process: dict[bytes, list[list[Frame]]] = defaultdict(list)
    for binary, frames in frames_by_binary.items():
        if found := _PROCESS.search(binary):
            of_process[found[1] or found[2]].append(frames)
    writers = []
    for lists in of_process.values():
        methods = {one.method for frames in lists for one in frames if one.code == Code.JIT}
        written = {method: method.name.encode() for method in methods}
        if writer := runtimes.writer_of_names(written.values()):
            writers.append(writer)
            stable = {
                method: Method(writer.stable_name(name).decode(errors="replace") or method.name)
                for method, name in written.items()
            }
            marked = written if tiers.has_marks(writer.name) else {}
            tier_of = {method: tiers.tier_of(writer.name, name) for method, name in marked.items()}
            for frames in lists:
                frames[:] = [
                    one._replace(method=stable[one.method], tier=tier_of.get(one.method, one.tier))
                    if one.method in stable
                    else one
                    for one in frames
                ]
    return jvm.RUNTIME in writers
