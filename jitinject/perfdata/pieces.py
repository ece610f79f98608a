"""`perf record --switch-output` writes pieces, and a later one lacks the maps of earlier ones.

Those records, markers included, are put in front of the piece, for the processes that it samples
without describing them.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jitinject.perfdata.recording import Recording
from jitinject.perfdata.sideband import Comm, Fork, Mapping
from jitinject.perfdata.survey import Survey, survey
from jitinject.source import Source, write_all

_PIECE = re.compile(r"(.+\.)(\d{16})")


def earlier_than(path: Path) -> list[Path]:
    """The pieces beside `path` that have the same name and an earlier time stamp."""
    if not (own := _PIECE.fullmatch(path.name)):
        return []
    others = filter(None, map(_PIECE.fullmatch, sorted(os.listdir(path.parent))))
    return [path.with_name(one[0]) for one in others if one[1] == own[1] and one[2] < own[2]]


def history_for(piece: Survey, earlier: Iterable[Recording]) -> bytes:
    """The side band of the `earlier` pieces that `piece` needs."""
    described = {  # by perf, by a start within the piece, or by an earlier run of ours
        one.pid
        for one in piece.side_band
        if (not one.time if isinstance(one, Mapping) else isinstance(one, Comm) and one.is_exec)
    }
    records: list[tuple[int, bytes]] = []
    parents = [one for one in piece.side_band if isinstance(one, Fork)]
    for recording in earlier:
        if recording.events.all != piece.recording.events.all:
            continue  # the ids of the events differ from run to run
        surveyed = survey(recording, low_memory=True)
        records += [(one.pid, surveyed.record_at(one.position)) for one in surveyed.side_band]
        parents += [one for one in surveyed.side_band if isinstance(one, Fork)]
    needed = set(piece.sampled_pids)
    for fork in sorted(parents, key=lambda fork: -fork.time):
        if fork.pid in needed:
            needed.add(fork.parent)
    needed -= described
    return b"".join(record for pid, record in records if pid in needed)


def continued(history: bytes, piece: Survey, fd: int) -> Recording:
    stream = piece.recording.stream.part(0, piece.size)
    write_all(fd, history)
    stream.copy_to(fd)
    return replace(piece.recording, stream=Source(stream.name, fd, len(history) + stream.size))
