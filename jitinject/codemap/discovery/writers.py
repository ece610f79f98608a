"""Finds out which process wrote each load of a dump, where forks go on writing to their parent's.

A load bears its writer's pid. In a container that is not the recording's pid, but both are handed
out in ascending order, so the writers pair off with the forks in order. A writer is known if the
earliest and the latest such pairing agree on it:

    forks       501 at 1s    502 at 2s    503 at 9s
    writers     2, from 3s   3, from 4s                 2 is 501, and 3 is 502: 503 came too late
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jitinject.codemap.discovery.clocks import Clock
from jitinject.codemap.discovery.markers import Claim
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.memory import is_shared_arena
from jitinject.formats.perfdata.processes import Process
from jitinject.support.arrays import groups
from jitinject.support.report import Kind, Notices
from jitinject.support.store.files import FileLayer

PIDS_LISTED = 5


@dataclass
class Writers:
    """The process behind each pid in a dump. Any other pid means the one that began the dump."""

    known: dict[int, int] = field(default_factory=dict)
    """The recording's pid of each fork that wrote."""
    unknown: set[int] = field(default_factory=set)


class _Writer(NamedTuple):
    pid: int
    first: int
    last: int
    """The times of its first and last load."""


def writers_of(dump: Dump, clock: Clock, claims: Sequence[Claim], files: FileLayer) -> Writers:
    """Finds out which process stands behind each pid in a dump.

    `claims` are all that have the dump. Code in shared memory is everybody's, and is ignored.
    """
    announcer = claims[0].process
    announcers = [claim.process for claim in claims]
    founders = {dump.pid, claims[0].inner_pid}
    writing = _writing(dump, clock, announcer, founders)
    # Some runtimes begin a fork's dump with a copy of the parent's, which is older than the fork.
    copied_until = announcer.start if clock.usable else 0
    others = [one for one in writing if one.pid not in founders and one.last > copied_until]
    if not others:
        return Writers()

    forks = [fork for process in announcers for fork in process.descendants()]
    forks.sort(key=lambda fork: fork.start)
    family = {process.pid for process in [*announcers, *forks]}
    pids_in_dump = founders | {one.pid for one in others}
    if any(process.pid in pids_in_dump for process in announcers):  # so it is in no container
        known = {one.pid: one.pid for one in others if one.pid in family}
        forks = []
    else:
        inner_pids = {files.inner_pid(pid): pid for pid in family}  # of those that still run
        known = {one.pid: inner_pids[one.pid] for one in others if one.pid in inner_pids}
        placed = set(known.values())
        forks = [fork for fork in forks if fork.pid not in placed]
        known |= _paired([one for one in others if one.pid not in known], forks, claims[0], clock)
    unknown = {one.pid for one in others} - known.keys()
    forks_unseen = not announcer.start and len(writing) > 1
    return Writers(known, unknown if forks or forks_unseen else set())


def warn_of_unknown(dump: Dump, writers: Writers, notices: Notices) -> None:
    if not writers.unknown:
        return
    pids = ", ".join(map(str, sorted(writers.unknown)[:PIDS_LISTED]))
    notices.add(
        Kind.AMBIGUOUS_DUMP,
        f"forks wrote to {dump.name} under pids that the recording cannot place ({pids}), "
        "so their code is named only where no other code ever lay",
        "Record them all from their start, and inside their container if they have one.",
        count=len(writers.unknown),
    )


def _writing(dump: Dump, clock: Clock, announcer: Process, founders: set[int]) -> list[_Writer]:
    """By pid; none if the founders wrote everything."""
    tables = [table for table in (dump.loads, dump.moves) if len(table)]
    if all(table.pid.min() == table.pid.max() in founders for table in tables):
        return []
    pids, addresses, times = (
        np.concatenate([getattr(table, column) for table in tables])
        for column in ("pid", "address", "time")
    )
    private = ~announcer.memory().ever(is_shared_arena, addresses)
    times = clock.convert(times[private])
    return [
        _Writer(pid, int(times[rows].min()), int(times[rows].max()))
        for pid, rows in groups(pids[private])
    ]


def _paired(
    writers: list[_Writer], forks: list[Process], claim: Claim, clock: Clock
) -> dict[int, int]:
    def was_there(writer: _Writer, rank: int) -> bool:
        fork = forks[rank]
        return not clock.usable or (fork.start <= writer.first and writer.last < fork.end)

    def could_have_that_pid(writer: _Writer, rank: int) -> bool:
        """Whether a fork can have had this pid in its container.

        Each fork before it took a pid in the container, and each of those one on the host.
        """
        steps = writer.pid - claim.inner_pid
        return rank < steps <= forks[rank].pid - claim.process.pid and was_there(writer, rank)

    ranks = range(len(forks))
    for fits in (could_have_that_pid, was_there):  # pids wrap around, and can be chosen
        earliest = _in_order(writers, ranks, fits)
        if len(earliest) == len(writers):
            latest = _in_order(reversed(writers), reversed(ranks), fits)
            return {pid: forks[rank].pid for pid, rank in earliest.items() if latest[pid] == rank}
    return {}


def _in_order(
    writers: Iterable[_Writer], ranks: Iterable[int], fits: Callable[[_Writer, int], bool]
) -> dict[int, int]:
    """Gives each writer the next fork that fits it, until they run out."""
    remaining = iter(ranks)
    pairs = {}
    for writer in writers:
        rank = next((rank for rank in remaining if fits(writer, rank)), None)
        if rank is not None:
            pairs[writer.pid] = rank
    return pairs
