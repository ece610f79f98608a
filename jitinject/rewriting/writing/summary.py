"""What a run did for each process."""

import os
from collections.abc import Sequence

from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.listed_lines import ListedLines
from jitinject.rewriting.layouts.planner import Plan
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.report import ProcessReport


def of_processes(
    selections: Sequence[Selection], catalog: Catalog, timeline: Timeline, plan: Plan
) -> tuple[ProcessReport, ...]:
    """A fork that never ran in JIT memory is left out."""
    reports = []
    for selection, planned in zip(selections, plan.processes, strict=True):
        process = selection.space.process
        numbers = dict.fromkeys(layer.file for layer, _ in selection.space.layers)
        files = [catalog.files[number] for number in numbers]
        files = [file for file in files if not isinstance(file, ListedLines)]
        # A perf map beside a dump repeats it.
        counted = [file for file in files if isinstance(file, Dump)] or files
        if files and (process in timeline.layers or planned.is_mapped or selection.jit_samples):
            report = ProcessReport(
                pid=process.pid,
                name=os.fsdecode(process.name),
                dumps=tuple(file.name for file in files),
                loads=sum(len(file.addresses) for file in counted),
                selected=planned.loads,
                remaps_trimmed=planned.remaps_trimmed,
                jit_samples=selection.jit_samples,
                named_samples=selection.named_samples,
            )
            reports.append(report)
    return tuple(reports)
