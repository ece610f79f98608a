"""Whether a dump belongs to a process, or to another run that had the same pid.

Times decide where both sides have the same clock and the marker was seen. Otherwise addresses
do: arenas lie at random places, so another run's code is outside all that this process mapped.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from jitinject.arrays import NEVER, ranges
from jitinject.discovery import clocks
from jitinject.discovery.clocks import MILLISECOND, SECOND, Clock
from jitinject.jitdump.dump import Dump
from jitinject.perfdata.layouts import CLOCK_MONOTONIC
from jitinject.perfdata.memory import extents
from jitinject.perfdata.processes import Process
from jitinject.perfdata.survey import Survey

LOADS_ASKED = 512
PROMPT = SECOND
"""A dump begins within this time of its marker."""
OVERHANG = 50 * MILLISECOND
"""A process lives on for a moment after its last record."""


class Addresses(IntEnum):
    """What the addresses of a dump's code say of a process; the lower, the better they fit."""

    IN_ITS_ARENAS = 0
    SAY_NOTHING = 1
    ELSEWHERE = 2


@dataclass(frozen=True)
class Fit:
    clock: Clock | None
    """None if it has to be estimated."""
    addresses: Addresses
    distance: int = NEVER
    """Between the marker and the dump's beginning."""

    def beats(self, other: "Fit") -> bool:
        """Whether this is better beyond doubt."""
        if self.addresses != other.addresses:
            return self.addresses < other.addresses
        return self.distance < NEVER and 10 * self.distance < other.distance


def fit(
    dump: Dump, process: Process, marker_time: int, survey: Survey, vouched: bool
) -> Fit | None:
    """None for another run's dump. `vouched` says that something else ties the two together."""
    if not len(dump.loads):
        return Fit(Clock(), Addresses.SAY_NOTHING)
    addresses = _addresses(dump, process)
    possible = addresses != Addresses.ELSEWHERE
    events = survey.recording.events
    monotonic = events.timed and events.first.clock == CLOCK_MONOTONIC
    ticks = survey.conversion if events.timed and events.first.clock is None else None
    for clock in clocks.stated_clocks(dump, monotonic, ticks):
        begins, ends = clock.at(clocks.beginning(dump)), clock.at(int(dump.loads.time.max()))
        in_life = max(process.start, marker_time - PROMPT) <= ends
        in_life &= begins <= min(process.end, survey.latest + OVERHANG)
        distance = abs(begins - marker_time) if marker_time else NEVER
        # Ticks that are not said to be ticks, or the reverse, take more than a rough match.
        as_stated = dump.uses_tsc == (clock.ticks is not None) or monotonic
        if in_life and (distance <= PROMPT or (as_stated and possible)):
            return Fit(clock, addresses, distance)
    same_run = not monotonic or vouched or clocks.plainly_wrong(dump)
    return Fit(None, addresses) if same_run and possible else None


def _addresses(dump: Dump, process: Process) -> Addresses:
    step = max(len(dump.addresses) // LOADS_ASKED, 1)
    addresses = np.append(dump.addresses[:LOADS_ASKED], dump.addresses[::step])
    memory = process.memory()
    arenas = [one for one in memory if one.anonymous and one.executable]
    if ranges.covered(addresses, *extents(arenas)[:2]).any():
        return Addresses.IN_ITS_ARENAS
    if arenas and not ranges.covered(addresses, *extents(memory)[:2]).all():
        return Addresses.ELSEWHERE
    return Addresses.SAY_NOTHING
