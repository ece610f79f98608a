"""The table of samples, and the trees that hold their stacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinject.samples.threads import ThreadNames
from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.tree import NUMBER, Outline, Tree

NODES_OF_A_PART = 1 << 20
"""So many are merged at once. More would take more memory, and save little."""
NO_RECORD = -1


class Fields(NamedTuple):
    """What some samples say of themselves."""

    numbers: Ints
    """Their numbers in the recording, or `NO_RECORD`."""
    pids: Ints
    tids: Ints
    times: Ints
    events: Ints
    periods: Ints
    states: Array

    def where(self, rows: Ints) -> "Fields":
        return Fields._make(column[rows] for column in self)


class Batch(NamedTuple):
    """Some samples with their stacks."""

    outline: Outline
    nodes: Ints
    """The innermost frame of each sample, in the outline."""
    fields: Fields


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
    numbers: Array
    """Of each sample, as in `Fields`."""


class StackCollector:
    """Collects stacks in parts, each with a tree of its own.

    The trees become one only when they have their frames, since far more paths are equal then.
    """

    def __init__(self, threads: ThreadNames) -> None:
        self._threads = threads
        self._parts: list[StackTable] = []
        self._outlines: list[Outline] = []
        self._samples: list[SampleTable] = []
        self._numbers: list[Array] = []
        self._nodes = 0

    def add(self, batch: Batch) -> None:
        numbers, pids, tids, times, events, periods, states = batch.fields
        threads = self._threads.numbers(pids, tids, times)
        nodes = (batch.nodes + self._nodes).astype(NUMBER)
        self._samples.append(
            SampleTable(
                times, threads, events.astype(np.int32), periods, nodes, states.astype("u1")
            )
        )
        self._numbers.append(numbers.astype(NUMBER))
        self._outlines.append(batch.outline)
        self._nodes += len(batch.outline.labels)
        if self._nodes >= NODES_OF_A_PART:
            self._end_part()

    def parts(self) -> list[StackTable]:
        """Returns none if there were no samples."""
        if self._nodes:
            self._end_part()
        return self._parts

    def _end_part(self) -> None:
        tree, nodes = Outline.joined(self._outlines).merged()
        samples = SampleTable.joined(self._samples)
        samples = samples._replace(node=nodes[samples.node])
        self._parts.append(StackTable(tree, samples, np.concatenate(self._numbers)))
        self._numbers = []
        self._outlines = []
        self._samples = []
        self._nodes = 0
