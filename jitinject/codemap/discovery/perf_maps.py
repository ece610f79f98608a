"""Finds each process's perf map."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from jitinject.codemap.discovery.evidence import Addresses, addresses_of
from jitinject.codemap.discovery.markers import has_arena
from jitinject.codemap.discovery.places import Finder, OwnDump
from jitinject.formats.jitdump.perfmap import PerfMap
from jitinject.formats.perfdata import wall_clock
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notices
from jitinject.support.store.places import Place

COARSEST_FILE_TIME = 2
"""Seconds by which a file system may round a time down."""


def find_perf_maps(
    processes: Iterable[Process],
    dumps: dict[Process, OwnDump],
    survey: Survey,
    finder: Finder,
    notices: Notices,
) -> Iterator[tuple[Process, PerfMap]]:
    """Finds the perf map of each process.

    A map belongs to the last process with its pid that had a JIT, even an inherited one.
    """
    authors: dict[int, Process] = {}
    with_jit: set[int] = set()
    for process in processes:
        if any(one in dumps or has_arena(one) for one, _ in process.lineage()):
            authors[process.pid] = process
            with_jit.add(process.pid)
        elif finder.given_perf_maps(process.pid) and process.pid not in with_jit:
            authors[process.pid] = process
    for process in authors.values():
        places = finder.perf_map_places(process.pid, dumps.get(process))
        own = (one for one in places if not _is_left_over(one, process, survey, finder))
        if perf_map := _first_usable(own, finder, notices):
            yield process, perf_map


def is_older(file: os.stat_result, moment: float) -> bool:
    """Whether a file was surely last written before a time of the wall clock."""
    return file.st_mtime + COARSEST_FILE_TIME < moment


def _is_left_over(place: Place, process: Process, survey: Survey, finder: Finder) -> bool:
    """Whether a map in /tmp, which nobody clears, is that of an earlier process with this pid."""
    is_in_tmp = os.path.dirname(os.path.abspath(os.fsdecode(place.path))) == "/tmp"
    if not is_in_tmp or place in finder.given_perf_maps(process.pid):
        return False
    began = wall_clock.at(survey, process.start) if process.start else None
    with suppress(Unavailable):
        if began is not None and is_older(finder.status(place), began):
            return True
        return addresses_of(finder.read(place), process) == Addresses.ELSEWHERE
    return False


def _first_usable(places: Iterable[Place], finder: Finder, notices: Notices) -> PerfMap | None:
    """Most processes have none. If one is there, and none can be used, that is worth a warning."""
    unusable = []
    for place in places:
        try:
            perf_map = finder.read(place)
        except Unavailable as why:
            with suppress(Unavailable):
                finder.status(place)
                unusable.append(f"cannot use {place}: {why}")
            continue
        if isinstance(perf_map, PerfMap) and len(perf_map.addresses):
            return perf_map
    if unusable:
        advice = "The code that only it lists has no name. Give a map that can be used with --dump."
        notices.add(Kind.DAMAGED_PERF_MAP, unusable[0], advice)
    return None
