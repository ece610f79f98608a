"""Gives each matched dump a clock: the stated one, an estimate, or none at all."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from jitinject.arrays import Ints, ranges
from jitinject.arrays.ownership import NOBODY, Ownership
from jitinject.arrays.tally import Hits, Tally
from jitinject.discovery import clocks
from jitinject.discovery.clocks import Clock
from jitinject.discovery.markers import Claim, label
from jitinject.discovery.matching import Match
from jitinject.jitdump.dump import Dump
from jitinject.perfdata.layouts import CLOCK_MONOTONIC
from jitinject.perfdata.memory import extents
from jitinject.perfdata.processes import Process
from jitinject.perfdata.samples import samples_in
from jitinject.perfdata.survey import Survey
from jitinject.report import Kind, Notices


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
        self._arenas = extents(one for one in self.claim.process.memory() if one.anonymous)[:2]

    def add(self, ips: Ints, times: Ints) -> None:
        first = self._loads.successor(ips, 0 * times)
        # Code in a file, like V8's builtins, can run long before it is reported.
        counts = (first != NOBODY) & ranges.covered(ips, *self._arenas)
        self.hits.add(Hits(first, times, times, 0 * times).where(counts))

    def upper_bounds(self) -> Ints:
        hits = self.hits.total()
        return hits.first - self._loads.births[hits.keys]


def clocks_of(matches: list[Match], survey: Survey, notices: Notices) -> dict[Claim, Clock]:
    found = {m.claim: m.fit.clock for m in matches if m.fit and m.fit.clock}
    unclocked = [_FirstHits(m.claim, m.dump) for m in matches if m.dump and m.claim not in found]
    if unclocked and survey.recording.events.timed:
        _find_first_hits(unclocked, survey)
    for dump_hits in unclocked:
        found[dump_hits.claim] = _estimated(dump_hits, survey, notices)
    return found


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


def _estimated(dump_hits: _FirstHits, survey: Survey, notices: Notices) -> Clock:
    claim, dump, events = dump_hits.claim, dump_hits.dump, survey.recording.events
    monotonic = events.first.clock == CLOCK_MONOTONIC
    clock = None
    if events.timed and not dump.uses_tsc:  # ticks run at a rate that we do not know
        clock = clocks.estimate(dump, claim.time, dump_hits.upper_bounds())
    if clock and monotonic and clock.at(int(dump.loads.time.max())) > survey.latest + clocks.SECOND:
        clock = None

    if not events.timed:
        cause, remedy = "the recording has no times", "Record with perf record -k mono -T."
    elif dump.uses_tsc:
        cause = f"{dump.name} counts TSC ticks, which the recording cannot convert"
        remedy = "Let the runtime use the monotonic clock, and record with -k mono."
    elif monotonic:
        cause = f"the times in {dump.name} are not those of the monotonic clock"
        remedy = "Let the runtime use CLOCK_MONOTONIC."
    else:
        cause, remedy = "it was recorded without -k mono", "Record with perf record -k mono."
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
