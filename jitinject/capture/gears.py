"""Keeps the samples of all threads together within a budget, and still sees short threads.

The rate of an inherited event cannot be changed. So perf opens several clocks, the *gears*, of
which one runs at a time. Each sample has its own period, so the weights stay true.

A new thread gets its first sample after a whole period, and what it runs after its last one is
lost. So while many threads end, a faster gear runs than the usual one.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic_ns

from jitinject.capture.counters import Counter
from jitinject.capture.defaults import COPYING_RATE
from jitinject.capture.options import Option
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import Change, Ended, LiveSample

BUDGET = 3000
"""Samples a second. Each costs a copy of 64 kB, however little of it is used."""
STEP = 8
SECOND = 10**9
STRETCH = SECOND // 10
"""The gear is chosen anew after so long."""
MARGIN = 0.7
"""A faster gear is chosen only if it would use no more of the budget."""
MANY_ENDS = 4
"""Of threads in a stretch."""
WORTH_SEEING = 0.05
"""Of the running time."""
HIGHEST_RATE = Path("/proc/sys/kernel/perf_event_max_sample_rate")


def rates_for(usual: int) -> list[int]:
    """Returns the gears' rates, the usual one first."""
    rates = [usual]
    while rates[-1] * (os.cpu_count() or 1) > _budget(usual) and rates[-1] >= STEP:
        rates.append(rates[-1] // STEP)
    with suppress(OSError):
        if usual == COPYING_RATE and int(HIGHEST_RATE.read_text()) >= usual * STEP:
            rates.append(usual * STEP)
    return rates


def with_gears(options: Sequence[Option], clock: Option, rates: Sequence[int]) -> list[Option]:
    """Puts the gears in place of the event `clock`. All events are off at first."""
    modifiers = (clock.value or "").partition(":")[2]
    gears = [Option("--event", f"cpu-clock/freq={rate}/{modifiers}") for rate in rates]
    others = [option for option in options if option != clock]
    return [Option("--event", "dummy"), *gears, *others, Option("--delay", "-1")]


def _budget(usual: int) -> float:
    """One busy thread always gets the rate that the user has asked for."""
    return max(BUDGET, usual / MARGIN * 1.1)


class Gears(Observer):
    def __init__(self, clocks: Mapping[int, Counter]) -> None:
        """`clocks` are by rate, the usual one first. That one is started."""
        self.clocks = clocks
        self.ids = {one for clock in clocks.values() for one in clock.ids}
        self._usual = self.rate = next(iter(clocks))
        self._budget = _budget(self._usual)
        self._since = self._samples = self._running = self._ends = 0
        self._fast_until = 0
        clocks[self.rate].switch(True)

    def sampled(self, sample: LiveSample) -> None:
        if sample.id in self.ids:
            self._samples += 1
            self._running += sample.period
            self._advance(sample.time)

    def changed(self, change: Change) -> None:
        if isinstance(change, Ended):
            self._ends += 1
            self._advance(change.time)

    def look_closer(self) -> None:
        """For when most of the running time goes unseen, in threads that run for moments."""
        self._fast_until = monotonic_ns() + 5 * SECOND
        if self.rate == self._usual:
            self._shift(0, wants_fast=True)

    def _advance(self, time: int) -> None:
        self._since = self._since or time
        elapsed = time - self._since
        if elapsed < STRETCH and self._samples < self._budget * STRETCH / SECOND:
            return
        unseen = self._ends * SECOND / self._usual / 2
        if self._ends * STRETCH >= MANY_ENDS * elapsed and unseen >= WORTH_SEEING * self._running:
            self._fast_until = max(self._fast_until, time + SECOND)
        self._shift(self._running / max(elapsed, 1), time < self._fast_until)
        self._since = time
        self._samples = self._running = self._ends = 0

    def _shift(self, busy_threads: float, wants_fast: bool) -> None:
        fitting = (
            rate
            for rate in self.clocks
            if (wants_fast or rate <= self._usual)
            and rate * busy_threads <= self._budget * (MARGIN if rate > self.rate else 1)
        )
        rate = max(fitting, default=min(self.clocks))
        if rate != self.rate:
            self.clocks[rate].switch(True)
            self.clocks[self.rate].switch(False)
            self.rate = rate
