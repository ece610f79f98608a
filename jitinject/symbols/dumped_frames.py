"""Adds to a profile the frames of the code that a dump or a perf map describes."""

from collections.abc import Sequence

import numpy as np

from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata.processes import Process
from jitinject.support.arrays import Array, Ints, groups, joined
from jitinject.support.arrays.overlaps import backwards
from jitinject.support.heap import give_back_free_memory
from jitinject.symbols.compilations import namesakes
from jitinject.symbols.frames import COMPILATION, FRAME, Code, FrameCollector, Method
from jitinject.symbols.functions import Readers
from jitinject.symbols.jit_code import JitStacks, jit_stacks


def add_dumped_frames(
    collector: FrameCollector,
    labels: Ints,
    locations: Array,
    processes: Sequence[Process],
    timeline: Timeline,
    readers: Readers,
) -> None:
    """Adds the frames of the labels, and the compilations of their methods.

    `locations` has the location of each label. They are in the order of their processes.
    """
    sampled = []
    compiled = []
    pids = []
    for memory, own in groups(locations["memory"]):
        space = timeline.space(processes[memory])
        sampled.append(space.placements(locations["content"][own]))
        compiled.append(namesakes(space, sampled[-1], readers))
        pids.append(np.full(len(compiled[-1]), space.process.pid))
    # The first byte of each compilation is looked up along with the hits, to learn its method.
    loads = np.concatenate(compiled)
    addresses = np.append(locations["address"], loads["start"])
    is_return = np.append(labels & 1, np.zeros(len(loads), np.int64))
    code = np.concatenate([*sampled, loads])
    sampled.clear()
    give_back_free_memory()
    stacks = jit_stacks(readers, code, addresses, is_return)
    del code, addresses, is_return
    rows = _as_rows(stacks, collector)
    ends = np.cumsum(stacks.depths)
    of_hits, of_loads = np.split(stacks.stack_of_hit, [len(labels)])
    depths = stacks.depths[of_hits]
    collector.add_rows(np.repeat(labels, depths), rows[backwards(ends[of_hits], depths)])

    outermost = rows[ends[of_loads] - 1]
    collector.compilations = np.empty(len(loads), COMPILATION)
    collector.compilations["method"] = outermost["method"]
    collector.compilations["pid"] = joined(pids)
    collector.compilations["time"] = loads["birth"]
    collector.compilations["tier"] = outermost["tier"]


def _as_rows(stacks: JitStacks, collector: FrameCollector) -> Array:
    """Returns each frame as a `FRAME`, with the collector's numbers for methods and files."""
    methods = (Method(name.decode(errors="replace")) for name in stacks.sources.methods)
    paths = [path.decode(errors="replace") for path in stacks.sources.paths]
    rows = np.empty(len(stacks.frames), FRAME)
    rows["method"] = collector.methods.of(methods)[stacks.frames["method"]]
    rows["code"] = np.where(stacks.frames["inlined"], Code.INLINED, Code.JIT)
    rows["file"] = collector.files.of([*paths, ""])[stacks.frames["file"]]
    rows["line"] = stacks.frames["line"]
    rows["tier"] = stacks.frames["tier"]
    return rows
