"""Adds up a profile's samples by method and by line."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jitinject.arrays import Array
from jitinject.profile.profile import Profile


class LineSums(NamedTuple):
    """One row for each line of a method in which samples fell."""

    method: Array
    file: Array
    line: Array
    weight: Array


class Sums:
    """The weights of one event. Those of methods are arrays, by the number of the method."""

    def __init__(self, profile: Profile, event: str) -> None:
        samples = profile.samples_of(event)
        self.profile = profile
        self.samples = len(samples.node)
        self.weight = int(samples.weight.sum())
        self.of_nodes = np.bincount(samples.node, samples.weight, len(profile.tree))

    @cached_property
    def self_weights(self) -> Array:
        """The weight of the samples that fell in each method's own code."""
        methods = len(self.profile.frames.methods)
        return np.bincount(self.profile.method_of_node, self.of_nodes, methods)

    def total_weights(self, methods: Array) -> Array:
        """Adds all that these methods call. A sample counts once, even in a recursion."""
        tree = self.profile.tree
        wanted = np.zeros(len(self.profile.frames.methods), np.bool_)
        wanted[methods] = True
        nodes = np.flatnonzero(wanted[self.profile.method_of_node])
        nodes = tree.outermost(nodes, self.profile.method_of_node[nodes])
        weights = tree.subtree_sums(self.of_nodes)[nodes]
        return np.bincount(self.profile.method_of_node[nodes], weights, len(wanted))[methods]

    @cached_property
    def lines(self) -> LineSums:
        rows = self.profile.frames.rows
        weights = np.bincount(self.profile.tree.labels, self.of_nodes, len(rows))
        sampled = np.flatnonzero((weights > 0) & (rows["line"] > 0))
        places = np.column_stack([rows[column][sampled] for column in ("method", "file", "line")])
        different, numbers = np.unique(places, axis=0, return_inverse=True)
        method, file, line = different.T
        return LineSums(method, file, line, np.bincount(numbers.ravel(), weights[sampled]))

    def share(self, weight: float) -> float:
        return float(weight) / (self.weight or 1)
