"""Passes perf's records on as they come: to the recording's file, and to its observers.

perf ─► Tail ─► Listener ─► Pieces ─► perf.data
                   └─► Gears, Governor, Unsampled, Keeper, and the readers of runtimes
"""

from operator import attrgetter

from jitinject.capture.pieces import Pieces
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import CHANGES, Change, LiveSample, Shapes
from jitinject.formats.perfdata.live.tail import Records
from jitinject.formats.perfdata.sideband import Comm

MOST_HELD_BACK = 2000


class Listener:
    def __init__(self, shapes: Shapes, pieces: Pieces, command: int | None) -> None:
        """`command` is the pid of a process that is a copy of us until its exec."""
        self.observers: list[Observer] = []
        self._shapes = shapes
        self._pieces = pieces
        self._command = command
        self._began: int | None = None
        """The time of that exec."""
        self._held_back: Records = []

    @property
    def pace(self) -> float:
        return min((one.pace for one in self.observers), default=Observer.pace)

    def take(self, records: Records) -> None:
        if self._command:
            records = self._without_ourselves(records)
        self._pieces.add(records)
        news: list[LiveSample | Change] = []
        for kind, record in records:
            if kind == Record.SAMPLE and self._shapes.reads_samples:
                news.append(self._shapes.sample(record))
            elif kind in CHANGES and (change := self._shapes.change(kind, record)):
                news.append(change)
        for one in sorted(news, key=attrgetter("time")):
            for observer in self.observers:
                if isinstance(one, LiveSample):
                    observer.sampled(one)
                else:
                    observer.changed(one)

    def _without_ourselves(self, records: Records) -> Records:
        """Records of different processors are not in order, so some wait for that of the exec."""
        kept: Records = []
        for kind, record in records:
            pid, time = self._shapes.pid_and_time(kind, record) or (None, 0)
            if pid != self._command:
                kept.append((kind, record))
            elif self._began is None:
                self._held_back.append((kind, record))
                change = self._shapes.change(kind, record) if kind == Record.COMM else None
                is_exec = isinstance(change, Comm) and change.is_exec
                if is_exec or len(self._held_back) > MOST_HELD_BACK:
                    self._began = time * is_exec
                    kept += self._without_ourselves(self._held_back)
            elif time >= self._began:
                kept.append((kind, record))
        return kept
