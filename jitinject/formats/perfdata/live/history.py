"""Remembers which threads live and what they map, so that a new piece can begin with that."""

from dataclasses import dataclass, field
from operator import itemgetter

from jitinject.formats.perfdata.layouts import NATIVE, Record
from jitinject.formats.perfdata.live.records import CHANGES, Ended, Shapes
from jitinject.formats.perfdata.live.tail import Records
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.thread_records import Named, Started, thread_record

KERNEL = -1
"""The pid of the kernel's mappings."""
MOST_NEWS = 50_000
"""Records wait to be put in order of time, but no more than these."""


@dataclass
class _Process:
    names: dict[int, str] = field(default_factory=dict)
    """Of its threads."""
    mappings: dict[tuple[int, int], bytes] = field(default_factory=dict)
    """The latest record for each range, in order of time."""


class History:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._opening: Records = []
        self._news: list[tuple[int, int, bytes]] = []
        self._processes: dict[int, _Process] = {}
        self._pid_of: dict[int, int] = {}

    def add(self, kind: int, record: bytes) -> None:
        if kind in CHANGES:
            self._news.append((self._shapes.time_of(record), kind, record))
            if len(self._news) > MOST_NEWS:
                self._catch_up()
        elif kind > Record.HEADER_ATTR and kind != Record.FINISHED_ROUND:
            self._opening.append((kind, record))

    def threads(self) -> list[tuple[int, int]]:
        """Returns the pid and tid of each living thread."""
        self._catch_up()
        return [(pid, tid) for pid, one in self._processes.items() for tid in one.names]

    def opening(self) -> Records:
        """Returns what perf would write if it began to record now."""
        self._catch_up()
        records = list(self._opening)
        for pid, process in self._processes.items():
            for tid, name in process.names.items():
                records.append((Record.COMM, self._shapes.earlier_thread(pid, tid, name.encode())))
            for record in process.mappings.values():
                own = record if pid == KERNEL else self._shapes.as_earlier(record, pid)
                records.append((Record.MMAP2, own))
        return records

    def _catch_up(self) -> None:
        for _, kind, record in sorted(self._news, key=itemgetter(0)):
            self._follow(kind, record)
        self._news.clear()

    def _follow(self, kind: int, record: bytes) -> None:
        match thread_record(record, NATIVE) or self._shapes.change(kind, record):
            case Started(pid, tid, parent_tid) if self._shapes.time_of(record):
                parent = self._processes.get(self._pid_of.get(parent_tid, 0), _Process())
                if pid == tid:
                    self._processes[pid] = _Process(mappings=dict(parent.mappings))
                self._name(pid, tid, parent.names.get(parent_tid, ""))
            case Named(pid, tid, name, is_exec):
                if is_exec:
                    self._processes.pop(pid, None)
                self._name(pid, tid, name)
            case Mapping(pid=pid, start=start, end=end):
                mappings = self._processes.setdefault(pid, _Process()).mappings
                mappings.pop((start, end), None)
                mappings[start, end] = record
            case Ended(_, pid, tid) if pid in self._processes:
                self._pid_of.pop(tid, None)
                self._processes[pid].names.pop(tid, None)
                if not self._processes[pid].names:
                    del self._processes[pid]

    def _name(self, pid: int, tid: int, name: str) -> None:
        self._processes.setdefault(pid, _Process()).names[tid] = name
        self._pid_of[tid] = pid
