"""Decides which dump is whose. Where two readings are equally good, it takes neither.

Each claim goes through its places, the most trusted first, and holds the first dump that fits. If
another claim fits that dump better, it lets go and searches on.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from jitinject.codemap.discovery import clocks
from jitinject.codemap.discovery.evidence import Fit, fit
from jitinject.codemap.discovery.markers import Claim, has_arena, is_marker, label
from jitinject.codemap.discovery.places import Finder
from jitinject.codemap.discovery.shortlist import SHORT, Shortlist
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notices
from jitinject.support.store.places import Place

RIVALS_LISTED = 5
FOREIGN = "it belongs to another run"
OF_ANOTHER_MARKER = "it is the process's other dump"
_ADVICE = {
    Kind.MISSING_DUMP: "Its JIT code keeps hex addresses. Give the dump with --dump PATH.",
    Kind.FOREIGN_DUMP: "It is not used. Give the dump of this run with --dump PATH.",
    Kind.AMBIGUOUS_DUMP: "None is used. Say which is right with --dump PID=FILE.",
}


@dataclass(eq=False)
class Match:
    """How the search for one claim's dump went."""

    claim: Claim
    tried: dict[str, str] = field(default_factory=dict)
    """Why each place was no good."""
    dump: Dump | None = None
    fit: Fit | None = None
    assigned: bool = False
    rivals: str = ""
    """What made it ambiguous."""
    tied: dict[Dump, Fit] = field(default_factory=dict)
    """The dumps that fit it equally well."""


def match_dumps(claims: list[Claim], finder: Finder, survey: Survey) -> list[Match]:
    search = _Search(claims, finder, survey)
    searching = matches = [Match(claim) for claim in claims]
    holders: dict[Dump, list[Match]] = defaultdict(list)
    while searching:
        taken: dict[Dump, list[Match]] = {}
        for match in searching:
            search.go_on(match)
            if match.dump:
                taken[match.dump] = holders[match.dump]
                holders[match.dump].append(match)
        searching = [loser for dump, rivals in taken.items() for loser in _turn_away(dump, rivals)]
        searching = searching or [match for match in matches if _gives_up_tie(match, holders)]
    for dump, rivals in holders.items():
        _withhold_if_tied(dump, rivals)
    return matches


class _Search:
    def __init__(self, claims: list[Claim], finder: Finder, survey: Survey) -> None:
        self._finder = finder
        self._survey = survey
        self._shortlists: dict[int, Shortlist] = {}
        self._remaining = {claim: self._places(claim) for claim in claims}
        self._namesakes: dict[tuple[Process, int], list[Claim]] = defaultdict(list)
        for claim in claims:
            self._namesakes[claim.process, claim.inner_pid].append(claim)

    def go_on(self, match: Match) -> None:
        """Searches on, until it reaches places that have a dump that fits."""
        claim = match.claim
        namesakes = self._namesakes[claim.process, claim.inner_pid]
        for places in self._remaining[claim]:
            tried = (self._tried(match, place) for place in places)
            fits = dict(islice(filter(None, tried), 2 * SHORT + len(namesakes)))
            best = [
                dump for dump in fits if not any(one.beats(fits[dump]) for one in fits.values())
            ]
            if len(best) > len(namesakes):
                names = " and ".join(dump.name for dump in best[:RIVALS_LISTED])
                match.rivals = f"{names} fit equally well"
                match.tied = {dump: fits[dump] for dump in best}
            elif best:  # a process's dumps began in the order of its markers
                match.dump = sorted(best, key=clocks.beginning)[namesakes.index(claim) % len(best)]
                match.fit = fits[match.dump]
                match.assigned = places is self._finder.assigned(Dump, claim.process.pid)
            if best:
                return

    def _places(self, claim: Claim) -> Iterator[Iterable[Place]]:
        """Groups of equal rank. Without a sign of a JIT, only the user's word counts."""
        finder = self._finder
        process = claim.process
        likely = _shows_a_jit(process)
        recorded = [[place] for place in finder.recorded_places(claim)] if likely else []
        if len(self._namesakes[process, claim.inner_pid]) > 1:
            yield from recorded  # the user's word does not say which of its markers is meant
            recorded = []
        # A command's pid is first that of perf's own fork, which runs no JIT.
        if likely or not any(map(_shows_a_jit, self._survey.processes.with_pid(process.pid))):
            yield finder.assigned(Dump, process.pid)
            yield self._offered(claim)
        yield from recorded
        if likely:
            yield from ([place] for place in finder.nearby_places(claim))

    def _offered(self, claim: Claim) -> Iterable[Place]:
        places = self._finder.offered_dumps(claim.inner_pid)
        if len(places) <= SHORT:
            return places
        if claim.inner_pid not in self._shortlists:
            self._shortlists[claim.inner_pid] = Shortlist(places, self._finder, self._survey)
        return self._shortlists[claim.inner_pid].places_for(claim)

    def _tried(self, match: Match, place: Place) -> tuple[Dump, Fit] | None:
        claim = match.claim
        finder = self._finder
        try:
            dump = finder.read(place)
        except Unavailable as why:
            match.tried[str(place)] = str(why)
            return None
        vouched = place in finder.assigned(Dump, claim.process.pid)
        vouched |= claim.marker is not None and claim.marker.inode == finder.status(place).st_ino
        process = claim.process
        survey = self._survey
        if isinstance(dump, Dump) and (found := fit(dump, process, claim.time, survey, vouched)):
            return dump, found
        match.tried[str(place)] = FOREIGN
        return None


