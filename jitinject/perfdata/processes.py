"""The processes of a recording. An exec, or a new process with an old pid, begins a new one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from jitinject.arrays import ADDRESS_LIMIT, NEVER, Ints, groups
from jitinject.perfdata.sideband import Fork, Mapping, SideBand


@dataclass(eq=False)
class Process:
    pid: int
    start: int = 0
    """0 if it ran before the recording began."""
    end: int = NEVER
    name: bytes = b""
    parent: "Process | None" = None
    """The process whose memory it began with."""
    mappings: list[Mapping] = field(default_factory=list)
    """Those that it made itself, in order of time."""

    def lineage(self) -> Iterator[tuple["Process", int]]:
        """Itself and its forebears, each with the time up to which its memory was handed down."""
        process: Process | None = self
        until = NEVER
        while process:
            yield process, until
            until, process = process.start, process.parent

    def memory(self) -> list[Mapping]:
        """Its inherited mappings and its own, in order of time."""
        generations = reversed(list(self.lineage()))
        return [one for owner, until in generations for one in owner.mappings if one.time <= until]


class Processes:
    def __init__(
        self, side_band: Iterable[SideBand], sampled_pids: set[int], tids_as_pids: dict[int, int]
    ) -> None:
        self._tids_as_pids = tids_as_pids
        self._by_pid: dict[int, list[Process]] = defaultdict(list)
        for record in sorted(side_band, key=attrgetter("time")):
            if isinstance(record, Mapping):
                if record.user and record.start < record.end <= ADDRESS_LIMIT:
                    self._current(record.pid).mappings.append(record)
            elif isinstance(record, Fork):
                parent = self._current(record.parent)
                self._begin(Process(record.pid, record.time, name=parent.name, parent=parent))
            elif record.is_exec:
                self._begin(Process(record.pid, record.time, name=record.name))
            else:
                self._current(record.pid).name = record.name
        for pid in sorted(sampled_pids):
            self._current(tids_as_pids.get(pid, pid))

    def _current(self, pid: int) -> Process:
        if not self._by_pid[pid]:
            self._by_pid[pid].append(Process(pid))
        return self._by_pid[pid][-1]

    def _begin(self, process: Process) -> None:
        for earlier in self._by_pid[process.pid][-1:]:
            earlier.end = process.start
        self._by_pid[process.pid].append(process)

    def __iter__(self) -> Iterator[Process]:
        return (process for processes in self._by_pid.values() for process in processes)

    def with_pid(self, pid: int) -> list[Process]:
        return self._by_pid.get(self._tids_as_pids.get(pid, pid), [])

    def at(self, pid: int, time: int) -> Process | None:
        """The process that had `pid` at `time`, or else the first that ever had it."""
        processes = self.with_pid(pid)
        number = bisect_right(processes, time, key=attrgetter("start"))
        return processes[max(number - 1, 0)] if processes else None

    def split(self, pid: int, times: Ints) -> Iterator[tuple[Process, slice]]:
        """`at` for ascending `times`: each process with its share of them."""
        done = 0
        while done < len(times) and (process := self.at(pid, int(times[done]))):
            end = int(times.searchsorted(process.end))
            yield process, slice(done, end)
            done = end

    def sort(self, pids: Ints, times: Ints) -> Iterator[tuple[Process, Ints]]:
        """Each process with the numbers of its records, in order of time."""
        for pid, rows in groups(pids):
            rows = rows[np.argsort(times[rows], kind="stable")]
            for process, share in self.split(pid, times[rows]):
                yield process, rows[share]


def extents(mappings: Iterable[Mapping]) -> tuple[Ints, Ints, Ints]:
    """Starts, ends and times."""
    table = np.array([(one.start, one.end, one.time) for one in mappings], np.int64).reshape(-1, 3)
    return table[:, 0].copy(), table[:, 1].copy(), table[:, 2].copy()
