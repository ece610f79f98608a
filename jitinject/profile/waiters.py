"""Finds the lines of the program at which its threads were blocked.

Nearly every wait ends in one of a few functions of the runtime's library, such as `Unsafe.park`.
The reader wants to know who called that.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.pools import threads_that_worked
from jitinject.profile.profile import Profile
from jitinject.profile.roles import LENGTH_ASKED, any_of
from jitinject.profile.study import Study
from jitinject.runtimes import RUNTIMES
from jitinject.support.arrays.tree import NO_NODE

WAITERS_LISTED = 10


@dataclass(frozen=True)
class Waiter:
    """The field names are keys of `--json`."""

    name: str
    file: str | None
    line: int | None
    seconds: float
    """For repeats, the mean."""


def waiters_of(study: Study) -> tuple[Waiter, ...]:
    """Returns those that were blocked longest, in the threads that worked."""
    nanoseconds = Counter[tuple[str, str, int]]()
    for run in study.inputs:
        if run.has_waits:
            nanoseconds.update(_blocked_time(run, study.event))
    return tuple(
        Waiter(name, file or None, line or None, total / 1e9 / len(study.inputs))
        for (name, file, line), total in nanoseconds.most_common(WAITERS_LISTED)
    )


def _blocked_time(run: Profile, event: str) -> Counter[tuple[str, str, int]]:
    """A stack with nothing but the library's methods goes to its innermost one."""
    samples = run.samples
    rows = (samples.state == State.BLOCKED) & (run.roles.source_nodes != NO_NODE)
    rows &= np.array([name == event for name in run.events])[samples.event]
    rows &= threads_that_worked(run)[samples.thread]
    names = (method.name[:LENGTH_ASKED] for method in run.frames.methods)
    library = any_of(one.machinery.library for one in RUNTIMES)
    is_library = np.array([bool(library.search(name)) for name in names])
    is_own = run.roles.is_source[run.tree.labels] & ~is_library[run.method_of_node]
    nodes = run.tree.nearest(is_own)[samples.node[rows]]
    nodes = np.where(nodes == NO_NODE, run.roles.source_nodes[rows], nodes)
    weights = np.bincount(run.tree.labels[nodes], samples.weight[rows])
    found = Counter[tuple[str, str, int]]()
    for number in np.flatnonzero(weights).tolist():
        frame = run.frames[number]
        found[frame.method.name, frame.file, frame.line] += int(weights[number])
    return found
