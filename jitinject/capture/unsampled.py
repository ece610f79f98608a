"""Compares the sampled time with the kernel's own count, and puts the rest into the recording.

That is the time of very short threads, of lost samples, and of the kernel where we may not see it.
"""

import time
from collections.abc import Callable

from jitinject.capture.gears import Gears
from jitinject.formats.perfdata.layouts import Misc, Record, Sample
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import LiveSample, Shapes
from jitinject.formats.perfdata.live.tail import Records
from jitinject.formats.perfdata.notes import NOT_SAMPLED, NOT_SAMPLED_PID

INTERVAL = 0.5
"""Seconds, or more where counting takes long."""
MOST_TIME_COUNTING = 0.02
WORTH_A_SAMPLE = 0.02
BLIND = 0.4
"""Of the running time."""
LEAST = 50_000_000
"""Nanoseconds."""
ON_THE_WAY = 0.1
"""Of what was counted in the last interval, this much may be in samples that are still to come."""
PLACE = range(0x1000, 0x2000)


class Unsampled(Observer):
    def __init__(self, gears: Gears, shapes: Shapes, add: Callable[[Records], None]) -> None:
        self._gears = gears
        self._clocks = list(gears.clocks.values())
        self._shapes = shapes
        self._add = add
        self._start = self._counted = self._accounted = self._count()
        self._latest = 0
        self._due = time.monotonic() + INTERVAL
        self._is_declared = False

    def sampled(self, sample: LiveSample) -> None:
        if sample.id in self._gears.ids:
            self._accounted += sample.period
            self._latest = max(self._latest, sample.time)

    def caught_up(self, now: float) -> None:
        if now >= self._due:
            self._account(ON_THE_WAY)
            self._due = now + max(INTERVAL, (time.monotonic() - now) / MOST_TIME_COUNTING)

    def finish(self) -> None:
        self._account(0)

    def _count(self) -> int:
        return sum(clock.count() for clock in self._clocks)

    def _account(self, on_the_way: float) -> None:
        before, self._counted = self._counted, self._count()
        missing = self._counted - self._accounted - int(on_the_way * (self._counted - before))
        if missing < max(LEAST, WORTH_A_SAMPLE * (self._counted - self._start)):
            return
        if on_the_way and missing > BLIND * (self._counted - self._start):
            self._gears.look_closer()
        self._accounted += missing
        self._start = self._counted
        when = max(
            self._latest, time.monotonic_ns() - 2 * LEAST
        )  # viewers have passed what is older
        pid, name, shapes = NOT_SAMPLED_PID, NOT_SAMPLED.encode(), self._shapes
        if not self._is_declared:
            self._is_declared = True
            self._add([(Record.COMM, shapes.earlier_thread(pid, pid, name))])
            self._add([(Record.MMAP2, shapes.new_mapping(pid, when - 1, PLACE, name))])
        values = {Sample.IP: PLACE.start, Sample.TID: pid, Sample.TIME: when}
        values[Sample.PERIOD] = missing
        sample = shapes.new_sample(self._clocks[0].event, values, pid, None, Misc.USER)
        self._add([(Record.SAMPLE, sample)])
