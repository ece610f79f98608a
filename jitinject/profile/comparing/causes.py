"""Finds the method that a change is due to, where the time is spent in what that method calls.

What all callers of a method see alike is that method's doing. The rest is its callers'.

                 base  now
    a ─► helper   10    10      For a and b, the helper has not changed.
    b ─► helper   10    10      So all 70 are due to c.
    c ─► helper    0    70

`outputs/assets/data/causes.js` does the same for the page.
"""

from collections.abc import Sequence

import numpy as np

from jitinject.profile.comparing.statistics import SIZEABLE_CALLER
from jitinject.profile.sums import Sums
from jitinject.support.arrays import Array, Mask


def due_to(
    inputs: Sequence[Sums], bases: Sequence[Sums], stretch: float, own: Array, is_new: Mask
) -> Array:
    """Returns the change that is due to each method. `own` is its change in self."""
    count = len(own)
    calls = [one.calls() for one in (*inputs, *bases)]
    pairs = np.unique(np.concatenate([callers * count + callees for callers, callees, _ in calls]))
    now, base = np.zeros((2, len(pairs)))
    for number, (callers, callees, weights) in enumerate(calls):
        side, runs, scale = (now, inputs, stretch) if number < len(inputs) else (base, bases, 1)
        shares = (*inputs, *bases)[number].share(weights) * (callers != callees)
        side[pairs.searchsorted(callers * count + callees)] += scale * shares / len(runs)
    callers, callees = np.divmod(pairs, count)

    called = np.bincount(callees, base, count)[callees]
    sizeable = (base > 0) & (base >= SIZEABLE_CALLER * called)
    ratios = now[sizeable] / base[sizeable]
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lowest, callees[sizeable], ratios)
    np.maximum.at(highest, callees[sizeable], ratios)
    alike = np.where(lowest <= highest, np.clip(1, lowest, highest), 1)
    rest = (now - alike[callees] * base) * (~is_new[callees] | is_new[callers])
    due: Array = own + np.bincount(callers, rest, count) - np.bincount(callees, rest, count)
    return due
