"""The few things in a profile that a reader should hear of before looking at it."""

import os
from collections.abc import Iterator

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.jit_findings import FEWEST_SAMPLES, Finding, jit_findings
from jitinject.profile.pools import samples_that_count
from jitinject.profile.profile import Profile
from jitinject.profile.roles import Activity
from jitinject.profile.waiters import waiters_of

MOST_FINDINGS = 3
MUCH_COLLECTION = 0.15
"""Of the running time."""
LONG_WAIT = 0.1
"""Of all time in the threads that worked."""
ORDINARY_WAITS = ("thread", "child", "idle", "unknown")
"""Who waits for a thread or a child is held up by what these do, which is in the profile too."""


def findings_of(profile: Profile, event: str) -> tuple[Finding, ...]:
    """Returns those that matter most, or none."""
    first = (*_long_wait(profile, event), *_much_collection(profile, event))
    return (*first, *jit_findings(profile, event, MOST_FINDINGS - len(first)))


def _long_wait(profile: Profile, event: str) -> Iterator[Finding]:
    waiters = (one for one in waiters_of([profile], event) if one.reason not in ORDINARY_WAITS)
    if not (longest := next(waiters, None)):
        return
    share = 1e9 * longest.seconds / profile.samples.weight[samples_that_count(profile, event)].sum()
    if share >= LONG_WAIT:
        place = f" at {os.path.basename(longest.file or '')}:{longest.line}" if longest.line else ""
        text = (
            f"{longest.name} waited {longest.seconds:.3g} s for {longest.waited_for}{place}, "
            f"which is {share:.0%} of the time of the threads that worked."
        )
        yield Finding("waiting", text, longest.name, None)


def _much_collection(profile: Profile, event: str) -> Iterator[Finding]:
    samples = profile.samples
    is_running = np.array([one == event for one in profile.events])[samples.event]
    is_running &= samples.state == State.RUNNING
    collects = is_running & (profile.roles.activities == Activity.GARBAGE_COLLECTION)
    share = samples.weight[collects].sum() / (samples.weight[is_running].sum() or 1)
    if share >= MUCH_COLLECTION and collects.sum() >= FEWEST_SAMPLES:
        busiest = profile.threads[np.bincount(samples.thread[collects]).argmax()]
        steps = [one.less_garbage for one in profile.roles.machinery.get(busiest.pid, ())]
        text = " ".join([f"Garbage collection took {share:.0%} of the running time.", *steps[:1]])
        yield Finding("garbage-collection", text, None, None)
