"""Groups threads into pools by their names, and says which pools did the program's work."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from jitinject.formats.perfdata.notes import NOT_SAMPLED_PID
from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.profile import Profile
from jitinject.profile.roles import Heading, any_of
from jitinject.runtimes import RUNTIMES
from jitinject.runtimes.machinery import Reason
from jitinject.samples.threads import Thread
from jitinject.support.arrays import Array, Mask
from jitinject.support.arrays.numbering import Numbering

LONGEST_NAME = 15
"""The kernel cuts a thread's name after so many bytes."""
WORKED = 0.01
"""A pool worked if it ran the program's code for this part of the time of the busiest pool."""

_NUMBER = re.compile(r"(?P<stem>.*?[^-#_/: \d].*?)(?P<separator>[-#_/: ]*)\d*", re.DOTALL)
_SHORTENED = re.compile(r"(?P<head>.{7})\.\.(?P<tail>.{0,6})", re.DOTALL)
"""Newer JVMs leave out the middle: `http-ni..exec-1` and `http-ni..xec-10` are of one pool."""


def pools_of(names: Sequence[str]) -> list[str]:
    """Returns the pool of each thread: `exec-1` and `exec-2` are `exec-*`."""
    stems = {name: _stem(name[: 4 * LONGEST_NAME]) for name in names}
    _join_shortened(stems)
    members = defaultdict(list)
    for name, stem in stems.items():
        members[stem].append(name)
    threads = Counter(names)

    def pool(stem: str) -> str:
        first, *others = sorted(members[stem], key=lambda name: not name.startswith(stem))
        if others:
            return stem + re.sub(r"\d*$", "*", first.removeprefix(stem), count=1)
        was_cut = len(first.encode()) == LONGEST_NAME and threads[first] > 1
        return f"{first}*" if was_cut else first

    pools = {stem: pool(stem) for stem in members}
    return [pools[stems[name]] for name in names]


def _stem(name: str) -> str:
    found = _NUMBER.fullmatch(name)
    return found["stem"] if found else name


def _join_shortened(stems: dict[str, str]) -> None:
    """The longer a shortened name's number, the less is left of the text before it."""
    known = set(stems.values())
    longer = {}
    for stem in sorted(known, key=len):
        if found := _SHORTENED.fullmatch(stem):
            for cut in range(1, len(found["tail"])):
                longer[f"{found['head']}..{found['tail'][cut:]}"] = stem
    stems.update({name: longer[stem] for name, stem in stems.items() if stem in longer})


def idle_threads(profile: Profile) -> frozenset[Thread]:
    """Returns the threads whose waits would drown those of the others.

    A thread is idle if its pool did no work. It is idle too if it never was in the program's code:
    the helpers of a runtime often have the name of its main thread.
    """
    samples = profile.samples
    pools = pools_of([thread.name for thread in profile.threads])
    keys = ((thread.pid, pool) for thread, pool in zip(profile.threads, pools, strict=True))
    pool_of_thread = Numbering[tuple[int, str]]().of(keys)
    in_program = profile.roles.headings == Heading.NONE
    if not in_program.any():
        in_program = ~in_program

    def by_pool(rows: Mask) -> Array:
        weights = samples.weight * (rows & in_program)
        return np.bincount(pool_of_thread[samples.thread], weights, len(pool_of_thread))

    running = by_pool(samples.state == State.RUNNING)
    pool_worked = running + by_pool(_waits_for_a_lock(profile)) >= WORKED * running.max()
    was_in_program = np.bincount(samples.thread, in_program, len(profile.threads)) > 0
    idle = compress(profile.threads, ~(pool_worked[pool_of_thread] & was_in_program))
    return frozenset(thread for thread in idle if thread.pid != NOT_SAMPLED_PID)


def threads_that_worked(profile: Profile) -> Mask:
    """Says it for each thread. Where only idle threads have been selected, they all count."""
    worked = np.array([thread not in profile.idle_threads for thread in profile.threads])
    return worked if worked.any() else ~worked


def samples_that_count(profile: Profile, event: str) -> Mask:
    """Those of an event, but not of idle threads, nor of a pool that waits for work."""
    rows: Mask = np.array([name == event for name in profile.events])[profile.samples.event]
    if profile.has_waits:
        rows &= threads_that_worked(profile)[profile.samples.thread]
        is_busy = profile.wait_reasons != Reason.IDLE
        rows &= is_busy | ~(rows & is_busy).any()
    return rows


def idle_seconds(profile: Profile, event: str) -> float:
    """How long the threads that worked were idle in between."""
    if not profile.has_waits:
        return 0
    rows = np.array([name == event for name in profile.events])[profile.samples.event]
    rows &= threads_that_worked(profile)[profile.samples.thread]
    return int(profile.samples.weight[rows & ~samples_that_count(profile, event)].sum()) / 1e9


def idle_pools(profile: Profile) -> dict[str, int]:
    """Counts the threads that are left out in each pool, from the largest pool on."""
    if not profile.has_waits:
        return {}
    idle = compress(profile.threads, ~threads_that_worked(profile))
    return dict(Counter(pools_of([thread.name for thread in idle])).most_common())


def _waits_for_a_lock(profile: Profile) -> Mask:
    """Such a thread has work to do, however little it runs."""
    pattern = any_of(one.machinery.takes_lock for one in RUNTIMES)
    takes_lock = np.array([bool(pattern.match(one.name)) for one in profile.frames.methods])
    below = profile.tree.path_sums(takes_lock[profile.method_of_node]) > 0
    waits: Mask = below[profile.samples.node] & (profile.samples.state != State.RUNNING)
    return waits
