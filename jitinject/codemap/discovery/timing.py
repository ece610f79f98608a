"""Gives each matched dump a clock: the stated one, an estimate, or none at all.

Even a monotonic clock can be off, as it is in a time namespace or after a restore. A dump begins
when its marker is mapped, and code is loaded before it runs, so either can give that away.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from jitinject.codemap.discovery import clocks
from jitinject.codemap.discovery.clocks import Clock
from jitinject.codemap.discovery.evidence import PROMPT
from jitinject.codemap.discovery.markers import Claim, label
from jitinject.codemap.discovery.matching import Match
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.memory import is_anonymous
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.samples import samples_in
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import Ints
from jitinject.support.arrays.ownership import NOBODY, Ownership
from jitinject.support.arrays.tally import Hits, Tally
from jitinject.support.report import Kind, Notices


@dataclass
class _FirstHits:
    """Notes when each piece of a dump's code was first sampled, had it been the first there."""

    claim: Claim
    dump: Dump
    hits: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        times = clocks.unshifted(self.dump, self.claim.time).convert(self.dump.loads.time)
        order = np.argsort(times, kind="stable")
        starts = self.dump.addresses[order]
        self._loads = Ownership(starts, starts + self.dump.sizes[order], times[order])
        self._memory = self.claim.process.memory()

    def add(self, ips: Ints, times: Ints) -> None:
        zeros = np.zeros_like(times)
        first = self._loads.successor(ips, zeros)
        # Code in a file, like V8's builtins, can run long before it is reported.
        counts = (first != NOBODY) & self._memory.ever(is_anonymous, ips)
        self.hits.add(Hits(first, times, times, zeros).where(counts))

    def upper_bounds(self) -> Ints:
        hits = self.hits.total()
        return hits.first - self._loads.births[hits.keys]


class _Trust(Enum):
    """In the stated clock."""

    FULL = auto()
    IF_THE_SAMPLES_AGREE = auto()
    NONE = auto()


def clocks_of(matches: list[Match], survey: Survey, notices: Notices) -> dict[Claim, Clock]:
    trust = {match: _trust_in(match) for match in matches if match.dump}
    first_hits = {
        match: _FirstHits(match.claim, match.dump)
        for match in trust
        if match.dump and match.claim.time and trust[match] != _Trust.FULL
    }
    if first_hits and survey.recording.events.timed:
        _find_first_hits(list(first_hits.values()), survey)
    found = {}
    for match, trusted in trust.items():
        assert match.dump and match.fit
        bounds = first_hits[match].upper_bounds() if match in first_hits else np.empty(0, np.int64)
        refuted = trusted == _Trust.NONE or _runs_before_its_load(bounds)
        if match.fit.clock and not refuted:
            found[match.claim] = match.fit.clock
        else:
            found[match.claim] = _estimated(match.claim, match.dump, bounds, survey, notices)
    return found


def _trust_in(match: Match) -> _Trust:
    assert match.dump and match.fit
    claim = match.claim
    dump = match.dump
    clock = match.fit.clock
    if not clock:
        return _Trust.NONE
    if clock.ticks or not claim.time or not len(dump.loads):
        return _Trust.FULL
    first_load = int(dump.loads.time.min()) - claim.time
    header = clocks.beginning(dump) - claim.time
    if min(abs(first_load), abs(header)) <= clocks.TIGHT_BOUNDS:
        return _Trust.FULL
    is_copy = dump.loads.pid[0] != claim.inner_pid  # of its parent's dump
    if header < 0 and (is_copy or not claim.process.start):  # or perf missed an earlier marker
        return _Trust.FULL
    if first_load < 0 or (header != first_load and abs(header) > PROMPT):
        return _Trust.NONE
    return _Trust.IF_THE_SAMPLES_AGREE


def _runs_before_its_load(upper_bounds: Ints) -> bool:
    earliest = np.sort(upper_bounds)[: clocks.WITNESSES]
    return bool(len(earliest) and earliest[-1] < -clocks.TIGHT_BOUNDS)


def _find_first_hits(unclocked: list[_FirstHits], survey: Survey) -> None:
    of_process: dict[Process, list[_FirstHits]] = defaultdict(list)
    for dump_hits in unclocked:
        of_process[dump_hits.claim.process].append(dump_hits)
    for extent in survey.extents:
        for samples in samples_in(survey.window(extent), survey.recording.events):
            for process, rows in survey.processes.sort(samples.pids, samples.times):
                for dump_hits in of_process.get(process, ()):
                    if samples.ips is not None:
                        dump_hits.add(samples.ips[rows], samples.times[rows])


def _estimated(
    claim: Claim, dump: Dump, upper_bounds: Ints, survey: Survey, notices: Notices
) -> Clock:
    events = survey.recording.events
    monotonic = clocks.is_monotonic(survey)
    clock = None
    if events.timed and not dump.uses_tsc:  # ticks run at a rate that we do not know
        clock = clocks.estimate(dump, claim.time, upper_bounds)
    if clock and monotonic and clock.at(int(dump.loads.time.max())) > survey.latest + clocks.SECOND:
        clock = None

    if not events.timed:
        cause = "the recording has no times"
        remedy = "Record with perf record -k mono -T."
    elif dump.uses_tsc:
        cause = f"{dump.name} counts TSC ticks, which the recording cannot convert"
        remedy = "Let the runtime use the monotonic clock, and record with -k mono."
    elif monotonic:
        cause = f"the times in {dump.name} are not those of the monotonic clock"
        remedy = "Let the runtime use CLOCK_MONOTONIC."
    else:
        cause = "it was recorded without -k mono"
        remedy = "Record with perf record -k mono."
    if clock:
        detail = f"the clock offset of {label(claim.process)} is an estimate, because {cause}"
        effect = "Where addresses were reused, a few samples may have the wrong name."
        notices.add(Kind.ESTIMATED_CLOCK, detail, f"{effect} {remedy}")
        return clock
    detail = f"no estimate of the clock of {label(claim.process)} is sound, and {cause}"
    effect = "Only addresses that had one owner are named."
    notices.add(Kind.UNKNOWN_CLOCK, detail, f"{effect} {remedy}")
    # After the mappings that perf lists when it attaches, since those would end the code's life.
    return Clock(offset=max(claim.time, claim.process.start) + 1, scale=0)
