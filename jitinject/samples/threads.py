"""Finds the thread of each sample. A fork or an exec begins a new thread, whatever its tid."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.command_line import command_line_of
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.thread_records import BEFORE_EXEC, Named, Started, thread_record
from jitinject.support.arrays import Array, Ints, groups
from jitinject.support.arrays.numbering import Numbering

IDLE = 0
"""The tid of a processor that has nothing to do."""


class Thread(NamedTuple):
    pid: int
    process: str
    tid: int
    name: str


@dataclass
class _Life:
    start: int
    name: str
    """The last that it had: runtimes name a thread only once it runs."""


def thread_names(survey: Survey) -> "ThreadNames":
    starter = command_line_of(survey.recording).starting_programs
    return ThreadNames(survey.naming_records_in_order, survey.recording.order, starter)


class ThreadNames:
    def __init__(
        self, side_band: Iterable[tuple[int, bytes]], order: str, starter: Sequence[str]
    ) -> None:
        """`side_band` has records with their times, in order.

        `starter` are the programs through which `record` started the command, if it did.
        """
        self.numbering = Numbering[Thread]()
        self._lives: dict[int, list[_Life]] = defaultdict(lambda: [_Life(0, "")])
        self._lives[IDLE] = [_Life(0, "swapper")]
        for time, record in side_band:
            match thread_record(record, order):
                case Started(_, tid, parent):
                    self._lives[tid].append(_Life(time, self._lives[parent][-1].name))
                case Named(_, tid, name, is_exec):
                    if is_exec:
                        self._lives[tid].append(_Life(time, name))
                    self._lives[tid][-1].name = name
        for lives in self._lives.values() if starter else ():
            _name_after_command(lives, starter)

    def numbers(self, pids: Ints, tids: Ints, times: Ints) -> Array:
        """Returns the thread of each sample, as its number in `numbering`."""
        numbers = np.empty(len(tids), np.int32)
        for tid, samples in groups(tids):
            starts = np.array([life.start for life in self._lives[tid]])
            for _, within in groups(starts.searchsorted(times[samples], "right")):
                first = samples[within[0]]
                pid = int(pids[first])
                time = int(times[first])
                thread = Thread(pid, self._name(pid, time), tid, self._name(tid, time))
                numbers[samples[within]] = self.numbering[thread]
        return numbers

    def _name(self, tid: int, time: int) -> str:
        lives = self._lives[tid]
        return lives[bisect_right(lives, time, key=attrgetter("start")) - 1].name or f":{tid}"


def _name_after_command(lives: list[_Life], starter: Sequence[str]) -> None:
    """The moment before the command starts counts as the command's, not as a process of ours."""
    names = [life.name for life in lives]
    if BEFORE_EXEC in names:
        first = names.index(BEFORE_EXEC)
        command = first + 1
        for program in starter:
            command += names[command : command + 1] == [program]
        for life in lives[first:command] if command < len(lives) else ():
            life.name = names[command]
