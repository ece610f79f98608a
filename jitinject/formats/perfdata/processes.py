"""The processes of a recording. An exec, or a new process with an old pid, begins a new one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

import numpy as np

from jitinject.formats.perfdata import moved_text
from jitinject.formats.perfdata.memory import MappingTable, Memory
from jitinject.formats.perfdata.sideband import Fork, Mapping, SideBand
from jitinject.support.arrays import ADDRESS_LIMIT, NEVER, Ints, groups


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
    forks: list["Process"] = field(default_factory=list, repr=False)

    @cached_property
    def table(self) -> MappingTable:
        return MappingTable(self.mappings)

    def lineage(self) -> Iterator[tuple["Process", int]]:
        """Itself and its forebears, each with the time up to which its memory was handed down."""
        yield self, NEVER
        yield from self.forebears()

    def forebears(self) -> Iterator[tuple["Process", int]]:
        process = self
        while process.parent:
            yield process.parent, process.start
            process = process.parent

    def descendants(self) -> list["Process"]:
        """Its forks and theirs, each up to its exec."""
        found = list(self.forks)
        for fork in found:
            found += fork.forks
        return found

    def memory(self) -> Memory:
        """Its inherited mappings and its own."""
        tables = [(owner.table, until) for owner, until in self.lineage() if owner.mappings]
        return Memory(tables[::-1])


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
                parent.forks.append(Process(record.pid, record.time, NEVER, parent.name, parent))
                self._begin(parent.forks[-1])
            elif record.is_exec:
                self._begin(Process(record.pid, record.time, name=record.name))
            else:
                self._current(record.pid).name = record.name
        for pid in sorted(sampled_pids):
            self._current(tids_as_pids.get(pid, pid))
        self.corrections: moved_text.Corrections = {}
        """How the processes' mappings differ from the recorded ones."""
        for process in self:
            self._restore_text(process)

    def _restore_text(self, process: Process) -> None:
        if process.parent:
            return
        find = moved_text.over_the_program if process.start else moved_text.within_a_file
        if corrections := find(process.mappings):
            process.mappings = moved_text.corrected(process.mappings, corrections)
            self.corrections.update(corrections)

    def take_as_memory(self, paths: set[bytes]) -> None:
        """Makes the mappings of these files anonymous."""
        for process in self:
            if any(one.path in paths for one in process.mappings):
                process.mappings = [
                    one._replace(is_jit_file=True) if one.path in paths else one
                    for one in process.mappings
                ]
                process.table = MappingTable(process.mappings)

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
