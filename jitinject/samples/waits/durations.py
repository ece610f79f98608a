"""Finds each wait in the steps of the threads, with its beginning and duration.

    SAMPLED_LEAVING, LEFT ............... CAME_BACK     a wait with its stack
                     LEFT ............... CAME_BACK     the sample was lost: a wait without a stack
    start of the recording .............. CAME_BACK     the thread was waiting already: likewise
    start of the recording, FOUND_WAITING, CAME_BACK    the same, with its stack
    SAMPLED_LEAVING, LEFT ... end of the recording      it counts up to there

Where the record of coming back was lost, a wait lasts until the thread's next step.
"""

from collections.abc import Collection

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.formats.perfdata.wait_steps import Step
from jitinject.support.arrays import Array, Mask

WAIT = np.dtype(
    [
        ("sample", "i8"), ("time", "i8"), ("duration", "i8"), ("pid", "i4"), ("tid", "i4"),
        ("state", "i1"), ("has_sample", "?"), ("is_exact", "?"), ("began_earlier", "?"),
    ]
)  # fmt: skip
"""`sample` is the number of the wait's sample, if it has one."""
LENGTHS = 10_000_000 * 16 ** np.arange(4)
"""Nanoseconds. Waits between two of these are of like length, and so are all shorter ones."""
SHORTEST = 1
"""Nanoseconds. Viewers take a period of 0 for a missing one."""


def waits_among(steps: Array, earlier_tids: Collection[int], start: int, end: int) -> Array:
    """Returns a table of `WAIT`, ordered by sample. `start` and `end` are the recording's."""
    waits = np.concatenate([_begun(steps, start, end), _begun_earlier(steps, earlier_tids, start)])
    waits["duration"] = waits["duration"].clip(SHORTEST)
    ordered: Array = waits[np.argsort(waits["sample"], kind="stable")]
    return ordered


def with_similar_ones_shared(waits: Array) -> Array:
    """Gives the time of waits that lack a sample to their thread's of like length that have one.

    `record` pauses the samples where threads switch very often, and perf may lose some. Those with
    a stack then stand for the rest, as the clock's samples do. A single long wait is too little
    for that, and the others stay without a stack.
    """
    may_share = ~waits["began_earlier"]
    if waits["has_sample"][may_share].all():
        return waits
    length = LENGTHS.searchsorted(waits["duration"], "right")
    kinds = (waits["tid"].astype(np.int64) * len(State) + waits["state"]) * (len(LENGTHS) + 1)
    group = np.unique(kinds + length, return_inverse=True)[1]
    may_share &= np.bincount(group, may_share & waits["has_sample"])[group] > (length > 0)
    is_standing_in = may_share & waits["has_sample"]
    total = np.bincount(group, waits["duration"] * may_share)
    sampled = np.bincount(group, waits["duration"] * is_standing_in)
    shared = waits.copy()
    factors = (total / sampled.clip(SHORTEST))[group]
    shared["duration"] = np.where(is_standing_in, waits["duration"] * factors, waits["duration"])
    kept: Array = shared[waits["has_sample"] | ~may_share]
    return kept


def _begun(steps: Array, start: int, end: int) -> Array:
    """Returns the waits that began during the recording."""
    is_sample = _are(steps, Step.SAMPLED_LEAVING) | _are(steps, Step.FOUND_WAITING)
    has_left = _are(steps, Step.LEFT)
    is_pair = np.append(is_sample[:-1] & has_left[1:] & _same_thread(steps), False)[: len(steps)]
    is_found = _are(steps, Step.FOUND_WAITING) & ~is_pair
    first = np.flatnonzero(is_sample | (has_left & ~np.roll(is_pair, 1)))
    last = first + is_pair[first]
    following = steps.take(last + 1, mode="clip")
    is_followed = (last + 1 < len(steps)) & (following["tid"] == steps["tid"][first])
    is_followed &= ~_are(following, Step.BEGAN)  # another thread, with the same tid

    # In a recording of the whole system, a thread leaves the processor once more after its end.
    # The idle task has the tid 0 on every processor, and a thread that is gone has -1.
    is_change = _are(steps, Step.BEGAN) | _are(steps, Step.ENDED)
    change = steps[np.maximum.accumulate(np.arange(len(steps)) * is_change)[first]]
    is_dead = _are(change, Step.ENDED) & (change["tid"] == steps["tid"][first])
    is_real = (steps["tid"][first] > 0) & ~is_dead

    waits = _table_like(steps[first])
    waits["time"][(is_found & _are_first(steps))[first]] = start
    waits["duration"] = (np.where(is_followed, following["time"], end) - waits["time"]) * is_real
    waits["state"] = np.where(steps["is_preempted"][last], State.PREEMPTED, State.BLOCKED)
    waits["has_sample"] = is_sample[first]
    is_cut = is_followed & ~_are(following, Step.CAME_BACK) & ~is_found.take(last + 1, mode="clip")
    waits["is_exact"] = ~is_cut
    kept: Array = waits[is_real | waits["has_sample"]]
    return kept


def _begun_earlier(steps: Array, earlier_tids: Collection[int], start: int) -> Array:
    """Returns the waits that the recording found in progress, and saw end."""
    firsts = steps[_are_first(steps) & _are(steps, Step.CAME_BACK) & (steps["time"] > start)]
    waits = _table_like(firsts[np.isin(firsts["tid"], list(earlier_tids))])
    waits["duration"] = waits["time"] - start
    waits["time"] = start
    waits["state"] = State.BLOCKED
    waits["is_exact"] = waits["began_earlier"] = True
    return waits


def _table_like(steps: Array) -> Array:
    waits = np.zeros(len(steps), WAIT)
    for column in ("sample", "time", "pid", "tid"):
        waits[column] = steps[column]
    return waits


def _are(steps: Array, step: Step) -> Mask:
    found: Mask = steps["step"] == int(step)
    return found


def _are_first(steps: Array) -> Mask:
    return np.append(True, ~_same_thread(steps))[: len(steps)]


def _same_thread(steps: Array) -> Mask:
    """Says for each step except the last whether the next is of its thread."""
    same: Mask = steps["tid"][1:] == steps["tid"][:-1]
    return same
