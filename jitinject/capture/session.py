"""One recording, from the start of perf to its end."""

import os
import resource
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jitinject.capture import gears, place
from jitinject.capture.command import Command
from jitinject.capture.counters import Counter, counters_of
from jitinject.capture.ending import Ending
from jitinject.capture.governor import Governor
from jitinject.capture.listener import Listener
from jitinject.capture.options import Option
from jitinject.capture.perf import Perf, Trial, output_in_memory
from jitinject.capture.perf_process import PerfProcess, SilentEnd
from jitinject.capture.pieces import Pieces
from jitinject.capture.reading.notebook import Notebook
from jitinject.capture.reading.readers import Readers
from jitinject.capture.setup import Setup
from jitinject.capture.sleepers import samples_of_sleepers
from jitinject.capture.unsampled import Unsampled
from jitinject.codemap.binaries.build_ids import vdso_as_file
from jitinject.formats.perfdata.events import CPU_CLOCK, DUMMY
from jitinject.formats.perfdata.layouts import NATIVE, Record
from jitinject.formats.perfdata.live.header import header_for
from jitinject.formats.perfdata.live.history import History
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import Shapes
from jitinject.formats.perfdata.live.tail import Tail, recording_in
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.wait_marks import is_wait_event
from jitinject.support.errors import EXHAUSTED
from jitinject.support.report import Kind, Notice, notice

MOST_UNREAD = 1 << 30
"""Bytes in memory. If we fall further behind, the kernel ends perf."""
NICENESS = -10
TRIES = 3


