"""The layout of `--pack`: a few ELF files for each process, `jitted-PID-pack-N.so`.

Each is mapped once and whole; `epochs.py` decides which spans share one.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from elfgen import TEXT_OFFSET, Function
from jitinject.codemap.timeline.layers import VACATED
from jitinject.formats.perfdata.new_mappings import NEW_MAPPING, Shows, in_one_table, of_elf_files
from jitinject.rewriting.layouts.epochs import packs_of
from jitinject.rewriting.layouts.layout import Placement, SampledCode
from jitinject.rewriting.layouts.machine_code import MachineCode, without_repeats
from jitinject.rewriting.layouts.spans import SPAN, number_loads, spans_of
from jitinject.rewriting.viewers.hotspot_reused_addresses import columns
from jitinject.support.arrays import Array
from jitinject.symbols.functions import FUNCTION


@dataclass(frozen=True)
class _Packs(MachineCode):
    """Most of a pack repeats the one before it, so the last batch's functions are kept."""

    _kept: dict[tuple[int, ...], Function] = field(default_factory=dict)

    def read(self, rows: Array) -> list[Function]:
        keys = rows[["file", "load", "skipped", "size", "column"]].tolist()
        for key in self._kept.keys() - set(keys):
            del self._kept[key]
        missing = {key: row for row, key in enumerate(keys) if key not in self._kept}
        self._kept.update(zip(missing, super().read(rows[list(missing.values())]), strict=True))
        offsets = zip(keys, rows["offset"].tolist(), strict=True)
        return [replace(self._kept[key], offset=offset) for key, offset in offsets]


def place(sampled: SampledCode) -> Placement:
    contents: list[Array] = []
    mappings = []
    load_counts = []
    for selection in sampled.selections:
        spans = spans_of(selection, sampled.everything)
        pid = selection.space.process.pid
        packs = packs_of(spans, selection, not sampled.survey.has_trace) if len(spans) else []
        rows = []
        first_file = len(contents)
        for since, held in packs:
            start, end = held["start"][0], held["end"][-1]
            if held["load"][0] == VACATED:
                rows.append((since, pid, Shows.NOTHING, 0, start, end, 0))
            else:
                rows.append((since, pid, Shows.ELF_FILE, len(contents), start, end, TEXT_OFFSET))
                contents.append(held)
        mappings.append(np.array(rows, NEW_MAPPING))
        load_counts.append(len(number_loads(_in_one_table(contents[first_file:]))[1]))
    files = _files(contents, of_elf_files(in_one_table(mappings)), sampled)
    in_order = [own[np.argsort(own["time"], kind="stable")] for own in mappings]
    return Placement(files, in_order, load_counts)


def _in_one_table(contents: list[Array]) -> Array:
    return np.concatenate([np.empty(0, SPAN), *contents])


def _files(contents: list[Array], mappings: Array, sampled: SampledCode) -> MachineCode:
    """Each file has its spans in `contents`, and its one mapping in `mappings`."""
    spans = _in_one_table(contents)
    counts = list(map(len, contents))
    load_of_span, _ = number_loads(spans)
    functions = np.empty(len(spans), FUNCTION)
    functions["file"], functions["load"] = spans["file"], spans["load"]
    functions["skipped"] = spans["start"] - spans["origin"]
    functions["size"] = spans["end"] - spans["start"]
    functions["offset"] = spans["start"] - np.repeat(mappings["start"], counts)
    functions["column"] = columns(spans["start"], spans["end"], load_of_span)[load_of_span]
    pids = mappings["pid"].astype(np.int64)
    serials = without_repeats(pids, np.zeros_like(pids), {})
    bounds = np.cumsum([0, *counts])
    return _Packs(functions, bounds, "jitted-%d-pack-%d.so", pids, serials, sampled.readers)
