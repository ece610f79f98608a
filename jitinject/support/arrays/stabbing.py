"""The fewest points in time such that each of many intervals has one.

Invariant: a point is set only when an interval is about to end without one, so none could be later.

    (after, until]   a |----|
                     b   |------|
                     c        |----|
    points                  a      c        b is served by a's
"""

from bisect import bisect_left

import numpy as np

from jitinject.support.arrays import Ints


def fewest_points(after: Ints, until: Ints) -> Ints:
    """The points, ascending. `until` must ascend, and each be later than its `after`."""
    latest_begin = np.maximum.accumulate(after).data
    ends = np.ascontiguousarray(until).data
    points = []
    unserved = 0
    while unserved < len(ends):
        points.append(ends[unserved])
        unserved = bisect_left(latest_begin, points[-1], unserved + 1)
    return np.array(points, np.int64)
