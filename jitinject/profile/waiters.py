"""Finds the lines of the program at which its threads were blocked.

Nearly every wait ends in one of a few functions of the runtime's library, such as `Unsafe.park`.
The reader wants to know who called that.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.pools import samples_that_count
from jitinject.profile.profile import Profile
from jitinject.profile.roles import LENGTH_ASKED, any_of
from jitinject.profile.wait_reasons import IN_WORDS
from jitinject.runtimes import RUNTIMES
from jitinject.runtimes.machinery import Reason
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
    reason: str
    """`lock`, `sleep`, `input`, `disk`, `child`, `thread`, `idle` or `unknown`."""

    @property
    def waited_for(self) -> str:
        return IN_WORDS[Reason[self.reason.upper()]]


Place = tuple[str, str, int, Reason]


def waiters_of(runs: Sequence[Profile], event: str) -> tuple[Waiter, ...]:
    """Returns those that were blocked longest, in the threads that worked."""
    nanoseconds = Counter[Place]()
    for run in runs:
        if run.has_waits:
            nanoseconds.update(_blocked_time(run, event))
    return tuple(
        Waiter(name, file or None, line or None, total / 1e9 / len(runs), reason.name.lower())
        for (name, file, line, reason), total in nanoseconds.most_common(WAITERS_LISTED)
    )


def _blocked_time(run: Profile, event: str) -> Counter[Place]:
    """A stack with nothing but the library's methods goes to its innermost one."""
    samples = run.samples
    rows = (samples.state == State.BLOCKED) & (run.roles.source_nodes != NO_NODE)
    rows &= samples_that_count(run, event)
    names = (method.name[:LENGTH_ASKED] for method in run.frames.methods)
    library = any_of(one.machinery.library for one in RUNTIMES)
    is_library = np.array([bool(library.search(name)) for name in names])
    is_own = run.roles.is_source[run.tree.labels] & ~is_library[run.method_of_node]
    nodes = run.tree.nearest(is_own)[samples.node[rows]]
    nodes = np.where(nodes == NO_NODE, run.roles.source_nodes[rows], nodes)
    keys = run.tree.labels[nodes].astype(np.int64) * len(Reason) + run.wait_reasons[rows]
    weights = np.bincount(keys, samples.weight[rows])
    found = Counter[Place]()
    for key in np.flatnonzero(weights).tolist():
        frame = run.frames[key // len(Reason)]
        place = frame.method.name, frame.file, frame.line, Reason(key % len(Reason))
        found[place] += int(weights[key])
    return found
