"""Judges the reader of Node by V8's own dump and log of the same run, sample by sample."""

import sys
from collections import Counter
from difflib import SequenceMatcher
from functools import cache

from fixtures.workloads import call
from jitinject.commands.flamegraph import flamegraph
from jitinject.formats.jitdump.code import Tier
from jitinject.runtimes.v8.logged_frames import UNCUT_NAME
from jitinject.runtimes.v8.switches import FOR_A_DUMP, FOR_A_LOG
from jitinject.symbols.frames import Code

MANY_COLLECTIONS = ["--gc-global", "--max-semi-space-size=4", "--stress-flush-code"]
READING_ANYWAY = """
from jitinject.capture.reading import process
process.is_dump_path = lambda path: False
import jitinject.__main__
"""


def recorded_twice(folder, node, *arguments, rate=249):
    """Returns each sample's frames by V8's files, and by ours."""
    record = [sys.executable, "-c", READING_ANYWAY, "record", "-q", "--no-cache", f"-F{rate}", "--"]
    known = call(node, "--v8-options").decode().split()
    switches = [one for one in (*FOR_A_DUMP[:2], *FOR_A_LOG) if one in known]
    call(*record, node, *switches, *arguments, cwd=folder)
    ours = [*folder.glob("perf.data.dumps/jit-*-*.dump"), *folder.glob("perf.data.dumps/*.frames")]
    theirs = [one for one in folder.glob("perf.data.dumps/*") if one not in ours]
    return _stacks_without(ours, folder), _stacks_without(theirs, folder)


def _stacks_without(files, folder):
    for file in files:
        file.rename(f"{file}.aside")
    (run,) = flamegraph([str(folder / "perf.data")], str(folder / "out.folded")).study.inputs
    for file in files:
        file.with_name(f"{file.name}.aside").rename(file)
    frame_of = cache(run.frames.__getitem__)
    labels, parents = run.tree.labels.tolist(), run.tree.parents.tolist()

    def stack(node):
        frames = []
        while node >= 0:
            frames.append(frame_of(labels[node]))
            node = parents[node]
        return frames[::-1]

    return dict(zip(run.samples.time.tolist(), map(stack, run.samples.node.tolist()), strict=True))


def compared(truth, ours, note=lambda verdict, theirs, own: None):
    """Counts V8's frames by what we have in their place.

    `function` counts those that were not inlined. V8's files have lines only for optimized code,
    so `place` counts those of that: with their lines, and with all that was inlined there.
    """
    counts = Counter()

    def count(verdict, theirs, own):
        counts[verdict] += max(len(theirs), 1)
        note(verdict, theirs, own)

    for time, stack in truth.items():
        theirs, own = _physical(stack), _physical(ours[time])
        names = ([one[0].method.name[:UNCUT_NAME] for one in side] for side in (theirs, own))
        for kind, *bounds in SequenceMatcher(None, *names, autojunk=False).get_opcodes():
            left, right = theirs[slice(*bounds[:2])], own[slice(*bounds[2:])]
            if kind != "equal":
                count("lost" if not right else "other" if left else "added", left, right)
                continue
            counts["function"] += len(left)
            for one, other in zip(left, right, strict=True):
                if one[0].tier == Tier.OPTIMIZED:
                    count("place" if one == other else "other place", [one], [other])
                elif one[0].tier != other[0].tier:
                    count("other tier", [one], [other])
    return counts


def _physical(stack):
    """Each frame that was not inlined, with those that were inlined into it."""
    groups = []
    for frame in stack:
        if frame.code == Code.INLINED:
            groups[-1].append(frame)
        elif frame.method.name.startswith(("JS:", "RegExp")):
            groups.append([frame])
    return groups
