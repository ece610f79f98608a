"""The options that perf gets besides the user's."""

import os
import re
import resource
from collections.abc import Sequence

from jitinject.capture.options import Grammar, Option, values_of

BUILD_IDS_IN_MAPPINGS = (5, 12)
"""The first kernel that can do it."""
COPYING_RATE = 499
"""Samples a second, where each holds a copy of the stack."""
USUAL_BUFFER, COPYING_BUFFER = 512 << 10, 4 << 20
"""For each CPU. The usual one holds only 16 copies of 32 kB, so a short delay loses samples."""

_WITHOUT_CLOCK = re.compile(r"\b(intel_pt|intel_bts|cs_etm|arm_spe)")
"""Hardware traces, which the kernel refuses to put on another clock."""
_TRACEPOINT = re.compile(r"\w:(?![ukhpPGHISDWe]+(,|$))")


def chosen_call_graph(given: Sequence[Option]) -> str | None:
    """The kind of call graph that the user asked for."""
    if named := values_of("--call-graph", given):
        return named[-1]
    return "fp" if Option("-g") in given else None


def default_options(
    given: Sequence[Option], call_graph: str | None, grammar: Grammar
) -> list[Option]:
    """The clock of dumps, call graphs, and none of perf's own work on build ids at the end."""
    events = ",".join(values_of("--event", given))
    options = [Option("--no-buildid"), Option("--no-buildid-cache")]
    if not _WITHOUT_CLOCK.search(events):
        options.append(Option("--clockid", "mono"))
    if _kernel() >= BUILD_IDS_IN_MAPPINGS:
        options.append(Option("--buildid-mmap"))
    if not chosen_call_graph(given):
        options.append(Option("--call-graph", call_graph or "fp"))
        if call_graph and call_graph.startswith("dwarf"):
            counts_each = values_of("--count", given) or _TRACEPOINT.search(events)
            options += _for_copied_stacks(limit_rate=not counts_each)
    named = {option.name for option in given}
    return [option for option in options if option.name in grammar and option.name not in named]


def _for_copied_stacks(limit_rate: bool) -> list[Option]:
    options = [Option("--compression-level")]
    if limit_rate:
        options.append(Option("--freq", str(COPYING_RATE)))
    size, lockable = COPYING_BUFFER, resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    while lockable != resource.RLIM_INFINITY and size * (os.cpu_count() or 1) > lockable:
        size //= 2
    if size > USUAL_BUFFER:
        options.append(Option("--mmap-pages", f"{size >> 20}M"))
    return options


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
