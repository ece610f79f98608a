"""Follows the threads through the pieces of a recording, to know those that outlive them."""

from operator import itemgetter
from typing import NamedTuple

from jitinject.formats.perfdata.recording import ThreadIdentity
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.thread_records import Named, Started, thread_record


class LivingThread(NamedTuple):
    identity: ThreadIdentity
    start: bytes = b""
    naming: bytes = b""
    """These two are its FORK record and its last COMM record, where it has them."""


class _Ended(NamedTuple):
    tid: int


def follow(living: dict[int, LivingThread], piece: Survey) -> None:
    """Brings the `living` threads, by tid, from the start of a piece to its end."""
    for time, change, record in _changes(piece):
        match change:
            case Named(pid, tid, name):
                start = living[tid].start if tid in living else b""
                living[tid] = LivingThread(ThreadIdentity(pid, name), start, record)
            case Started(pid, tid, parent) if time:  # else perf made it up, and a name follows
                name = living[parent].identity.name if parent in living else str(tid)
                living[tid] = LivingThread(ThreadIdentity(pid, name), record)
            case _Ended(tid):
                living.pop(tid, None)


def _changes(piece: Survey) -> list[tuple[int, Started | Named | _Ended, bytes]]:
    """Returns each change with its time, in that order, and with its record unless it is an end."""
    changes: list[tuple[int, Started | Named | _Ended, bytes]] = [
        (time, change, record)
        for _, time, record in piece.naming_records()
        if (change := thread_record(record, piece.recording.order))
    ]
    for part in piece.thread_changes:
        changes += [(time, _Ended(tid), b"") for time, _, tid, is_exit in part.tolist() if is_exit]
    return sorted(changes, key=itemgetter(0))
