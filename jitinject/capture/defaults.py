"""The options that perf gets besides the user's."""

import os
import re
import resource
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jitinject import machines
from jitinject.capture.call_graphs import copy_size
from jitinject.capture.options import Grammar, Option, values_of

COMPRESSION = "--compression-level"
BUILD_IDS_IN_MAPPINGS = (5, 12)
"""The first kernel that can do it."""
COPYING_RATE = 249
"""Samples a second, where each holds a copy of the stack."""
USUAL_BUFFER = 512 << 10
"""For each CPU. It holds only 16 copies of 32 kB, so a short delay loses samples."""
COPIES_BUFFERED = 128
COPIES_BUFFERED_WITH_WAITS = 512
"""Waits come in bursts, far faster than the clock's samples."""
MOST_BUFFERED = 512 << 20
"""For all CPUs together. The kernel cannot swap this memory out."""
CAP_IPC_LOCK = 14

_WITHOUT_CLOCK = re.compile(r"\b(intel_pt|intel_bts|cs_etm|arm_spe)")
"""Hardware traces, which the kernel refuses to put on another clock."""
_TRACEPOINT = re.compile(r"\w:(?![ukhpPGHISDWe]+(,|$))")


def chosen_call_graph(given: Sequence[Option]) -> str | None:
    """Returns the kind of call graph that the user asked for."""
    if named := values_of("--call-graph", given):
        return named[-1]
    return "fp" if Option("-g") in given else None


def traces_hardware(given: Sequence[Option]) -> bool:
    return any(map(_WITHOUT_CLOCK.search, values_of("--event", given)))


def default_options(
    given: Sequence[Option], call_graph: str | None, grammar: Grammar, wall: bool = False
) -> list[Option]:
    """Returns those of our options that the user has not given, and that this perf has.

    They choose the clock of dumps and the call graph, and spare perf its own work on build ids.
    """
    events = ",".join(values_of("--event", given))
    options = [Option("--no-buildid"), Option("--no-buildid-cache")]
    if not traces_hardware(given):
        options.append(Option("--clockid", "mono"))
    if _kernel() >= BUILD_IDS_IN_MAPPINGS:
        options.append(Option("--buildid-mmap"))
    if not chosen_call_graph(given):
        options.append(Option("--call-graph", call_graph))
    if size := copy_size(call_graph):
        options.append(Option(COMPRESSION))
        if (machine := machines.named(os.uname().machine)) and machine.registers_for_perf:
            options.append(Option("--user-regs", machine.registers_for_perf))
        options += _buffer(size * (COPIES_BUFFERED_WITH_WAITS if wall else COPIES_BUFFERED))
        if not values_of("--count", given) and not _TRACEPOINT.search(events):
            options.append(Option("--freq", str(COPYING_RATE)))
    named = {option.name for option in given}
    return [option for option in options if option.name in grammar and option.name not in named]


def _buffer(wanted: int) -> list[Option]:
    """Asks for `wanted` bytes for each CPU, or as many as may be locked in memory."""
    size = 1 << (wanted - 1).bit_length()
    while size * (os.cpu_count() or 1) > _lockable():
        size //= 2
    return [Option("--mmap-pages", f"{size >> 20}M")] if size > USUAL_BUFFER else []


def _lockable() -> int:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if limit == resource.RLIM_INFINITY or _may_lock_any_amount():
        return MOST_BUFFERED
    return min(limit, MOST_BUFFERED)


def _may_lock_any_amount() -> bool:
    """Whether we have the capability for that, which counts only outside user namespaces."""
    with suppress(OSError):
        found = re.search(rb"CapEff:\s*(\w+)", Path("/proc/self/status").read_bytes())
        has_all_users = Path("/proc/self/uid_map").read_bytes().split()[2:] == [b"4294967295"]
        return bool(found and has_all_users and int(found[1], 16) >> CAP_IPC_LOCK & 1)
    return False


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
