"""The default layout: an ELF file for each load, `jitted-PID-INDEX.so`, which all its spans map.

    spans       a at 0x100 from time 1    b at 0x100 from 5    a, moved, at 0x300 from 7
    files       0 holds a                 1 holds b
    mappings    file 0 at 0x100           file 1 at 0x100      file 0 at 0x300

For hotspot's sake, a file may also hold its load's neighbours, and be mapped early.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.arrays import Array, Ints, Mask, among, distinct, groups, joined, runs
from jitinject.perfdata.new_mappings import NEW_MAPPING, Shows, of_elf_files
from jitinject.placement.earliest import last_needed
from jitinject.placement.layout import Placement, SampledCode
from jitinject.placement.machine_code import MachineCode, without_repeats
from jitinject.placement.spans import SPAN, load_keys, number_loads, spans_of
from jitinject.sampling.selection import Selection
from jitinject.symbols.functions import FUNCTION, Readers
from jitinject.timeline.layers import VACATED
from jitinject.viewers.hotspot_dropped_modules import common_times
from jitinject.viewers.hotspot_overlapping_modules import HOT, neighbourhoods
from jitinject.viewers.hotspot_reused_addresses import columns


def place(sampled: SampledCode) -> Placement:
    per_process = [_spans(selection, sampled.everything) for selection in sampled.selections]
    spans = np.concatenate([np.empty(0, SPAN), *per_process])
    counts = list(map(len, per_process))
    is_code = spans["load"] != VACATED
    code = spans if is_code.all() else spans[is_code]
    file_of_span, first_spans = number_loads(code)

    # One row for each ELF file: the load that it is named after.
    loads = np.zeros(len(first_spans), FUNCTION)
    origins = code["origin"][first_spans]
    loads["file"], loads["load"] = code["file"][first_spans], code["load"][first_spans]
    loads["column"] = columns(code["start"], code["end"], file_of_span)
    for code_file, own in groups(loads["file"]):
        loads["size"][own] = sampled.readers[code_file].file.sizes[loads["load"][own]]
    unmoved = np.bincount(file_of_span, code["origin"] != origins[file_of_span], len(loads)) == 0
    functions, bounds, text_starts = _contents(loads, origins, _are_hot(loads, sampled), unmoved)

    mappings = np.zeros(len(spans), NEW_MAPPING)
    mappings["pid"] = np.repeat([one.space.process.pid for one in sampled.selections], counts)
    mappings["time"], mappings["start"], mappings["end"] = (
        spans["since"],
        spans["start"],
        spans["end"],
    )
    mappings["shows"] = np.where(is_code, Shows.ELF_FILE, Shows.NOTHING)
    mappings["subject"][is_code] = file_of_span
    mappings["pgoff"] = TEXT_OFFSET + spans["start"] - spans["origin"]
    mappings["pgoff"][is_code] += (origins - text_starts)[file_of_span]

    pids, indices = _pids_and_indices(loads, sampled.readers)
    files = MachineCode(functions, bounds, "jitted-%d-%d.so", pids, indices, sampled.readers)
    shares = [mappings[first:end] for first, end in pairwise(np.cumsum([0, *counts]))]
    return Placement(files, shares, [len(distinct(of_elf_files(own)["subject"])) for own in shares])


def _spans(selection: Selection, everything: bool) -> Array:
    """Where all hits are known and nothing else matters, code is mapped ahead of its time."""
    spans = spans_of(selection, everything)
    if not everything and len(spans) and spans["since"][0] < spans["since"][-1]:
        spans["since"] = common_times(spans["since"], last_needed(spans, selection))
    return spans


def _are_hot(loads: Array, sampled: SampledCode) -> Mask:
    hot = joined([load_keys(selection.hot_code(HOT)) for selection in sampled.selections])
    return among(load_keys(loads), np.sort(hot))


def _contents(loads: Array, origins: Ints, hot: Mask, unmoved: Mask) -> tuple[Array, Ints, Ints]:
    """The functions of all files, their bounds, and the address of each file's first code."""
    by_address, first_neighbours, neighbour_counts = np.empty((3, len(loads)), np.int64)
    for _, own in groups(loads["file"]):  # consecutive rows
        by_address[own] = order = own[np.argsort(origins[own], kind="stable")]
        starts, ends = origins[order], origins[order] + loads["size"][order]
        firsts, counts = neighbourhoods(starts, ends, hot[order], unmoved[order])
        first_neighbours[order], neighbour_counts[order] = own[0] + firsts, counts
    held = by_address[runs(first_neighbours, neighbour_counts)]
    functions = loads[held]
    text_starts = origins[by_address[first_neighbours]]
    functions["offset"] = origins[held] - np.repeat(text_starts, neighbour_counts)
    return functions, np.append(0, np.cumsum(neighbour_counts)), text_starts


def _pids_and_indices(loads: Array, readers: Readers) -> tuple[Ints, Array]:
    """Where a process uses an index again, the later load gets one that no load has."""
    pids = np.empty(len(loads), np.int64)
    indices = np.empty(len(loads), np.uint64)
    highest: dict[int, int] = defaultdict(int)
    for code_file, own in groups(loads["file"]):
        pid = readers[code_file].pid
        all_indices = readers[code_file].file.indices
        pids[own], indices[own] = pid, all_indices[loads["load"][own]]
        highest[pid] = max(highest[pid], int(all_indices.max()))
    return pids, without_repeats(pids, indices, highest)
