"""Gives each sample to the reader of its process, and saves what the readers find."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from jitinject import runtimes
from jitinject.capture.reading.binaries import Binaries
from jitinject.capture.reading.notebook import Notebook
from jitinject.capture.reading.process import LiveProcess
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import Change, Ended, LiveSample, Shapes
from jitinject.formats.perfdata.sideband import Comm, Fork, Mapping
from jitinject.machines.architecture import Architecture
from jitinject.runtimes.reading import Reader, Seen
from jitinject.support.errors import Unavailable
from jitinject.support.processes import described
from jitinject.support.report import Kind, notice

PACE = 0.005
YOUNG = 1
"""For so long after a process has begun, we listen at that pace, since it may end soon."""
FOR_A_SAMPLE = 0.0002
"""Seconds, like all below. Beyond that, samples are handed over in larger batches."""
FOR_FURTHER_LOOKS = 0.0001
SHARE = 0.2
"""At most, of the time that a sample stands for."""
LONGEST_PAUSE = 0.05
MOST_SAVED_UP = 0.25
SAVE_INTERVAL = 0.5
MOST_WAITING = 200
"""Samples of one process."""
FORBIDDEN = (
    "Only its native code will have names. Reading another user's process takes root, and so does "
    "one that we have not started if kernel.yama.ptrace_scope is 1."
)


@dataclass
class _Followed:
    process: LiveProcess
    reader: Reader | None = None
    examined: int = 0
    """So many of its mappings are known to have no runtime with a reader."""
    is_given_up: bool = False


class _Allowance:
    """Processor time that the samples have earned."""

    def __init__(self, for_a_sample: float) -> None:
        self._for_a_sample = for_a_sample
        self.left = MOST_SAVED_UP

    def earn(self, at_most: float) -> None:
        self.left = min(self.left + min(self._for_a_sample, at_most), MOST_SAVED_UP)

    @contextmanager
    def spent(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.left = max(self.left - (time.thread_time() - began), -MOST_SAVED_UP)


class Readers(Observer):
    def __init__(self, shapes: Shapes, machine: Architecture, notebook: Notebook) -> None:
        self._shapes = shapes
        self._machine = machine
        self._notebook = notebook
        self._binaries = Binaries(machine)
        self._followed: dict[int, _Followed] = {}
        self._waiting: dict[int, list[Seen]] = {}
        self._recent: list[Reader] = []
        self._warned: set[str] = set()
        self._for_samples = _Allowance(FOR_A_SAMPLE)
        self._for_looks = _Allowance(FOR_FURTHER_LOOKS)
        self._due = self._hurry_until = 0.0

    def changed(self, change: Change) -> None:
        match change:
            case Mapping(pid=pid, executable=True, user=True):
                self._of(pid).process.map(change)
            case Fork(pid=pid, parent=parent) if change.time and parent in self._followed:
                self._forget(pid)
                old = self._followed[parent]
                child = LiveProcess(pid, self._binaries, old.process)
                if reader := old.reader and old.reader.forked(child):
                    self._hurry_until = time.monotonic() + YOUNG
                self._followed[pid] = _Followed(child, reader, old.examined, old.is_given_up)
            case Comm(pid=pid, is_exec=True):
                self._forget(pid, since=change.time)
            case Ended(_, pid, tid) if pid == tid:
                self._forget(pid)

    def sampled(self, sample: LiveSample) -> None:
        if not (followed := self._followed.get(sample.pid)) or followed.is_given_up:
            return
        if not (followed.reader or self._recognised(followed)):
            return
        if state := self._shapes.user_state(sample):
            is_wait = self._shapes.is_wait(sample)
            for allowance in (self._for_samples, self._for_looks):
                allowance.earn(math.inf if is_wait else SHARE * sample.period / 1e9)
            machine, registers = self._machine, state.registers
            pointers = registers[machine.stack_pointer], registers[machine.frame_pointer]
            argument = registers[machine.first_argument] * is_wait
            waiting = self._waiting.setdefault(sample.pid, [])
            link = 0 if machine.link_register is None else registers.get(machine.link_register, 0)
            waiting.append(Seen(sample.time, sample.tid, state, *pointers, argument, is_wait, link))
            if len(waiting) >= MOST_WAITING:
                self._hand_over(sample.pid)

    def caught_up(self, now: float) -> None:
        self.pace = PACE if now < self._hurry_until else Observer.pace
        for pid, samples in list(self._waiting.items()):
            reader = self._followed[pid].reader
            can_wait = reader and reader.can_wait and self._for_samples.left <= 0
            if not can_wait or now > samples[0].time / 1e9 + LONGEST_PAUSE:
                self._hand_over(pid)
        if self._for_looks.left > 0:
            with self._for_looks.spent():
                self._recent = [reader for reader in self._recent if reader.look_again()]
        if now >= self._due:
            self._due = now + SAVE_INTERVAL
            self._notebook.save()

    def finish(self) -> None:
        for pid in list(self._followed):
            self._forget(pid)
        self._notebook.close()
        self._binaries.close()

    def _of(self, pid: int) -> _Followed:
        if pid not in self._followed:
            self._followed[pid] = _Followed(LiveProcess(pid, self._binaries))
        return self._followed[pid]

    def _forget(self, pid: int, since: int | None = None) -> None:
        """Mappings from `since` on are those of an exec, and have overtaken its record."""
        self._hand_over(pid)
        if followed := self._followed.pop(pid, None):
            followed.process.close()
            self._notebook.forget(followed.process)
            self._recent = [one for one in self._recent if one is not followed.reader]
            for mapping in followed.process.mappings:
                if since and mapping.time >= since:
                    self._of(pid).process.map(mapping)

    def _recognised(self, followed: _Followed) -> bool:
        process = followed.process
        new = process.mappings[followed.examined :]
        followed.examined = len(process.mappings)
        for binary in filter(None, map(process.loaded, new)):
            for runtime in runtimes.RUNTIMES:
                try:
                    read = runtime.reader
                    followed.reader = read and read(process, binary, self._notebook)
                except Unavailable as why:
                    self._give_up(followed, runtime.name, str(why))
                    return False
                if followed.reader:
                    self._hurry_until = time.monotonic() + YOUNG
                    return True
        return False

    def _give_up(self, followed: _Followed, runtime: str, advice: str) -> None:
        followed.is_given_up = True
        advice = FORBIDDEN if followed.process.is_forbidden else advice
        if advice and advice not in self._warned:
            self._warned.add(advice)
            detail = f"cannot read the frames of {runtime} in {described(followed.process.pid)}"
            self._notebook.warn(notice(Kind.NOT_SWITCHED_ON, detail, advice))

    def _hand_over(self, pid: int) -> None:
        if (samples := self._waiting.pop(pid, None)) and (reader := self._followed[pid].reader):
            with self._for_samples.spent():
                reader.take(samples)
            if reader not in self._recent:
                self._recent.append(reader)
