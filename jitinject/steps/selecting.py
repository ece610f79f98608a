"""The second pass over a recording: what its samples touched."""

import threading
from collections.abc import Collection

from jitinject.perfdata.samples import samples_in
from jitinject.perfdata.survey import Extent
from jitinject.steps.catalog import Catalog
from jitinject.steps.opening import Input, Run
from jitinject.steps.parallel import in_two_threads
from jitinject.timeline.processes import Process
from jitinject.timeline.selection import Selection, by_process
from jitinject.timeline.space import AddressSpace, visible_layers
from jitinject.timeline.touches import touched


def select(
    source: Input, catalog: Catalog, run: Run, pids: Collection[int] = (), with_native: bool = False
) -> list[Selection]:
    """For each process that can see JIT code; `with_native`, for all other sampled ones too."""
    selector = _Selector(source, catalog, run, pids, with_native)
    for process in catalog.layers:
        selector.selection_of(process)
    extents = source.survey.extents if with_native or catalog.layers else []
    if run.in_parallel and len(extents) > 1:
        in_two_threads(selector.take, extents)
    else:
        for extent in extents:
            selector.take(extent)
    return list(filter(None, map(selector.selections.get, source.processes)))


class _Selector:
    """What windows add to a selection does not depend on their order."""

    def __init__(
        self, source: Input, catalog: Catalog, run: Run, pids: Collection[int], with_native: bool
    ) -> None:
        self._source, self._layers, self._progress = source, catalog.layers, run.progress
        self._pids, self._with_native = pids, with_native
        self._injected = set(catalog.injected)
        self._lock = threading.Lock()
        self._caller = threading.current_thread()
        self.selections: dict[Process, Selection | None] = {}

    def selection_of(self, process: Process) -> Selection | None:
        with self._lock:
            if process not in self.selections:
                layers = [] if process in self._injected else visible_layers(process, self._layers)
                wanted = (layers or self._with_native) and (
                    not self._pids or process.pid in self._pids
                )
                self.selections[process] = (
                    Selection(AddressSpace(process, layers)) if wanted else None
                )
            return self.selections[process]

    def take(self, extent: Extent) -> None:
        survey = self._source.survey
        for samples in samples_in(survey.window(extent), survey.recording.events):
            for process, rows in by_process(samples, self._source.processes):
                if selection := self.selection_of(process):
                    for cells, verdict in touched(selection.space, samples, rows):
                        with self._lock:
                            selection.add(cells, verdict)
        if threading.current_thread() is self._caller:
            self._progress("Finding the sampled code", extent.offset + extent.size, survey.size)
