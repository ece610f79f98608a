"""Converts the times of a dump to those of the recording.

Where the two clocks differ by an unknown offset, it is bounded from both sides:

    the marker was mapped before the first load:   offset >= marker - first load
    code is loaded before it is sampled:           offset <= sample - load

A header that is stamped by the dump's own clock does better: it is written with the marker.
"""

from dataclasses import dataclass, replace

import numpy as np

from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.layouts import CLOCK_MONOTONIC
from jitinject.formats.perfdata.sideband import TimeConversion
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import NEVER, Ints

MILLISECOND = 1_000_000
SECOND = 1000 * MILLISECOND
DAY = 86_400 * SECOND

MARGIN = MILLISECOND
"""Too early is the safer error: old code has been dead for a while when its address is reused."""
TIGHT_BOUNDS = 250 * MILLISECOND
WITNESSES = 3
AGREEMENT = 10 * MILLISECOND
"""Wider bounds will do if so many pieces of code give nearly the same upper one."""

WALL_CLOCK_MICROSECONDS = range(10**15, 4 * 10**15)
WALL_CLOCK_NANOSECONDS = range(10**18, 4 * 10**18)


@dataclass(frozen=True)
class Clock:
    offset: int = 0
    scale: int = 1
    """0 puts every load at `offset`, for a dump whose times cannot be used."""
    ticks: TimeConversion | None = None

    @property
    def usable(self) -> bool:
        return self.scale != 0

    def convert(self, times: Ints) -> Ints:
        """Converts a dump's times. None becomes 0, the time of what perf found when it attached."""
        if self == Clock() and times.min(initial=1) > 0:
            return times
        times = self.ticks.convert(times) if self.ticks else times * self.scale
        converted: Ints = np.clip(times.clip(0, NEVER - 1) + self.offset, 1, NEVER - 1)
        return converted

    def at(self, time: int) -> int:
        return int(self.convert(np.array([time]))[0])


def is_monotonic(survey: Survey) -> bool:
    events = survey.recording.events
    return events.timed and events.first.clock == CLOCK_MONOTONIC


def stated_clock(survey: Survey) -> Clock | None:
    """Returns the one conversion that needs no estimate, whatever a dump's flags say."""
    events = survey.recording.events
    if is_monotonic(survey):
        return Clock()
    if events.timed and events.first.clock is None and survey.conversion:
        return Clock(ticks=survey.conversion)
    return None


def beginning(dump: Dump) -> int:
    """Returns when the dump was begun, by its own clock. V8 stamps its header by another."""
    if not len(dump.loads):
        return dump.time
    first = int(dump.loads.time.min())
    return dump.time if dump.time and 0 <= first - dump.time < DAY else first


def plainly_wrong(dump: Dump) -> bool:
    """Whether no run on any machine could have read these times from its monotonic clock."""
    first = int(dump.loads.time.min())
    last = int(dump.loads.time.max())
    wall_clock = first in WALL_CLOCK_NANOSECONDS or first in WALL_CLOCK_MICROSECONDS
    return wall_clock or last == 0 or dump.uses_tsc


def unshifted(dump: Dump, marker_time: int) -> Clock:
    """Returns the dump's clock in nanoseconds, still with its own origin."""
    first = int(dump.loads.time.min())
    in_microseconds = first in WALL_CLOCK_MICROSECONDS and abs(first - marker_time) > DAY
    return Clock(scale=1000 if in_microseconds else 1)


def estimate(dump: Dump, marker_time: int, upper_bounds: Ints) -> Clock | None:
    """Estimates the offset between a dump's clock and the recording's.

    `upper_bounds` holds, for each sampled piece of code, its first sample minus its load.
    """
    clock = unshifted(dump, marker_time)
    first = int(dump.loads.time.min())
    last = int(dump.loads.time.max())
    if not marker_time or not last or (first == last and len(dump.loads) > 1):
        return None
    lowest = np.sort(upper_bounds)[:WITNESSES].tolist()
    lower = marker_time - clock.at(beginning(dump))
    upper = lowest[0] if lowest else lower
    if beginning(dump) < first:  # a JVM's late loads spoil the upper bound, so it only trims
        return replace(clock, offset=max(min(lower, upper), lower - MARGIN))
    witnessed = len(lowest) == WITNESSES and lowest[-1] - upper <= AGREEMENT
    if abs(upper - lower) <= TIGHT_BOUNDS or (upper > lower and witnessed):
        return replace(clock, offset=max(upper - MARGIN, lower))
    return None
