"""Judges whether a dump belongs to a process, or to another run that had the same pid.

Times decide where both sides have the same clock and the marker was seen. Otherwise addresses
do: arenas lie at random places, so another run's code is outside all that this process mapped.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jitinject.codemap.discovery import clocks
from jitinject.codemap.discovery.clocks import MILLISECOND, SECOND, Clock
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.perfmap import PerfMap
from jitinject.formats.perfdata.memory import anything, could_be_arena, is_arena
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import NEVER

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


class Fit(NamedTuple):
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
    """Says how well a dump fits a process, or returns None for the dump of another run.

    `vouched` says that something else ties the two together.
    """
    clock = clocks.stated_clock(survey)
    monotonic = clocks.is_monotonic(survey)
    distance = NEVER
    if clock and marker_time:
        distance = abs(clock.at(clocks.beginning(dump)) - marker_time)
    if not len(dump.loads):
        return Fit(Clock(), Addresses.SAY_NOTHING, distance if distance <= PROMPT else NEVER)
    addresses = addresses_of(dump, process)
    possible = addresses != Addresses.ELSEWHERE
    if clock:
        begins = clock.at(clocks.beginning(dump))
        ends = clock.at(int(dump.loads.time.max()))
        in_life = max(process.start, marker_time - PROMPT) <= ends
        in_life &= begins <= min(process.end, survey.latest + OVERHANG)
        # Ticks that are not said to be ticks take more than a rough match.
        as_stated = monotonic or dump.uses_tsc
        if in_life and (distance <= PROMPT or (as_stated and possible)):
            return Fit(clock, addresses, distance)
    same_run = not monotonic or vouched or clocks.plainly_wrong(dump)
    return Fit(None, addresses) if same_run and possible else None


def addresses_of(file: Dump | PerfMap, process: Process) -> Addresses:
    step = max(len(file.addresses) // LOADS_ASKED, 1)
    addresses = np.append(file.addresses[:LOADS_ASKED], file.addresses[::step])
    memory = process.memory()
    if memory.ever(is_arena, addresses).any():
        return Addresses.IN_ITS_ARENAS
    if memory.has(is_arena) and not memory.ever(anything, addresses).all():
        return Addresses.ELSEWHERE
    if memory.ever(could_be_arena, addresses).any():
        return Addresses.IN_ITS_ARENAS
    return Addresses.SAY_NOTHING
