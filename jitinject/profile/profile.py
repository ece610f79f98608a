"""A profile: the samples of one run, each with its stack of named frames."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.metadata import Metadata, Setting
from jitinject.profile.roles import Roles
from jitinject.profile.wait_reasons import reasons_of
from jitinject.samples.table import SampleTable
from jitinject.samples.threads import Thread
from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.tree import Tree
from jitinject.support.report import Notice
from jitinject.symbols.frames import FrameTable
from jitinject.symbols.resolver import SymbolGaps


@dataclass(frozen=True)
class Profile:
    metadata: Metadata
    frames: FrameTable
    tree: Tree
    """Its labels are the numbers of frames. Each leaf has a sample."""
    samples: SampleTable
    threads: list[Thread]
    events: list[str]
    setting: Setting
    gaps: SymbolGaps = field(default_factory=SymbolGaps)
    warnings: tuple[Notice, ...] = ()
    own_native: frozenset[tuple[str, str]] = frozenset()
    """The pairs of a binary and a source file that are the reader's own code."""
    idle_threads: frozenset[Thread] = frozenset()
    """With waits, those that did no work in the whole run, whatever range of it is kept."""

    @cached_property
    def method_of_node(self) -> Array:
        return self.frames.rows["method"][self.tree.labels]

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.frames, self.tree, self.samples, self.threads, self.own_native)

    @cached_property
    def has_waits(self) -> bool:
        return bool((self.samples.state != State.RUNNING).any())

    @cached_property
    def wait_reasons(self) -> Array:
        """The `Reason` of each sample."""
        if not self.has_waits:
            return np.zeros(len(self.samples.node), np.uint8)
        return reasons_of(self.frames, self.tree, self.samples, self.roles.source_nodes)

    @property
    def times(self) -> Ints:
        """The time of each sample, in nanoseconds from the first.

        Samples without a real time, such as the summed waits of --off-cpu, come at the end.
        """
        return (self.samples.time - self.metadata.first_sample).clip(0, self.duration)

    @property
    def duration(self) -> int:
        """Nanoseconds from the first sample to the end of the recording."""
        return max(self.metadata.last_record - self.metadata.first_sample, 0)

    def sampled_events(self) -> list[str]:
        numbers = np.flatnonzero(np.bincount(self.samples.event))
        return list(dict.fromkeys(self.events[number] for number in numbers))

    def samples_of(self, event: str) -> SampleTable:
        wanted = np.array([one == event for one in self.events])
        return self.samples if wanted.all() else self.samples.where(wanted[self.samples.event])
