"""Decides which dump is whose. Where two readings are equally good, it takes neither."""

from collections import defaultdict
from dataclasses import dataclass, field

from jitinject.discovery.evidence import Fit, fit
from jitinject.discovery.markers import Claim, has_arena, label
from jitinject.discovery.places import Finder, Place
from jitinject.errors import Unavailable
from jitinject.jitdump.dump import Dump
from jitinject.perfdata.survey import Survey
from jitinject.report import Kind, Notices
from jitinject.source import CHUNK

FOREIGN = "it belongs to another run"
_ADVICE = {
    Kind.MISSING_DUMP: "Its JIT code keeps hex addresses. Give the dump with --dump PATH.",
    Kind.FOREIGN_DUMP: "It is not used. Give the dump of this run with --dump PATH.",
    Kind.AMBIGUOUS_DUMP: "None is used. Say which is right with --dump PID=FILE.",
}


@dataclass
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


def match_dumps(
    claims: list[Claim], finder: Finder, survey: Survey, notices: Notices
) -> list[Match]:
    matches = [_search(claim, finder, survey) for claim in claims]
    by_dump: dict[Dump, list[Match]] = defaultdict(list)
    for match in matches:
        if match.dump:
            by_dump[match.dump].append(match)
    for dump, takers in by_dump.items():
        _settle_rivals(dump, takers)
    for match in matches:
        if not match.dump and (match.claim.marker or match.rivals):
            _warn(match, notices)
    return matches


def _search(claim: Claim, finder: Finder, survey: Survey) -> Match:
    match, assigned = Match(claim), finder.assigned(Dump, claim.process.pid)
    for places in finder.dump_places(claim, likely=bool(claim.marker) or has_arena(claim.process)):
        fits = dict(filter(None, (_tried(match, place, finder, survey) for place in places)))
        best = [dump for dump in fits if not any(one.beats(fits[dump]) for one in fits.values())]
        if not all(_same_content(best[0], other) for other in best[1:]):
            match.rivals = " and ".join(dump.name for dump in best[:5]) + " fit equally well"
        elif best:
            match.dump, match.fit, match.assigned = best[0], fits[best[0]], places is assigned
        if best:
            break
    return match


def _tried(match: Match, place: Place, finder: Finder, survey: Survey) -> tuple[Dump, Fit] | None:
    claim = match.claim
    try:
        dump = finder.read(place)
    except Unavailable as why:
        match.tried[str(place)] = str(why)
        return None
    vouched = place in finder.assigned(Dump, claim.process.pid)
    vouched |= claim.marker is not None and claim.marker.inode == finder.inode(place)
    if isinstance(dump, Dump) and (found := fit(dump, claim.process, claim.time, survey, vouched)):
        return dump, found
    match.tried[str(place)] = FOREIGN
    return None


def _same_content(one: Dump, other: Dump) -> bool:
    chunks = range(0, one.file.size, CHUNK)
    same = (one.file.read(at, CHUNK) == other.file.read(at, CHUNK) for at in chunks)
    return one.file.size == other.file.size and all(same)


def _settle_rivals(dump: Dump, takers: list[Match]) -> None:
    """A dump goes to the process that it fits best, and to those that share it with that one."""
    lead = min(takers, key=_rank)
    others = [match for match in takers if not _share(lead, match)]
    tied = [match for match in others if not _beats(lead, match)]
    for match in others:
        match.tried[dump.name] = FOREIGN
    for match in [lead, *tied] if tied else []:
        pids = ", ".join(str(one.claim.process.pid) for one in [lead, *tied][:5])
        match.rivals = f"{dump.name} fits the pids {pids} equally well"
    for match in takers if tied else others:
        match.dump = match.fit = None


def _rank(match: Match) -> tuple[bool, bool, int, int]:
    assert match.fit
    return not match.assigned, not match.claim.marker, match.fit.addresses, match.fit.distance


def _beats(one: Match, other: Match) -> bool:
    assert one.fit and other.fit
    return _rank(one)[:2] < _rank(other)[:2] or one.fit.beats(other.fit)


def _share(one: Match, other: Match) -> bool:
    """Workers that were forked before the recording each show the marker of the same file."""
    if one.claim.process is other.claim.process or (one.assigned and other.assigned):
        return True
    ours, theirs = one.claim.marker, other.claim.marker
    if not ours or not theirs or not ours.inode or one.claim.process.pid == other.claim.process.pid:
        return False
    same_file = (ours.device, ours.inode) == (theirs.device, theirs.inode)
    return same_file and _rank(one)[2] == _rank(other)[2]


def _warn(match: Match, notices: Notices) -> None:
    who = label(match.claim.process)
    if match.rivals:
        kind, detail = Kind.AMBIGUOUS_DUMP, f"the dump of {who} is ambiguous: {match.rivals}"
    else:
        kind = Kind.FOREIGN_DUMP if FOREIGN in match.tried.values() else Kind.MISSING_DUMP
        tried = ", ".join(f"{place} ({why})" for place, why in match.tried.items())
        detail = f"found no dump for {who}; tried {tried}"
    notices.add(kind, detail, _ADVICE[kind])