def _shows_a_jit(process: Process) -> bool:
    return bool(process.table.of(is_marker)) or has_arena(process)


def _turn_away(dump: Dump, holders: list[Match]) -> list[Match]:
    """Removes and returns those whose claim is beyond doubt not the best."""
    lead = min(holders, key=_rank)
    losers = [match for match in holders if not _share(lead, match) and _beats(lead, match)]
    for match in losers:
        is_own = match.claim.process is lead.claim.process
        match.tried[dump.name] = OF_ANOTHER_MARKER if is_own else FOREIGN
        match.dump = match.fit = None
    holders[:] = [match for match in holders if match.dump]
    return losers


def _gives_up_tie(match: Match, holders: dict[Dump, list[Match]]) -> bool:
    """It does so if all the dumps that it cannot choose between are plainly those of others."""

    def is_anothers(dump: Dump) -> bool:
        return any(one.fit and one.fit.beats(match.tied[dump]) for one in holders.get(dump, ()))

    if not match.tied or not all(map(is_anothers, match.tied)):
        return False
    match.tried.update((dump.name, FOREIGN) for dump in match.tied)
    match.tied = {}
    match.rivals = ""
    return True


def _withhold_if_tied(dump: Dump, holders: list[Match]) -> None:
    lead = min(holders, key=_rank)
    tied = [match for match in holders if not _share(lead, match)]
    if not tied:
        return
    pids = ", ".join(str(one.claim.process.pid) for one in [lead, *tied][:RIVALS_LISTED])
    for match in holders:
        match.rivals = f"{dump.name} fits the pids {pids} equally well"
        match.dump = match.fit = None


def _rank(match: Match) -> tuple[bool, bool, int, int]:
    assert match.fit
    return not match.assigned, not match.claim.marker, match.fit.addresses, match.fit.distance


def _beats(lead: Match, other: Match) -> bool:
    """Between two markers of one process there is no harm in a close decision."""
    assert lead.fit and other.fit
    if lead.claim.process is other.claim.process:
        return True
    return _rank(lead)[:2] < _rank(other)[:2] or lead.fit.beats(other.fit)


def _share(one: Match, other: Match) -> bool:
    """Workers that were forked before the recording each show the marker of the same file."""
    ours = one.claim.marker
    theirs = other.claim.marker
    same_pid = one.claim.process.pid == other.claim.process.pid
    if one is other or (one.assigned and other.assigned and not same_pid):
        return True
    if not ours or not theirs or not ours.inode:
        return False
    if same_pid and one.claim.process is not other.claim.process:
        return False
    same_file = (ours.device, ours.inode) == (theirs.device, theirs.inode)
    return same_file and _rank(one)[2] == _rank(other)[2]


def warn_if_lacking(match: Match, notices: Notices) -> None:
    if match.dump or not (match.claim.marker or match.rivals):
        return
    who = label(match.claim.process)
    if match.rivals:
        kind = Kind.AMBIGUOUS_DUMP
        detail = f"the dump of {who} is ambiguous: {match.rivals}"
    else:
        kind = Kind.FOREIGN_DUMP if FOREIGN in match.tried.values() else Kind.MISSING_DUMP
        tried = ", ".join(f"{place} ({why})" for place, why in match.tried.items())
        detail = f"found no dump for {who}; tried {tried}"
    notices.add(kind, detail, _ADVICE[kind])
