"""The second pass over a recording: what its samples touched."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

from jitinject.discovery.catalog import Catalog
from jitinject.perfdata.opening import Input, Run
from jitinject.perfdata.processes import Process
from jitinject.perfdata.samples import samples_in
from jitinject.perfdata.survey import Extent
from jitinject.sampling.selection import Selection, Totals, by_process
from jitinject.sampling.touches import touched
from jitinject.timeline.space import AddressSpace, visible_layers
from jitinject.workers import from_a_fork

FORK_PAYS = 8
"""From so many windows on."""


def select(
    source: Input, catalog: Catalog, run: Run, pids: Collection[int] = (), with_native: bool = False
) -> list[Selection]:
    """For each process that can see JIT code; `with_native`, for all other sampled ones too."""
    selector, processes = _Selector(source, catalog, pids, with_native), list(source.processes)
    for process in catalog.layers:
        selector.selection_of(process)
    extents = source.survey.extents if with_native or catalog.layers else []
    with ExitStack() as stack:
        others: Iterator[tuple[int, Totals]] = iter(())
        if run.in_parallel and len(extents) >= FORK_PAYS:
            others = stack.enter_context(from_a_fork(selector.totals_of(extents[1::2])))
            extents = extents[::2]
        for done, extent in enumerate(extents, 1):
            selector.take(extent)
            run.progress("Finding the sampled code", done, len(extents))
        for number, totals in others:
            if selection := selector.selection_of(processes[number]):
                selection.add_totals(totals)
    return list(filter(None, map(selector.selections.get, processes)))


class _Selector:
    def __init__(
        self, source: Input, catalog: Catalog, pids: Collection[int], with_native: bool
    ) -> None:
        self._source, self._layers = source, catalog.layers
        self._pids, self._with_native = pids, with_native
        self._injected = set(catalog.injected)
        self.selections: dict[Process, Selection | None] = {}

    def selection_of(self, process: Process) -> Selection | None:
        if process not in self.selections:
            layers = [] if process in self._injected else visible_layers(process, self._layers)
            wanted = (layers or self._with_native) and (not self._pids or process.pid in self._pids)
            self.selections[process] = Selection(AddressSpace(process, layers)) if wanted else None
        return self.selections[process]

    def take(self, extent: Extent) -> None:
        survey = self._source.survey
        for samples in samples_in(survey.window(extent), survey.recording.events):
            for process, rows in by_process(samples, self._source.processes):
                if selection := self.selection_of(process):
                    for cells, verdict in touched(selection.space, samples, rows):
                        selection.add(cells, verdict)

    def totals_of(self, extents: Sequence[Extent]) -> Iterator[tuple[int, Totals]]:
        """What a fork finds, by the number of the process."""
        for extent in extents:
            self.take(extent)
        for number, process in enumerate(self._source.processes):
            if selection := self.selections.get(process):
                yield number, selection.totals()
