"""Groups threads into pools by their names, and says which pools did the program's work."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from jitinject.arrays import Mask
from jitinject.arrays.numbering import Numbering
from jitinject.profile.profile import Profile
from jitinject.profile.roles import Heading
from jitinject.waits.marks import State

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


def threads_that_worked(profile: Profile) -> Mask:
    """Says it for each thread. Idle pools would drown the others in a profile with waits."""
    samples = profile.samples
    pools = pools_of([thread.name for thread in profile.threads])
    keys = ((thread.pid, pool) for thread, pool in zip(profile.threads, pools, strict=True))
    pool_of_thread = Numbering[tuple[int, str]]().of(keys)
    running = samples.state == State.RUNNING
    in_source = running & (profile.roles.headings == Heading.NONE)
    counted = in_source if in_source.any() else running
    pool_of_sample = pool_of_thread[samples.thread[counted]]
    weights = np.bincount(pool_of_sample, samples.weight[counted], len(pool_of_thread))
    worked: Mask = (weights >= WORKED * weights.max())[pool_of_thread]
    return worked
