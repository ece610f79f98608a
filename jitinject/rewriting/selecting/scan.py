"""The pass over a recording's samples that selects code."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.samples import samples_in
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.rewriting.selecting.hits import resolve_hits
from jitinject.rewriting.selecting.selection import Selection, Totals
from jitinject.support.report import Progress
from jitinject.support.workers import from_a_fork

WINDOWS_FOR_A_WORKER = 2
"""Fewer do not pay for the fork."""


def select(
    survey: Survey,
    timeline: Timeline,
    progress: Progress,
    *,
    pids: Collection[int] = (),
    with_native: bool = False,
    by_address: bool = False,
    workers: int = 0,
) -> list[Selection]:
    """For each process that can see JIT code; `with_native`, for all other sampled ones too.

    `by_address` keeps each address that was hit, and not only each piece of code.
    """
    scan = _Scan(survey, timeline, pids, with_native, by_address)
    processes = list(survey.processes)
    for process in timeline.layers:
        scan.selection_of(process)
    extents = survey.extents if with_native or timeline.layers else []
    shares = max(min(1 + workers, len(extents) // WINDOWS_FOR_A_WORKER), 1)
    with ExitStack() as stack:
        from_workers = [
            stack.enter_context(from_a_fork(scan.totals_of(extents[share::shares])))
            for share in range(1, shares)
        ]
        own = extents[::shares]
        for done, extent in enumerate(own, 1):
            scan.take(extent)
            progress("Finding the sampled code", done, len(own))
        for results in from_workers:
            for number, totals in results:
                if selection := scan.selection_of(processes[number]):
                    selection.add_totals(totals)
    return list(filter(None, map(scan.selections.get, processes)))


class _Scan:
    def __init__(
        self,
        survey: Survey,
        timeline: Timeline,
        pids: Collection[int],
        with_native: bool,
        by_address: bool,
    ) -> None:
        self._survey = survey
        self._timeline = timeline
        self._pids = pids
        self._with_native = with_native
        self._by_address = by_address
        self.selections: dict[Process, Selection | None] = {}

    def selection_of(self, process: Process) -> Selection | None:
        if process not in self.selections:
            asked_for = not self._pids or process.pid in self._pids
            wanted = asked_for and (self._with_native or self._timeline.seen_by(process))
            self.selections[process] = Selection(self._timeline.space(process)) if wanted else None
        return self.selections[process]

    def take(self, extent: Extent) -> None:
        survey = self._survey
        for samples in samples_in(survey.window(extent), survey.recording.events):
            for process, rows in survey.processes.sort(samples.pids, samples.times):
                if selection := self.selection_of(process):
                    resolve_hits(selection, samples, rows, self._by_address)

    def totals_of(self, extents: Sequence[Extent]) -> Iterator[tuple[int, Totals]]:
        """What a worker finds, by the number of the process."""
        for extent in extents:
            self.take(extent)
        for number, process in enumerate(self._survey.processes):
            if selection := self.selections.get(process):
                yield number, selection.totals()
