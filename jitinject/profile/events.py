"""What the names of perf's events mean, whichever machine counted them."""

import re
from collections.abc import Sequence

import numpy as np

from jitinject.samples.table import SampleTable
from jitinject.support.arrays import stable_order

WALL_CLOCK = "wall-clock"
"""Our name for the running time and the waits of `record --wall` together."""
CLOCK = re.compile("(cpu|task)-clock")
"""The events whose periods are nanoseconds of running time."""
CYCLES = re.compile(r"(\w+/)?(cpu[-_])?cycles(?![\w.-])")
"""The events that count running time in the processor's cycles, as perf does wherever it can."""

USUAL_RATE = 3.0
SLOWEST_RATE = 0.3
FASTEST_RATE = 7.0
"""In cycles for each nanosecond."""

_PRECISION = re.compile(r"(?<=[:/])[a-zA-Z]*$")
_OF_CORES = re.compile(r"(?:cpu|cpu_[a-z]+|armv\d\w+|apple_\w+)/([^/]+)/([a-zA-Z]*)")


def on_all_cores(event: str) -> str:
    """A hybrid processor has an event for each kind of core: `cpu_atom/cycles/P` is `cycles:P`."""
    parts = _OF_CORES.fullmatch(event)
    return ":".join(filter(None, parts.groups())) if parts else event


def joined_over_cores(events: Sequence[str]) -> list[str]:
    """Gives one name to the events that differ only in their kind of core. The others stay."""
    whole = {event: on_all_cores(event) for event in events}
    names = list(whole.values())
    return [whole[event] if names.count(whole[event]) > 1 else event for event in events]


def is_meant(event: str, name: str) -> bool:
    """Whether a user's `name` is the event's, without its kind of core or a suffix such as `:u`."""
    return any(re.match(rf"{re.escape(name)}($|[:/])", one) for one in (event, on_all_cores(event)))


def plain(event: str) -> str:
    """The name that the event has on any machine: perf adds as much precision as one offers."""
    event = on_all_cores(event)
    return _PRECISION.sub(lambda letters: re.sub("[pPH]", "", letters[0]), event).removesuffix(":")


def clock_rate(cycles: SampleTable) -> float:
    """Estimates the cycles of a nanosecond, from threads that ran from one sample to their next.

    A thread that paused in between seems slower, so the estimate is one of the higher values.
    """
    by_time = np.argsort(cycles.time, kind="stable")
    cycles = cycles.where(by_time[stable_order(cycles.thread[by_time])])
    rates = cycles.weight[1:] / np.diff(cycles.time).clip(1)
    plausible = (np.diff(cycles.thread) == 0) & (rates >= SLOWEST_RATE) & (rates <= FASTEST_RATE)
    return float(np.quantile(rates[plausible], 0.75)) if plausible.any() else USUAL_RATE
