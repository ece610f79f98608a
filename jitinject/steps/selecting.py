"""The second pass over a recording: what its samples touched."""

from collections.abc import Collection

from jitinject.perfdata.samples import samples_in
from jitinject.steps.catalog import Catalog
from jitinject.steps.opening import Input, Run
from jitinject.timeline.processes import Process
from jitinject.timeline.selection import Selection, by_process, touched
from jitinject.timeline.space import AddressSpace, visible_layers


def select(
    source: Input, catalog: Catalog, run: Run, pids: Collection[int] = (), with_native: bool = False
) -> list[Selection]:
    """For each process that can see JIT code; `with_native`, for all other sampled ones too."""
    selections: dict[Process, Selection] = {}
    passed_over: set[Process] = set()
    injected = set(catalog.injected)

    def selection_of(process: Process) -> Selection | None:
        if process not in selections and process not in passed_over:
            layers = [] if process in injected else visible_layers(process, catalog.layers)
            if (layers or with_native) and (not pids or process.pid in pids):
                selections[process] = Selection(AddressSpace(process, layers))
            else:
                passed_over.add(process)
        return selections.get(process)

    for process in catalog.layers:
        selection_of(process)
    if not with_native and not catalog.layers:
        return []
    survey = source.survey
    for extent in survey.extents:
        for samples in samples_in(survey.window(extent), source.recording.events):
            for process, rows in by_process(samples, source.processes):
                if selection := selection_of(process):
                    for cells, verdict in touched(selection.space, samples, rows):
                        selection.add(cells, verdict)
        run.progress("Finding the sampled code", extent.offset + extent.size, survey.size)
    return list(selections.values())