@dataclass
class Session:
    perf: Perf
    setup: Setup
    trial: Trial
    output: Path
    command: Command | None
    duration: float | None
    observers: Sequence[Observer]
    warn: Callable[[Notice], None]

    def run(self) -> Ending:
        options = self.setup.for_perf(self.command.pid if self.command else None)
        options += self.trial.options
        with _ahead_of_the_program(), ExitStack() as cleanup:
            if not self.setup.is_listened:
                return self._leave_it_to_perf(options, cleanup)
            self._connect(options, cleanup)
            ending = Ending(self.command, self.duration)
            with ending.heeding_signals():
                self._listen(ending, cleanup)
            return ending

    def _leave_it_to_perf(self, options: list[Option], cleanup: ExitStack) -> Ending:
        place.make_way(self.output)
        process = PerfProcess(self.perf, [*options, Option("--output", str(self.output))])
        cleanup.enter_context(closing(process))
        ending = Ending(self.command, self.duration)
        with ending.heeding_signals():
            if self.command:
                self.command.start()
            while not process.has_ended():
                if ending.has_come(time.monotonic()):
                    process.stop()
                if ending.takes_wish_for_piece():
                    process.send(signal.SIGUSR2)
                time.sleep(Observer.pace)
        self._warn_if_failed(process)
        return ending

    def _connect(self, options: list[Option], cleanup: ExitStack) -> None:
        """Starts perf: with gears, or else without, where we cannot get at its events."""
        if clock := self.setup.clock:
            with suppress(OSError), ExitStack() as attempt:
                self._start(gears.with_gears(options, clock, self.setup.rates), attempt)
                events = self._tail.recording.events.all
                self._counters = counters_of(self._process.pid, events, attempt)
                cleanup.enter_context(attempt.pop_all())
                return
        self._counters = []
        self._start(options, cleanup)

    def _start(self, options: list[Option], cleanup: ExitStack) -> None:
        for tries_left in reversed(range(TRIES)):
            self._fd, output = output_in_memory(cleanup)
            with suppress(*[SilentEnd] * bool(tries_left)):
                self._process = PerfProcess(self.perf, [*options, output], self._fd)
                break
        cleanup.enter_context(closing(self._process))
        self._tail = Tail(self._fd)

    def _listen(self, ending: Ending, cleanup: ExitStack) -> None:
        self._shapes = Shapes(self._tail.recording)
        self._history = History(self._shapes)
        place.make_way(self.output)
        self._pieces = Pieces(
            self.output, self._header(), self._history, self.setup.writing, self.setup.has_waits
        )
        cleanup.enter_context(closing(self._pieces))
        recorded = self.command.pid if self.command and self.setup.has_command_in_it else None
        self._listener = Listener(self._shapes, self._pieces, recorded)
        own = list(self._switched_on())
        self._listener.observers += [*own, *self.observers]
        if self._shapes.reads_copies and (machine := self._shapes.machine):
            notebook = Notebook(place.dumps_of(self.output), self._pieces, self._shapes, self.warn)
            self._listener.observers.append(Readers(self._shapes, machine, notebook))
        if self.command:
            self.command.start()
        for one in own:
            if isinstance(one, gears.Gears) and not self.setup.is_wide:
                self._listener.observers.append(Unsampled(one, self._shapes, self._pieces.add))
        try:
            self._follow(ending)
            self._finish()
        except OSError as error:
            if error.errno not in EXHAUSTED:
                raise
            detail = f"the recording has ended early: {error.strerror}"
            advice = f"The program was not disturbed. {EXHAUSTED[error.errno]}"
            self.warn(notice(Kind.UNFINISHED_RECORDING, detail, advice))
        finally:
            self._process.stop()

    def _switched_on(self) -> Iterator[Observer]:
        for side_band in self._of_kind(DUMMY):
            side_band.switch(True)
        if clocks := self._of_kind(CPU_CLOCK):
            yield gears.Gears(dict(zip(self.setup.rates, clocks, strict=True)))
        yield from (Governor(one) for one in self._counters if is_wait_event(one.event, NATIVE))

    def _of_kind(self, kind: tuple[int, int]) -> list[Counter]:
        return [one for one in self._counters if one.event.kind(NATIVE) == kind]

    def _follow(self, ending: Ending) -> None:
        self._drain()
        self._add_sleepers()
        while not self._process.has_ended() and not self._pieces.is_at_its_limit:
            self._read()
            if ending.has_come(now := time.monotonic()):
                return
            self._pieces.save_if_due(now)
            self._process.limit_output(self._tail.position + MOST_UNREAD)
            if not self._tail.is_behind:
                for observer in self._listener.observers:
                    observer.caught_up(now)
                if self._pieces.switch_if_due(now, ending.takes_wish_for_piece()):
                    self._add_sleepers()
                self._rest()

    def _rest(self) -> None:
        """perf gets a moment to answer, so that what we read next is fresh."""
        pace = self._listener.pace
        time.sleep(pace * 0.8)
        self._process.hurry()
        time.sleep(pace * 0.2)

    def _finish(self) -> None:
        ended = time.monotonic_ns()
        for counter in self._counters:
            counter.switch(False)
        self._process.stop()
        while not self._process.has_ended():
            self._drain()
            time.sleep(0.002)
        self._drain()
        for observer in self._listener.observers:
            observer.finish()
        has_failed = self._warn_if_failed(self._process)
        if not has_failed:
            self._tail.recording = recording_in(self._fd)
            self._pieces.header = self._header()
        self._pieces.finish(ended, is_whole=not has_failed)

    def _read(self) -> None:
        records = self._tail.read()
        if self._counters:  # These would give the gears their own names again.
            records = [one for one in records if one[0] != Record.EVENT_UPDATE]
        self._listener.take(records)

    def _drain(self) -> None:
        self._read()
        while self._tail.is_behind:
            self._read()

    def _header(self) -> Recording:
        is_geared = bool(self._counters)
        vdso = b"".join(build_id for build_id, _ in vdso_as_file())
        return header_for(
            self._tail.recording, self.trial.recording, self.setup.words, is_geared, vdso
        )

    def _add_sleepers(self) -> None:
        for event in self._pieces.header.events.all:
            if self.setup.has_waits and self._shapes.reads_copies and is_wait_event(event, NATIVE):
                for sample in samples_of_sleepers(self._history.threads(), event, self._shapes):
                    self._listener.take([sample])

    def _warn_if_failed(self, process: PerfProcess) -> bool:
        if why := process.failure():
            advice = "What it had recorded is kept, and the program was not disturbed."
            self.warn(notice(Kind.UNFINISHED_RECORDING, f"perf has ended early: {why}", advice))
        return bool(why)


@contextmanager
def _ahead_of_the_program() -> Iterator[None]:
    """Lets us and perf keep up with many threads. The command, forked before, is not touched."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    before = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, min(before, NICENESS))
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, before)
