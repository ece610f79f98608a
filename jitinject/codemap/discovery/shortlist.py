"""Picks, from many dumps of one name, the few that are worth trying for a process.

Every container has a `jit-1.dump`. The right one began near the process's marker, or has code in
its arenas, so only those are tried, and the time grows with the containers and not their square.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from jitinject.codemap.discovery import clocks
from jitinject.codemap.discovery.markers import Claim
from jitinject.codemap.discovery.places import Finder
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.memory import could_be_arena
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import Ints, distinct, joined, ranges, runs
from jitinject.support.errors import Unavailable
from jitinject.support.store.places import Place

SHORT = 8
PROBES = 16
"""So many of a dump's addresses stand for it."""


class Shortlist:
    def __init__(self, places: list[Place], finder: Finder, survey: Survey) -> None:
        dumps: dict[Dump, Place] = {}
        for place in places:
            with suppress(Unavailable):
                if isinstance(dump := finder.read(place), Dump):
                    dumps.setdefault(dump, place)
        self._places = list(dumps.values())
        self._first_few = places[:SHORT]
        probes = [dump.addresses[:: -(len(dump.addresses) // PROBES + 1)] for dump in dumps]
        addresses = joined(probes)
        order = np.argsort(addresses)
        self._addresses = addresses[order]
        self._dump_of_address = np.repeat(np.arange(len(probes)), list(map(len, probes)))[order]
        clock = clocks.stated_clock(survey)
        beginnings = [clock.at(clocks.beginning(dump)) for dump in dumps] if clock else []
        self._beginnings = np.array(beginnings, np.int64)
        """Of all dumps, or of none if the recording has a clock of its own."""

    def places_for(self, claim: Claim) -> Iterator[Place]:
        """Returns the places to try, the likeliest first; all, if nothing tells them apart."""
        starts, ends, _ = claim.process.memory().extents(could_be_arena)
        numbers = in_arenas = self._with_code_in(starts, ends)
        if claim.time and len(self._beginnings):
            everyone = np.arange(len(self._places))
            numbers = np.append(*(self._nearest(some, claim) for some in (in_arenas, everyone)))
        elif not len(starts):
            numbers = np.arange(len(self._places))
        if not len(numbers):
            return iter(self._first_few)  # so that the warning can say what was tried
        return map(self._places.__getitem__, numbers)

    def _with_code_in(self, starts: Ints, ends: Ints) -> Ints:
        if not len(starts):
            return starts
        firsts, afters = map(self._addresses.searchsorted, ranges.union(starts, ends))
        return distinct(self._dump_of_address[runs(firsts, afters - firsts)])

    def _nearest(self, numbers: Ints, claim: Claim) -> Ints:
        if len(numbers) <= SHORT:
            return numbers
        distances = np.abs(self._beginnings[numbers] - claim.time)
        nearest: Ints = numbers[np.sort(distances.argpartition(SHORT)[:SHORT])]
        return nearest
