"""Completes a layout's placement to the plan of the output. Nothing is written before that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from elfgen.writer import Module
from jitinject.formats.perfdata.new_mappings import in_one_table, of_elf_files
from jitinject.rewriting.layouts.forks import Inheritance
from jitinject.rewriting.layouts.layout import Layout, PlannedFiles, SampledCode
from jitinject.rewriting.layouts.redirects import Redirects
from jitinject.rewriting.layouts.region_map import Range, trim_remaps
from jitinject.rewriting.viewers import hotspot_split_binaries, perf_unwind_tables
from jitinject.support.arrays import Array
from jitinject.symbols.functions import Readers


class ProcessPlan(NamedTuple):
    is_mapped: bool
    """Whether it gets any new mapping."""
    loads: int
    remaps_trimmed: int


class Plan(NamedTuple):
    files: PlannedFiles
    readers: Readers
    mirrors: dict[int, int]
    """`Module.mirror`, by the number of the file."""
    mappings: Array
    """All `NEW_MAPPING`s, in order of time."""
    trimmed: dict[int, list[Range]]
    """What remains of a recorded mapping, by its position."""
    processes: list[ProcessPlan]
    """For each selection."""
    redirects: Redirects | None

    def modules(self, batch: range) -> Iterator[Module]:
        for number, module in zip(batch, self.files.content(batch), strict=True):
            yield module._replace(mirror=self.mirrors.get(number))


def make_plan(layout: Layout, sampled: SampledCode) -> Plan:
    placed = layout(sampled)
    processes = []
    repairs = []
    trimmed = dict(sampled.survey.processes.corrections)
    code_of = {
        selection.space.process: of_elf_files(own)
        for selection, own in zip(sampled.selections, placed.mappings, strict=True)
    }
    inheritance = Inheritance(code_of)
    for selection, own, loads in zip(
        sampled.selections, placed.mappings, placed.loads, strict=True
    ):
        if placed.redirects:  # its one mapping lies where it can meet no other
            processes.append(ProcessPlan(len(own) > 0, loads, 0))
            continue
        code = code_of[selection.space.process]
        remaps = trim_remaps(selection.space.process.mappings, code) if len(code) else {}
        trimmed.update(remaps)
        processes.append(ProcessPlan(len(own) > 0, loads, len(remaps)))
        repairs.append(inheritance.repairs(selection))
        repairs.append(hotspot_split_binaries.repairs(selection, own))

    ours = in_one_table(placed.mappings)
    files = placed.files
    modules = (module for batch in files.batches() for module in files.content(batch))
    mirrors, of_mirrors = perf_unwind_tables.mirrors(sampled.survey, modules, ours)
    mappings = in_one_table([*repairs, ours, of_mirrors])
    in_order = mappings[np.argsort(mappings["time"], kind="stable")]
    return Plan(files, sampled.readers, mirrors, in_order, trimmed, processes, placed.redirects)
