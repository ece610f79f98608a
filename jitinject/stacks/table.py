"""The table of samples, and the tree that holds their stacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinject.arrays import Array, Ints
from jitinject.arrays.tree import DEPTH, NUMBER, Outline, Tree
from jitinject.stacks.threads import ThreadNames

FEWEST_MERGED = 1 << 21
"""Fewer new nodes than this wait to be merged into the tree."""


class Batch(NamedTuple):
    """Some samples with their stacks."""

    outline: Outline
    nodes: Ints
    """The innermost frame of each sample, in the outline."""
    pids: Ints
    tids: Ints
    times: Ints
    events: Ints
    periods: Ints
    states: Array


class SampleTable(NamedTuple):
    """One row for each sample."""

    time: Ints
    thread: Array
    event: Array
    weight: Ints
    """The sample's period."""
    node: Array
    """The node of its innermost frame."""
    state: Array
    """Its `State`. A wait begins at its time, and its weight is its length in nanoseconds."""

    def where(self, rows: Array) -> "SampleTable":
        return SampleTable(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["SampleTable"]) -> "SampleTable":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class StackTable(NamedTuple):
    tree: Tree
    samples: SampleTable


class StackCollector:
    """Collects stacks in memory that follows the number of distinct nodes, not that of frames."""

    def __init__(self, threads: ThreadNames) -> None:
        self._threads = threads
        self._outlines = [Outline(np.empty(0, NUMBER), np.empty(0, DEPTH))]
        self._nodes = 0
        kinds: tuple[type, ...] = (np.int64, np.int32, np.int32, np.int64, NUMBER, np.uint8)
        self._samples = [SampleTable(*(np.empty(0, kind) for kind in kinds))]

    def add(self, batch: Batch) -> None:
        threads = self._threads.numbers(batch.pids, batch.tids, batch.times)
        events = batch.events.astype(np.int32)
        states = batch.states.astype(np.uint8)
        nodes = (batch.nodes + self._nodes).astype(NUMBER)
        self._samples.append(
            SampleTable(batch.times, threads, events, batch.periods, nodes, states)
        )
        self._outlines.append(batch.outline)
        self._nodes += len(batch.outline.labels)
        if self._nodes > max(3 * len(self._outlines[0].labels), FEWEST_MERGED):
            self._merge()

    def table(self) -> StackTable:
        tree = self._merge()
        self._samples = [SampleTable.joined(self._samples)]
        return StackTable(tree, self._samples[0])

    def _merge(self) -> Tree:
        self._outlines = [Outline.joined(self._outlines)]
        tree, numbers = self._outlines[0].merged()
        self._outlines = [tree.outline()]
        self._nodes = len(tree)
        self._samples = [part._replace(node=numbers[part.node]) for part in self._samples]
        return tree
