"""How often `--fail-above 5` errs: on equal runs, and where a method has grown by 10 points.

Each program has a method `audit`, whose work an argument sets. The share that it takes in the
equal runs says how much more work makes 10 points.
"""

import os
import re
import shutil
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import pygments

from benchmarks.commands import JITINJECT
from benchmarks.tables import Table
from fixtures import workloads
from fixtures.java_compiler import javac_arguments
from jitinject.commands.flamegraph import flamegraph

PAIRS = 20
LIMIT = 5
PLANTED = 10
AUDIT = re.compile(r"[:.]audit\b")


class Program(NamedTuple):
    steps: int
    command: Callable[[Path, int, int], list[str]]
    """Takes a folder, the steps of `audit`, and the run's length of 1 or 2."""


def _node(folder, steps, length):
    return workloads.program("node", folder, steps, 1000 * length, source="audited/audited.js")


def _pygments(folder, steps, length):
    shutil.copytree(Path(pygments.__file__).parent, folder / "pygments")
    return workloads.program("cpython", folder, steps, 3 * length, source="audited/audited.py")


def _javac(folder, steps, _):
    _, *arguments = javac_arguments(folder, ("java/util/stream/",))
    return workloads.program("jvm", folder, steps, *arguments, source="audited/Audited.java")


PROGRAMS = {
    "Node, five steps": Program(12_000, _node),
    "Pygments": Program(300_000, _pygments),
    "javac": Program(1_000_000, _javac),
}


def prepare(inputs, choice):
    for name in filter(choice.wants, PROGRAMS):
        _recordings(inputs, name)


def measure(inputs, choice, rounds):
    table = Table(
        "program", "samples", "equal pairs that fail", "that show any change",
        "regressions that fail and name the method", "their measured points",
    )  # fmt: skip
    for name in filter(choice.wants, PROGRAMS):
        equal, slower = _recordings(inputs, name)
        of_equal = [_drawn(one, base) for base, one in pairwise(equal)]
        of_slower = [_drawn(one, base) for base, one in zip(equal, slower, strict=False)]
        points = [
            found.points
            for drawn in of_slower
            for found in drawn.comparison.regressions
            if AUDIT.search(found.name)
        ]
        table.row(
            name,
            f"{median(drawn.samples for drawn in of_equal):,.0f}",
            f"{sum(bool(drawn.comparison.regressions) for drawn in of_equal)} of {len(of_equal)}",
            f"{sum(bool(drawn.comparison.differences) for drawn in of_equal)} of {len(of_equal)}",
            f"{len(points)} of {len(of_slower)}",
            f"{min(points):.1f} to {max(points):.1f}" if points else "",
        )


def _recordings(inputs, name):
    """Returns the equal runs and the slower ones. Neighbours differ in length, where they can."""
    program = PROGRAMS[name]
    pairs = 2 if inputs.small else PAIRS
    equal = [_recorded(inputs, name, number, program.steps) for number in range(pairs + 1)]
    share = mean(_share_of_audit(recording) for recording in equal)
    steps = round(program.steps * (1 + PLANTED / 100 / share))
    return equal, [_recorded(inputs, name, pairs + 1 + one, steps) for one in range(pairs)]


def _recorded(inputs, name, number, steps):
    def make(folder):
        command = PROGRAMS[name].command(folder, steps, 1 + number % 2)
        options = ["-q", "--methods", "--no-cache"]
        workloads.call(JITINJECT, "record", *options, "--", *command, cwd=folder)
        (folder / "perf.data").unlink()

    return inputs.made(f"{name} {number}", make) / "perf.jit.data"


def _share_of_audit(recording):
    methods = _drawn(recording, frames="source").methods
    return next(method.self_share for method in methods if AUDIT.search(method.name))


def _drawn(recording, base=None, frames=None):
    how = {"bases": [str(base)], "fail_above": LIMIT} if base else {}
    output = recording.with_name("drawn.folded")
    drawn = flamegraph([str(recording)], str(output), frames=frames, **how).drawn
    os.remove(output)
    return drawn
