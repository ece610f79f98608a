"""Merges the tiers and compilations of a method, where the rewrite has kept their own names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from jitinject import runtimes
from jitinject.stacks.perf_script import Answer

_PROCESS = re.compile(rb"/(?:jitted-(\d+)-[^/]*|perf-(\d+)\.map)$")
"""In the path of an ELF file with real addresses, or of a perf map."""


def with_stable_names(answers: Sequence[Answer]) -> list[Answer]:
    """Each process has its runtime, which the sampled names give away."""
    found = {binary: _PROCESS.search(binary) for binary in {answer.binary for answer in answers}}
    pids = {binary: match[1] or match[2] for binary, match in found.items() if match}
    names: dict[bytes, set[bytes]] = defaultdict(set)
    for answer in answers:
        if answer.symbol and answer.binary in pids:
            names[pids[answer.binary]].add(answer.symbol)
    stable = {
        (pid, name): runtime.stable_name(name)
        for pid, own in names.items()
        if (runtime := runtimes.writer_of_names(own))
        for name in own
    }
    return [
        answer._replace(symbol=name)
        if (name := stable.get((pids.get(answer.binary, b""), answer.symbol)))
        else answer
        for answer in answers
    ]
