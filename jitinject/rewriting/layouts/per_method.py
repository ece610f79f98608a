"""The default layout: an ELF file for each load, `jitted-PID-INDEX.so`, which all its spans map.

    spans       a at 0x100 from time 1    b at 0x100 from 5    a, moved, at 0x300 from 7
    files       0 holds a                 1 holds b
    mappings    file 0 at 0x100           file 1 at 0x100      file 0 at 0x300

For hotspot's sake code may be mapped early, and a *run* of spans that touch shares one file, which
is named after the first.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.codemap.timeline.layers import VACATED
from jitinject.formats.perfdata.new_mappings import NEW_MAPPING, Shows
from jitinject.rewriting.layouts.earliest import first_covered, last_needed
from jitinject.rewriting.layouts.layout import Placement, SampledCode
from jitinject.rewriting.layouts.machine_code import MachineCode, without_repeats
from jitinject.rewriting.layouts.spans import SPAN, load_keys, number_loads, spans_of
from jitinject.rewriting.selecting.selection import Selection
from jitinject.rewriting.viewers.hotspot_dropped_modules import common_times
from jitinject.rewriting.viewers.hotspot_overlapping_modules import (
    follow_closely,
    touch_others,
    uncut,
)
from jitinject.rewriting.viewers.hotspot_reused_addresses import columns
from jitinject.support.arrays import Array, Ints, Mask, distinct, groups, joined, numbered, runs
from jitinject.symbols.functions import FUNCTION, Readers


def place(sampled: SampledCode) -> Placement:
    per_process = [_in_runs(_spans(one, sampled.everything), one) for one in sampled.selections]
    spans = np.concatenate([np.empty(0, SPAN), *(own for own, _ in per_process)])
    firsts = np.flatnonzero(joined([~joins for _, joins in per_process]))
    counts = np.diff(firsts, append=len(spans))
    run_counts = [np.count_nonzero(~joins) for _, joins in per_process]

    mappings = np.zeros(len(firsts), NEW_MAPPING)
    mappings["pid"] = np.repeat([one.space.process.pid for one in sampled.selections], run_counts)
    mappings["time"], mappings["start"] = spans["since"][firsts], spans["start"][firsts]
    mappings["end"] = spans["end"][firsts + counts - 1]
    mappings["pgoff"] = TEXT_OFFSET + (spans["start"] - spans["origin"])[firsts] * (counts == 1)
    is_code = spans["load"][firsts] != VACATED
    mappings["shows"] = np.where(is_code, Shows.ELF_FILE, Shows.NOTHING)
    code = spans[spans["load"] != VACATED]
    files, mappings["subject"][is_code] = _files(code, counts[is_code], sampled.readers)

    shares = [mappings[first:end] for first, end in pairwise(np.cumsum([0, *run_counts]))]
    loads = [len(distinct(load_keys(own[own["load"] != VACATED]))) for own, _ in per_process]
    return Placement(files, shares, loads)


def _spans(selection: Selection, everything: bool) -> Array:
    """Code is mapped ahead of its time; with `everything`, only if it is to share a file."""
    spans = spans_of(selection, everything)
    if len(spans) and spans["since"][0] < spans["since"][-1]:
        needed = last_needed(spans, selection)
        if everything:
            may_move = touch_others(spans["start"], spans["end"])
            needed = np.where(may_move, needed, spans["since"] - 1)
        spans["since"] = common_times(spans["since"], needed)
    return spans


def _in_runs(spans: Array, selection: Selection) -> tuple[Array, Mask]:
    """The spans in an order in which they can be mapped, and whether each joins the one before."""
    order = np.lexsort((spans["start"], spans["since"]))
    by_address = spans[order]
    joins = follow_closely(by_address)
    if not joins.any():
        return spans, joins
    # A run also covers the gaps between its spans, so each is tried with the gap before it.
    wide = by_address.copy()
    wide["start"][joins] = by_address["end"][np.flatnonzero(joins) - 1]
    wide = wide[np.argsort(order)]
    harms = last_needed(wide, selection) >= wide["since"] - 1
    in_files = selection.native.total().keys
    harms |= in_files.searchsorted(wide["start"]) < in_files.searchsorted(spans["start"])
    cut_at = np.where(harms, -1, first_covered(wide, selection))
    joins = uncut(joins, by_address["last"], cut_at[order])
    # Spans of one time may overlap, and must then stay in their order.
    run_of_span = np.cumsum(~joins) - 1
    places = np.argsort(order[~joins][run_of_span], kind="stable")
    return by_address[places], joins[places]


def _files(spans: Array, counts: Ints, readers: Readers) -> tuple[MachineCode, Ints]:
    """The files for runs of so many spans, and the number of each run's file."""
    firsts = np.cumsum(counts) - counts
    load_of_span, _ = number_loads(spans)
    functions = np.zeros(len(spans), FUNCTION)
    functions["file"], functions["load"] = spans["file"], spans["load"]
    functions["column"] = columns(spans["start"], spans["end"], load_of_span)[load_of_span]
    functions["offset"] = spans["start"] - np.repeat(spans["start"][firsts], counts)
    for code_file, own in groups(spans["file"]):
        functions["size"][own] = readers[code_file].file.sizes[spans["load"][own]]
    shared = np.flatnonzero(np.repeat(counts > 1, counts))
    functions["skipped"][shared] = (spans["start"] - spans["origin"])[shared]
    functions["size"][shared] = (spans["end"] - spans["start"])[shared]

    keys = load_keys(spans[firsts])
    contents: dict[bytes, int] = {}
    for run in np.flatnonzero(counts > 1).tolist():
        content = functions[firsts[run] : firsts[run] + counts[run]].tobytes()
        keys[run] = -1 - contents.setdefault(content, len(contents))
    file_of_run, examples = numbered(keys)
    held = functions[runs(firsts[examples], counts[examples])]
    bounds = np.append(0, np.cumsum(counts[examples]))
    pids, indices = _pids_and_indices(held[bounds[:-1]], readers)
    return MachineCode(held, bounds, "jitted-%d-%d.so", pids, indices, readers), file_of_run


def _pids_and_indices(loads: Array, readers: Readers) -> tuple[Ints, Array]:
    """Where a process uses an index again, the later file gets one that no load has."""
    pids = np.empty(len(loads), np.int64)
    indices = np.empty(len(loads), np.uint64)
    highest: dict[int, int] = defaultdict(int)
    for code_file, own in groups(loads["file"]):
        pid = readers[code_file].pid
        all_indices = readers[code_file].file.indices
        pids[own], indices[own] = pid, all_indices[loads["load"][own]]
        highest[pid] = max(highest[pid], int(all_indices.max()))
    return pids, without_repeats(pids, indices, highest)
