"""Finds each process's perf map."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from jitinject.discovery.markers import has_arena
from jitinject.discovery.places import Finder, OwnDump, Place
from jitinject.errors import Unavailable
from jitinject.jitdump.perfmap import PerfMap
from jitinject.perfdata.processes import Process
from jitinject.report import Kind, Notices


def find_perf_maps(
    processes: Iterable[Process], dumps: dict[Process, OwnDump], finder: Finder, notices: Notices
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
        if perf_map := _first_usable(places, finder, notices):
            yield process, perf_map


def _first_usable(places: Iterable[Place], finder: Finder, notices: Notices) -> PerfMap | None:
    """Most processes have none. If one is there, and none can be used, that is worth a warning."""
    unusable = []
    for place in places:
        try:
            perf_map = finder.read(place)
        except Unavailable as why:
            with suppress(Unavailable):
                finder.inode(place)
                unusable.append(f"cannot use {place}: {why}")
            continue
        if isinstance(perf_map, PerfMap) and len(perf_map.addresses):
            return perf_map
    if unusable:
        advice = "The code that only it lists has no name. Give a map that can be used with --dump."
        notices.add(Kind.DAMAGED_PERF_MAP, unusable[0], advice)
    return None
