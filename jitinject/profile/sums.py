"""Adds up samples by method and by line. Methods go by their group, so runs can be compared."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.profile import Profile
from jitinject.support.arrays import Array, Ints, Mask
from jitinject.support.arrays.tree import NO_NODE


class Amounts(NamedTuple):
    """For each group, the weight and the number of its samples."""

    weights: Array
    samples: Array


class LineSums(NamedTuple):
    """One row for each line of a method in which samples fell."""

    group: Array
    file: Array
    line: Array
    weight: Array


class Sums:
    def __init__(self, profile: Profile, rows: Mask, group_of_method: Ints, groups: int) -> None:
        """Only the samples `rows` count."""
        self.profile = profile
        self._samples = profile.samples if rows.all() else profile.samples.where(rows)
        self.group_of_frame = group_of_method.astype(np.int32)[profile.frames.rows["method"]]
        self._groups = groups
        self.samples = len(self._samples.node)
        self.weight = int(self._samples.weight.sum())

    @cached_property
    def own(self) -> Amounts:
        """The *self* of each group: the samples that fell in its own code."""
        return Amounts(
            *(np.bincount(self.group_of_frame, one, self._groups) for one in self._own_of_frames)
        )

    @cached_property
    def _own_of_frames(self) -> Amounts:
        innermost = self.profile.tree.labels[self._samples.node]
        own = Amounts(*np.zeros((2, len(self.group_of_frame)), np.int64))
        np.add.at(own.weights, innermost, self._samples.weight)  # bincount would copy both
        np.add.at(own.samples, innermost, 1)
        return own

    def own_by_callers(self, group: int) -> Iterator[Amounts]:
        """Divides a group's self among its callers, then among theirs, and so on.

        The last entry is for the stacks that have ended.
        """
        tree = self.profile.tree
        groups = np.append(self.group_of_frame[tree.labels], self._groups)
        own = self._samples.where(groups[self._samples.node] == group)
        nodes = own.node
        while True:
            nodes = np.where(nodes == NO_NODE, NO_NODE, tree.parents[nodes])
            yield Amounts(
                *(np.bincount(groups[nodes], one, self._groups + 1) for one in (own.weight, None))
            )

    def own_in(self, state: State) -> Array:
        """Returns the part of each group's own weight in which a thread was in this state."""
        rows = self._samples.state == state
        groups = self.group_of_frame[self.profile.tree.labels[self._samples.node[rows]]]
        return np.bincount(groups, self._samples.weight[rows], self._groups)

    def totals(self, wanted: Mask) -> Amounts:
        """Adds all that the wanted groups call. A sample counts once, even in a recursion."""
        tree = self.profile.tree
        nodes = np.flatnonzero(wanted[self.group_of_frame][tree.labels])
        nodes = tree.outermost(nodes, self.group_of_frame[tree.labels[nodes]])
        groups = self.group_of_frame[tree.labels[nodes]]
        weights = tree.subtree_sums(self._samples.node, self._samples.weight, nodes)
        samples = tree.subtree_sums(self._samples.node, 1, nodes)
        return Amounts(*(np.bincount(groups, one, self._groups) for one in (weights, samples)))

    def weights_of_nodes(self) -> Array:
        """Returns the weight of each node, with all that it calls."""
        return self.profile.tree.subtree_sums(self._samples.node, self._samples.weight)

    def calls(self) -> tuple[Ints, Ints, Array]:
        """Returns each different pair of a caller and a callee, and the weight of its samples."""
        tree = self.profile.tree
        weights = self.weights_of_nodes()
        nodes = np.flatnonzero((tree.parents != NO_NODE) & (weights > 0))
        groups = self.group_of_frame[tree.labels].astype(np.int64)
        keys = groups[tree.parents[nodes]] * self._groups + groups[nodes]
        outermost = tree.outermost(nodes, np.unique(keys, return_inverse=True)[1])
        nodes, keys = outermost, keys[nodes.searchsorted(outermost)]
        different, numbers = np.unique(keys, return_inverse=True)
        return (
            different // self._groups,
            different % self._groups,
            np.bincount(numbers, weights[nodes]),
        )

    @cached_property
    def lines(self) -> LineSums:
        """A line has a row for each way in which it was reached: inlined or not, and by tier."""
        rows = self.profile.frames.rows
        weights = self._own_of_frames.weights
        sampled = np.flatnonzero((weights > 0) & (rows["line"] > 0))
        groups = self.group_of_frame[sampled]
        return LineSums(groups, rows["file"][sampled], rows["line"][sampled], weights[sampled])

    def share(self, weights: Array) -> Array:
        return weights / (self.weight or 1)
