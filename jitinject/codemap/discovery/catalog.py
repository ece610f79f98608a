"""Gathers the dumps and perf maps of a recording, each with its process and its clock."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from jitinject import runtimes
from jitinject.codemap.discovery import markers
from jitinject.codemap.discovery.dump_uses import DumpUse, dump_uses
from jitinject.codemap.discovery.mapped_files import CodeInFiles
from jitinject.codemap.discovery.markers import Claim
from jitinject.codemap.discovery.matching import Match, match_dumps, warn_if_lacking
from jitinject.codemap.discovery.perf_maps import find_perf_maps
from jitinject.codemap.discovery.places import Finder, OwnDump
from jitinject.codemap.discovery.timing import clocks_of
from jitinject.formats.jitdump.code import CodeFile
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.notes import noted_frames
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.read_frames import ReadFrames
from jitinject.runtimes import without_dump
from jitinject.runtimes.runtime import LogFinder
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notice, Notices
from jitinject.support.store.files import FileLayer

DAMAGE_LISTED = 5


class PerfMapUse(NamedTuple):
    process: Process
    file: int


@dataclass
class Catalog:
    matches: list[Match] = field(default_factory=list)
    injected: list[Process] = field(default_factory=list)
    """Left alone, because their JIT code is mapped already."""
    files: list[CodeFile] = field(default_factory=list)
    pids: list[int] = field(default_factory=list)
    """For each file, the process that it was found for."""
    dumps: list[DumpUse] = field(default_factory=list)
    perf_maps: list[PerfMapUse] = field(default_factory=list)
    logs: dict[str, LogFinder] = field(default_factory=dict)
    """By the name of their runtime."""
    read_frames: ReadFrames | None = None
    """Those that `record` has read from the processes."""
    read_samples: int = 0
    _numbers: dict[CodeFile, int] = field(default_factory=dict)

    def number(self, file: CodeFile, pid: int) -> int:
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
    """Finds the dumps and perf maps of a recording.

    `given` are the values of `--dump`. With `pids`, only their files are gathered.
    """
    logs = {}
    for name, kind in runtimes.LOGS.items():
        logs[name] = kind.finder(given, beside, files)
        given = logs[name].other_words
    finder = Finder(given, beside, survey.recording.name, files)
    processes = [one for one in survey.processes if not pids or one.pid in pids]
    injected = [one for one in processes if markers.injected_files(one)]
    left_alone = set(injected)
    claims = [c for one in processes if one not in left_alone for c in markers.claims_of(one)]
    matches = match_dumps([*claims, *_rivals_of(claims, survey, pids, finder)], finder, survey)
    catalog = Catalog(matches[: len(claims)], injected, logs=logs)
    for match in catalog.matches:
        warn_if_lacking(match, notices)
    clocks = clocks_of(catalog.matches, survey, notices)
    catalog.dumps += dump_uses(matches, clocks, catalog.number, survey.earliest, files, notices)
    rewritten = [one for one in processes if one not in left_alone]
    _add_perf_maps(catalog, rewritten, survey, finder, notices)
    _find_memory_in_files(catalog, survey, files)

    for file in catalog.files:
        _warn_of_damage(file, notices)
    for use in catalog.dumps:
        notices.extend(runtimes.flaws_of(use.dump.file, use.process.pid))
    used = {*catalog.files, *(match.dump for match in matches)}
    for file in finder.named:
        if file not in used and not injected:
            advice = "Check that it is from this run, or name its process with --dump PID=FILE."
            notices.add(Kind.UNUSED_DUMP, f"{file.name} fits no process of the recording", advice)
    for process in injected:
        detail = f"{markers.label(process)} has its JIT code mapped already, and is left as it is"
        notices.add(Kind.ALREADY_INJECTED, detail, "For other options, start from the original.")
    cannot = _jits_without_dump(catalog, survey)
    notices.extend(cannot)
    if (name := noted_frames(survey.recording)) and survey.recording.events.any_has(
        Sample.STACK_USER
    ):
        _add_read_frames(catalog, name, survey, finder, notices)
    if not (catalog.files or injected or name or any(claim.marker for claim in claims)):
        _warn_of_no_marker(survey, cannot, notices)
    return catalog


def _add_read_frames(
    catalog: Catalog, name: str, survey: Survey, finder: Finder, notices: Notices
) -> None:
    try:
        catalog.read_frames = finder.frames(name)
        catalog.read_samples = catalog.read_frames.count_between(survey.earliest, survey.latest)
    except Unavailable as why:
        notices.add(
            Kind.MISSING_DUMP,
            f"cannot use {name}, which has the frames that were read from the processes: {why}",
            "Only their native code has names. Give its folder with --dump.",
        )


def _rivals_of(
    claims: list[Claim], survey: Survey, pids: Collection[int], finder: Finder
) -> list[Claim]:
    """The claims of other processes that could have a better right to the same dumps."""
    others = (one for one in survey.processes if pids and one.pid not in pids)
    names = {claim.inner_pid for claim in claims}
    theirs = (claim for process in others for claim in markers.claims_of(process))
    return [claim for claim in theirs if claim.inner_pid in names or finder.named]


def _add_perf_maps(
    catalog: Catalog, processes: list[Process], survey: Survey, finder: Finder, notices: Notices
) -> None:
    own = {m.claim.process: OwnDump(m.dump, m.claim.inner_pid) for m in catalog.matches if m.dump}
    of_forks = {
        pid: OwnDump(dump, inner_pid)
        for dump, writers in {use.dump: use.writers for use in catalog.dumps}.items()
        for inner_pid, pid in writers.known.items()
    }
    for process in processes:
        if process.pid in of_forks and (process not in own or not process.start):
            own[process] = of_forks[process.pid]
    for process, perf_map in find_perf_maps(processes, own, survey, finder, notices):
        catalog.perf_maps.append(PerfMapUse(process, catalog.number(perf_map, process.pid)))


def _find_memory_in_files(catalog: Catalog, survey: Survey, files: FileLayer) -> None:
    """An arena can be mapped by a forebear, and be filled by a fork."""
    in_files = [CodeInFiles(file, files) for file in catalog.files]
    paths: set[bytes] = set()
    uses: list[DumpUse | PerfMapUse] = [*catalog.dumps, *catalog.perf_maps]
    for use in uses:
        for process in [*(one for one, _ in use.process.lineage()), *use.process.descendants()]:
            paths |= in_files[use.file].memory_paths(process)
    if paths:
        survey.processes.take_as_memory(paths)


def _warn_of_damage(file: CodeFile, notices: Notices) -> None:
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
