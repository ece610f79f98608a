"""What a run did for each process."""

import os
from collections.abc import Sequence

from jitinject.discovery.catalog import Catalog
from jitinject.jitdump.dump import Dump
from jitinject.placement.plan import ANONYMOUS, Plan
from jitinject.placement.planner import Trimmed
from jitinject.report import ProcessReport
from jitinject.sampling.selection import Selection


def of_processes(
    selections: Sequence[Selection], catalog: Catalog, plan: Plan, trimmed: Sequence[Trimmed]
) -> tuple[ProcessReport, ...]:
    """A fork that ran none of the code that it inherited is left out."""
    reports = []
    for selection, mappings, remaps in zip(selections, plan.mappings, trimmed, strict=True):
        process = selection.space.process
        numbers = dict.fromkeys(layer.file for layer, _ in selection.space.layers)
        files = [catalog.files[number] for number in numbers]
        # A perf map beside a dump repeats it.
        counted = [file for file in files if isinstance(file, Dump)] or files
        if process in catalog.layers or len(mappings):
            report = ProcessReport(
                pid=process.pid,
                name=os.fsdecode(process.name),
                dumps=tuple(file.name for file in files),
                loads=sum(len(file.addresses) for file in counted),
                selected=plan.loads_in(mappings["image"][mappings["image"] != ANONYMOUS]),
                remaps_trimmed=len(remaps),
                jit_samples=selection.jit_samples,
                named_samples=selection.named_samples,
            )
            reports.append(report)
    return tuple(reports)
