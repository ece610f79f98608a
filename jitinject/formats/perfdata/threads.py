"""When threads began and ended. That seldom matters, so it stays in arrays until it does."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Ints, among, groups

CHANGE = np.dtype([("time", "i8"), ("pid", "i4"), ("tid", "i4"), ("is_exit", "?")])
_PID, _TID = 2, 4
"""In FORK and EXIT records, counted in halves of words."""


def changes_in(window: Window, times: Ints) -> Array:
    records = np.flatnonzero((window.types == Record.FORK) | (window.types == Record.EXIT))
    changes = np.empty(len(records), CHANGE)
    changes["time"], changes["is_exit"] = times[records], window.types[records] == Record.EXIT
    for column, half in (("pid", _PID), ("tid", _TID)):
        changes[column] = window.view("i4").take(2 * window.starts[records] + half, mode="clip")
    return changes


class Threads:
    def __init__(self, changes: Sequence[Array]) -> None:
        table = np.concatenate([np.empty(0, CHANGE), *changes])
        self._changes = table[np.argsort(table["time"], kind="stable")]
        self._survivors: dict[int, list[tuple[int, int | None]]] = {}

    @cached_property
    def pid_of(self) -> dict[int, int]:
        """The process of each thread whose id never was a pid."""
        pids, tids = self._changes["pid"], self._changes["tid"]
        further = ~among(tids, np.sort(pids))
        return dict(zip(tids[further].tolist(), pids[further].tolist(), strict=True))

    def survivor(self, pid: int, time: int) -> int | None:
        """Once the main thread has exited: a thread that was there before that, and still lives."""
        if pid not in self._survivors:
            rows = self._rows_of.get(pid, slice(0))
            self._survivors[pid] = list(_survivors(self._changes[rows]))
        survivors = self._survivors[pid]
        return survivors[bisect_right(survivors, time, key=itemgetter(0)) - 1][1]

    @cached_property
    def _rows_of(self) -> dict[int, Ints]:
        return dict(groups(self._changes["pid"]))


def _survivors(changes: Array) -> Iterator[tuple[int, int | None]]:
    """From the changes of one pid: each time from which on there is another survivor, or none."""
    yield 0, None
    living: dict[int, None] = {}
    main_lives = True
    for time, pid, tid, is_exit in changes.tolist():
        if tid == pid:
            main_lives = not is_exit
            if main_lives:
                living.clear()
                yield time, None
        elif is_exit:
            living.pop(tid, None)
        elif main_lives:
            living[tid] = None
        if not main_lives:
            yield time, next(reversed(living), None)
