"""Describes a matched dump for the timeline, once for each process that announced it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jitinject.codemap.discovery.clocks import Clock
from jitinject.codemap.discovery.mapped_files import CodeInFiles
from jitinject.codemap.discovery.markers import Claim
from jitinject.codemap.discovery.matching import Match
from jitinject.codemap.discovery.writers import Writers, warn_of_unknown, writers_of
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.processes import Process
from jitinject.support.report import Notices
from jitinject.support.store.files import FileLayer


class DumpUse(NamedTuple):
    process: Process
    file: int
    dump: Dump
    clock: Clock
    writers: Writers
    attached_at: int
    """When the recording began."""
    later_files: tuple[tuple[int, int], ...]
    """The ranges in which all code from before then is dead."""
    is_earlier_fork: bool
    """It has the dump from a parent, which it left before the recording began."""


def dump_uses(
    matches: list[Match],
    clocks: dict[Claim, Clock],
    number_of: Callable[[Dump, int], int],
    attached_at: int,
    files: FileLayer,
    notices: Notices,
) -> Iterator[DumpUse]:
    """Says how each process uses its dump, for the claims that have a clock.

    The other claims are those that `--pid` leaves out. They serve only as evidence.
    """
    for dump, claims in _by_dump(matches).items():
        wanted = [claim for claim in claims if claim in clocks]
        if not wanted:
            continue
        writers = writers_of(dump, clocks[wanted[0]], claims, files)
        warn_of_unknown(dump, writers, notices)
        forks = _known_forks(dump, claims, writers)
        in_files = CodeInFiles(dump, files)
        for claim in wanted:
            process = claim.process
            yield DumpUse(
                process=process,
                file=number_of(dump, process.pid),
                dump=dump,
                clock=clocks[claim],
                writers=writers,
                attached_at=attached_at,
                later_files=tuple((one.start, one.end) for one in in_files.later_files(process)),
                is_earlier_fork=not claim.time and process.pid in forks,
            )


def _by_dump(matches: list[Match]) -> dict[Dump, list[Claim]]:
    """One claim for each process, in order of pid."""
    claims: dict[Dump, dict[Process, Claim]] = defaultdict(dict)
    for match in matches:
        if match.dump:
            claims[match.dump].setdefault(match.claim.process, match.claim)
    return {
        dump: sorted(by_process.values(), key=lambda claim: claim.process.pid)
        for dump, by_process in claims.items()
    }


def _known_forks(dump: Dump, claims: list[Claim], writers: Writers) -> set[int]:
    """The pids that wrote as forks, and all that share the dump with its founder."""
    forks = set(writers.known.values())
    announcers = {claim.process.pid for claim in claims}
    return forks | (announcers - {dump.pid}) if dump.pid in announcers else forks
