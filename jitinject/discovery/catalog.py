"""Gathers the dumps and perf maps of a recording, each with its process and its clock."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from jitinject import runtimes
from jitinject.discovery import markers
from jitinject.discovery.clocks import Clock
from jitinject.discovery.matching import Match, match_dumps
from jitinject.discovery.places import Finder, Place
from jitinject.discovery.timing import clocks_of
from jitinject.errors import Unavailable
from jitinject.jitdump.dump import Dump
from jitinject.jitdump.perfmap import PerfMap
from jitinject.perfdata.processes import Process
from jitinject.perfdata.survey import Survey
from jitinject.report import Kind, Notice, Notices
from jitinject.runtimes import without_dump
from jitinject.store.files import FileLayer

DAMAGE_LISTED = 5


class DumpUse(NamedTuple):
    """A dump, as one of the processes that announced it has it."""

    process: Process
    file: int
    dump: Dump
    clock: Clock
    announcers: Collection[int]
    """The pids of all that announced it."""


class PerfMapUse(NamedTuple):
    process: Process
    file: int


@dataclass
class Catalog:
    matches: list[Match] = field(default_factory=list)
    injected: list[Process] = field(default_factory=list)
    """Left alone, because their JIT code is mapped already."""
    files: list[Dump | PerfMap] = field(default_factory=list)
    pids: list[int] = field(default_factory=list)
    """For each file, the process that it was found for."""
    dumps: list[DumpUse] = field(default_factory=list)
    perf_maps: list[PerfMapUse] = field(default_factory=list)
    _numbers: dict[Dump | PerfMap, int] = field(default_factory=dict)

    def number(self, file: Dump | PerfMap, pid: int) -> int:
        if file not in self._numbers:
            self._numbers[file] = len(self.files)
            self.files.append(file)
            self.pids.append(pid)
        return self._numbers[file]


def discover(
    survey: Survey,
    given: Iterable[str],
    beside: Path,
    files: FileLayer,
    notices: Notices,
    pids: Collection[int] = (),
) -> Catalog:
    """`given` are the values of `--dump`. With `pids`, other processes' dumps are not read."""
    finder = Finder(given, beside, survey.recording.name, files)
    processes = [one for one in survey.processes if not pids or one.pid in pids]
    injected = [one for one in processes if markers.injected_files(one)]
    left_alone = set(injected)
    claims = [c for one in processes if one not in left_alone for c in markers.claims_of(one)]
    catalog = Catalog(match_dumps(claims, finder, survey, notices), injected)
    _add_dumps(catalog, survey, notices)
    _add_perf_maps(catalog, finder, notices)

    for file in catalog.files:
        _warn_of_damage(file, notices)
    for use in catalog.dumps:
        notices.extend(runtimes.flaws_of(use.dump.file, use.process.pid))
    for file in finder.named:
        if file not in catalog.files and not injected:
            advice = "Check that it is from this run, or name its process with --dump PID=FILE."
            notices.add(Kind.UNUSED_DUMP, f"{file.name} fits no process of the recording", advice)
    for process in injected:
        detail = f"{markers.label(process)} has its JIT code mapped already, and is left as it is"
        notices.add(Kind.ALREADY_INJECTED, detail, "For other options, start from the original.")
    cannot = _jits_without_dump(catalog, survey)
    notices.extend(cannot)
    if not catalog.files and not injected and not any(claim.marker for claim in claims):
        _warn_of_no_marker(survey, cannot, notices)
    return catalog


def _add_dumps(catalog: Catalog, survey: Survey, notices: Notices) -> None:
    clocks = clocks_of(catalog.matches, survey, notices)
    announcers: dict[Dump, dict[Process, Match]] = defaultdict(dict)
    for match in catalog.matches:
        if match.dump:
            announcers[match.dump].setdefault(match.claim.process, match)
    for dump, matches in announcers.items():
        pids = {process.pid for process in matches}
        for process, match in matches.items():
            number, clock = catalog.number(dump, process.pid), clocks[match.claim]
            catalog.dumps.append(DumpUse(process, number, dump, clock, pids))


def _add_perf_maps(catalog: Catalog, finder: Finder, notices: Notices) -> None:
    """A map is the work of the last process with its pid that had an arena."""
    latest: dict[int, Match] = {}
    with_dump = {use.process for use in catalog.dumps}
    for match in catalog.matches:
        process = match.claim.process
        forked_from_jit = process.parent in with_dump
        if markers.has_arena(process) or forked_from_jit or finder.assigned(PerfMap, process.pid):
            latest[process.pid] = match
    for pid, match in latest.items():
        places = finder.perf_map_places(match.claim, match.dump)
        if perf_map := _first_perf_map(places, finder, notices):
            number = catalog.number(perf_map, pid)
            catalog.perf_maps.append(PerfMapUse(match.claim.process, number))


def _first_perf_map(places: Iterable[Place], finder: Finder, notices: Notices) -> PerfMap | None:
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


def _warn_of_damage(file: Dump | PerfMap, notices: Notices) -> None:
    """Lists the first few places, and the first of each cause, so that no limit acts unsaid."""
    if not file.damage:
        return
    first_of_each = {damage.what: damage for damage in reversed(file.damage)}
    listed = sorted({*file.damage[:DAMAGE_LISTED], *first_of_each.values()})
    places = "; ".join(f"{size} bytes at offset {offset} ({what})" for offset, size, what in listed)
    if len(listed) < len(file.damage):
        places += "; and more"
    notices.add(
        Kind.DAMAGED_DUMP if isinstance(file, Dump) else Kind.DAMAGED_PERF_MAP,
        f"in {file.name}, skipped {places}",
        "The names or lines in those bytes are missing from the profile. "
        "If the process is still writing, run again when it has ended.",
        count=len(file.damage),
    )


def _jits_without_dump(catalog: Catalog, survey: Survey) -> list[Notice]:
    with_map = {use.process for use in catalog.perf_maps}
    found: list[Notice] = []
    for process in dict.fromkeys(match.claim.process for match in catalog.matches):
        is_sampled = process.pid in survey.sampled_pids
        if is_sampled and process not in with_map and markers.has_arena(process):
            found += without_dump.in_process(one.path for one in process.mappings)
    return list(dict.fromkeys(found))


def _warn_of_no_marker(survey: Survey, cannot: list[Notice], notices: Notices) -> None:
    seen = [runtimes.running_in(one.path for one in p.mappings) for p in survey.processes]
    likely = [one for one in runtimes.RUNTIMES if one in seen] or runtimes.RUNTIMES[:2]
    switches = "; ".join(f"{one.name}: {one.switch}" for one in likely)
    advice = (
        f"Record with `jitinject record -- COMMAND`, or switch jitdump on yourself ({switches})."
    )
    notices.add(
        Kind.NO_MARKER,
        f"no process in {survey.recording.name} announced a jitdump, so there is no code to name",
        cannot[0].advice if cannot else advice,
    )
