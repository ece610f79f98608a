"""Follows the threads through the pieces of a recording, to know those that outlive them."""

import struct
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from jitinject.perfdata import layouts
from jitinject.perfdata.fields import stamps
from jitinject.perfdata.layouts import Record
from jitinject.perfdata.recording import ThreadIdentity
from jitinject.perfdata.survey import Survey


class LivingThread(NamedTuple):
    identity: ThreadIdentity
    start: bytes = b""
    naming: bytes = b""
    """These two are its FORK record and its last COMM record, where it has them."""


def follow(living: dict[int, LivingThread], piece: Survey) -> None:
    """Brings the `living` threads, by tid, from the start of a piece to its end."""
    order = piece.recording.order
    comm, change = struct.Struct(order + layouts.COMM), struct.Struct(order + layouts.FORK)
    for time, record in sorted(thread_records(piece), key=itemgetter(0)):
        if len(record) < comm.size:
            continue
        kind, _, _, pid, tid = comm.unpack_from(record)
        if kind == Record.COMM:
            name = record[comm.size :].partition(b"\0")[0].decode(errors="replace")
            start = living[tid].start if tid in living else b""
            living[tid] = LivingThread(ThreadIdentity(pid, name), start, record)
        elif len(record) >= change.size:
            tid, parent = change.unpack_from(record)[5:7]
            if kind == Record.EXIT:
                living.pop(tid, None)
            elif time:  # otherwise perf made it up, and a COMM record follows
                name = living[parent].identity.name if parent in living else str(tid)
                living[tid] = LivingThread(ThreadIdentity(pid, name), record)


def thread_records(piece: Survey) -> Iterator[tuple[int, bytes]]:
    """Yields the records that start, name or end a thread, each after its time."""
    for window in map(piece.window, piece.extents):
        times = stamps(window, piece.recording.events).times
        is_wanted = np.isin(window.types, (Record.COMM, Record.FORK, Record.EXIT))
        for number in np.flatnonzero(is_wanted).tolist():
            yield int(times[number]), window.record(number)
