"""`perf record --switch-output` writes pieces, and a later one lacks what earlier ones describe.

The mappings, markers included, are put in front of the piece, for the processes that it samples
without describing them. So are the starts and names of the threads that it inherits.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitinject.formats.perfdata.living_threads import LivingThread, follow
from jitinject.formats.perfdata.sideband import Comm, Fork, Mapping
from jitinject.formats.perfdata.survey import Survey, survey
from jitinject.support.source import Source, write_all
from jitinject.support.store.scratch import Scratch

_PIECE = re.compile(r"(.+\.)(\d{16})")


@dataclass
class _History:
    """What the earlier pieces say."""

    side_band: list[tuple[int, bytes]] = field(default_factory=list)
    """Each record after its pid."""
    forks: list[Fork] = field(default_factory=list)
    threads: dict[int, LivingThread] = field(default_factory=dict)
    pids: set[int] = field(default_factory=set)
    end: int = 0

    def add(self, piece: Survey) -> None:
        # perf describes a process anew in each piece, without a time. Before the process's exec,
        # such records would pass for those of another program.
        news = [one for one in piece.side_band if one.time or one.pid not in self.pids]
        self.side_band += [(one.pid, piece.record_at(one.position)) for one in news]
        self.forks += [one for one in news if isinstance(one, Fork)]
        self.pids.update(one.pid for one in news)
        self.end = max(self.end, piece.latest)
        follow(self.threads, piece)


def is_piece(name: str) -> bool:
    return bool(_PIECE.fullmatch(name))


def earlier_than(path: Path) -> list[Path]:
    """The pieces beside `path` that have the same name and an earlier time stamp."""
    if not (own := _PIECE.fullmatch(path.name)):
        return []
    others = filter(None, map(_PIECE.fullmatch, sorted(os.listdir(path.parent))))
    return [path.with_name(one[0]) for one in others if one[1] == own[1] and one[2] < own[2]]


def continued(
    piece: Survey, earlier: Iterable[Survey], scratch: Scratch, low_memory: bool
) -> Survey:
    """Returns the survey of `piece` with what it needs from the `earlier` ones."""
    history = _History()
    for one in earlier:
        if one.recording.events.all == piece.recording.events.all:  # each run has other ids
            history.add(one)
    threads = {tid: thread.identity for tid, thread in history.threads.items()}
    recording = replace(piece.recording, previous_end=history.end, inherited_threads=threads)
    records = _of_processes(piece, history) + _of_threads(piece, history)
    if not records:
        return replace(piece, recording=recording)
    fd = scratch()
    write_all(fd, records)
    recording.stream.part(0, piece.size).copy_to(fd)
    stream = Source(recording.stream.name, fd, len(records) + piece.size)
    return survey(replace(recording, stream=stream), low_memory)


def _of_processes(piece: Survey, history: _History) -> bytes:
    described = {  # by perf, by a start within the piece, or by an earlier run of ours
        one.pid
        for one in piece.side_band
        if (not one.time if isinstance(one, Mapping) else isinstance(one, Comm) and one.is_exec)
    }
    forks = [one for one in piece.side_band if isinstance(one, Fork)] + history.forks
    needed = set(piece.sampled_pids)
    for fork in sorted(forks, key=lambda fork: -fork.time):
        if fork.pid in needed:
            needed.add(fork.parent)
    needed -= described
    return b"".join(record for pid, record in history.side_band if pid in needed)


def _of_threads(piece: Survey, history: _History) -> bytes:
    """Main threads are left out, since their records are those of their processes."""
    own = {record for *_, record in piece.naming_records()}
    return b"".join(
        record
        for tid, (identity, start, naming) in history.threads.items()
        if tid != identity.pid and identity.pid in piece.sampled_pids
        for record in (start, naming)
        if record not in own
    )
