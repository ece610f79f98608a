"""Bounds what `record --wall` costs a program whose threads switch very often.

Each wait costs a copy of the stack. At 100,000 switches a second that is gigabytes, and the program
runs at a third of its speed. So the copies have a budget, and their event is paused while that is
overdrawn. The small records that time each wait are not paused.
"""

from dataclasses import dataclass

from jitinject.capture.counters import Counter
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import LiveSample

RESUME_AT = 128
"""Samples."""


@dataclass
class _Budget:
    per_second: int
    saved_at_most: int
    spent: float = 0
    time: float = 0

    def left_at(self, time: float) -> float:
        if time > self.time:
            self.spent = max(self.spent - (time - self.time) * self.per_second, 0)
            self.time = time
        return self.saved_at_most - self.spent


class Governor(Observer):
    def __init__(self, waits: Counter) -> None:
        """Starts the event."""
        self._waits = waits
        # The first is what the program should bear, and the second what perf can keep up with.
        self._budgets = _Budget(3000, 8000), _Budget(5000, 300)
        self._is_paused = False
        waits.switch(True)

    def sampled(self, sample: LiveSample) -> None:
        if sample.id in self._waits.ids and sample.period:
            for budget in self._budgets:
                budget.spent += 1
                if budget.left_at(sample.time / 1e9) < 0 and not self._is_paused:
                    self._pause(True)

    def caught_up(self, now: float) -> None:
        if self._is_paused and all(one.left_at(now) >= RESUME_AT for one in self._budgets):
            self._pause(False)

    def _pause(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        self._waits.switch(not is_paused)
