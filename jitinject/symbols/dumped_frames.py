"""Adds to a profile the frames of the code that a dump or a perf map describes."""

import numpy as np

from jitinject.codemap.code_map import CodeMap
from jitinject.samples.locations import Content, unlabelled
from jitinject.samples.trace import Trace
from jitinject.support.arrays import Array, Ints, distinct, groups, joined
from jitinject.support.arrays.overlaps import backwards
from jitinject.support.heap import give_back_free_memory
from jitinject.symbols.compilations import namesakes
from jitinject.symbols.frames import COMPILATION, FRAME, Code, FrameCollector, Method
from jitinject.symbols.jit_code import JitStacks, JitSymbols


def add_dumped_frames(
    collector: FrameCollector, labels: Ints, trace: Trace, code_map: CodeMap, symbols: JitSymbols
) -> None:
    """Adds the frames of ascending labels in JIT code, and the compilations of their methods."""
    numbers, is_return = unlabelled(labels)
    locations = trace.locations[numbers]
    interpreted = trace.locations[trace.locations["content"] == Content.INTERPRETED]
    processes = list(code_map.survey.processes)
    sampled = []
    compiled = []
    pids = []
    for memory, own in groups(locations["memory"]):
        space = code_map.timeline.space(processes[memory])
        lines = distinct(interpreted["number"][interpreted["memory"] == memory]).tolist()
        names = (trace.lines[line].method for line in lines)
        sampled.append(space.placements(locations["number"][own]))
        compiled.append(namesakes(space, sampled[-1], symbols.readers, names))
        pids.append(np.full(len(compiled[-1]), space.process.pid))
    # The first byte of each compilation is looked up along with the hits, to learn its method.
    loads = np.concatenate(compiled)
    addresses = np.append(locations["address"], loads["start"])
    is_return = np.append(is_return, np.zeros(len(loads), np.int64))
    code = np.concatenate([*sampled, loads])
    sampled.clear()
    del locations
    give_back_free_memory()
    stacks = symbols.stacks(code, addresses, is_return)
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
