"""Finds the few large parts of a program, for a profile in which no single method stands out.

The *trunk* is the path of calls that holds more than half of the program's time. A *branch* is a
method that the trunk calls, with all below it.

    main 100 ─┬─ compile 90 ─┬─ check 45       branches: check 45, parse 30, emit 15, load 10
              └─ load 10     ├─ parse 30
                             └─ emit 15
"""

import numpy as np

from jitinject.profile.sums import Sums
from jitinject.support.arrays import Mask
from jitinject.support.arrays.tree import Outline

SMALLEST = 0.05
"""Of the program's time."""
MOST_BRANCHES = 5
NEGLIGIBLE = 1e-5
"""Lighter nodes are left out before the calls from different lines are merged, which is slow."""


def branches_of(sums: Sums, is_method: Mask) -> list[int]:
    """Returns the groups of the largest branches. Only those with `is_method` are the program."""
    tree = sums.profile.tree
    weights = sums.weights_of_nodes()
    weights *= is_method[sums.group_of_frame][tree.labels]
    whole = weights[tree.depths == 0].sum()
    if not whole:
        return []
    is_heavy = tree.path_sums(weights <= NEGLIGIBLE * whole) == 0  # and so are all its callers
    weights = weights[is_heavy]
    heavy = Outline(sums.group_of_frame[tree.labels[is_heavy]], tree.depths[is_heavy])
    merged, numbers = heavy.merged()
    shares = np.bincount(numbers, weights) / whole
    in_trunk = np.append(shares > 0.5, True)  # the last entry is the parent of all roots
    is_branch = ~in_trunk[:-1] & in_trunk[merged.parents]
    of_groups = np.bincount(merged.labels, shares * is_branch)
    largest = np.argsort(-of_groups, kind="stable")[:MOST_BRANCHES]
    return [group for group in largest.tolist() if of_groups[group] >= SMALLEST]
