"""Merges the tiers and compilations of a method, where the rewrite has kept their own names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from jitinject import runtimes
from jitinject.runtimes import jvm
from jitinject.stacks.perf_script import Answer

_PROCESS = re.compile(rb"/(?:jitted-(\d+)-[^/]*|perf-(\d+)\.map)$")
"""In the path of an ELF file with real addresses, or of a perf map."""


class StableNames:
    """Each process has its runtime, which the sampled names give away."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        found = {binary: _PROCESS.search(binary) for binary in {one.binary for one in answers}}
        self._pids = {binary: match[1] or match[2] for binary, match in found.items() if match}
        names: dict[bytes, set[bytes]] = defaultdict(set)
        for answer in answers:
            if answer.symbol and answer.binary in self._pids:
                names[self._pids[answer.binary]].add(answer.symbol)
        writers = {pid: runtimes.writer_of_names(own) for pid, own in names.items()}
        self.of_a_jvm = jvm.RUNTIME in writers.values()
        self._stable = {
            (pid, name): writer.stable_name(name)
            for pid, writer in writers.items()
            if writer
            for name in names[pid]
        }

    def applied(self, answer: Answer) -> Answer:
        name = self._stable.get((self._pids.get(answer.binary, b""), answer.symbol))
        return answer._replace(symbol=name) if name else answer
