"""A profile: the samples of one run, each with its stack of named frames."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jitinject.arrays import Array
from jitinject.arrays.tree import Tree
from jitinject.profile.metadata import Metadata
from jitinject.report import Notice
from jitinject.stacks.table import SampleTable
from jitinject.stacks.threads import Thread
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
    lost: int = 0
    """The number of records for which the kernel had no room."""
    gaps: SymbolGaps = field(default_factory=SymbolGaps)
    warnings: tuple[Notice, ...] = ()

    @cached_property
    def method_of_node(self) -> Array:
        return self.frames.rows["method"][self.tree.labels]

    def sampled_events(self) -> list[str]:
        return [self.events[number] for number in np.flatnonzero(np.bincount(self.samples.event))]

    def samples_of(self, event: str) -> SampleTable:
        wanted = np.array([one == event for one in self.events])
        return self.samples if wanted.all() else self.samples.where(wanted[self.samples.event])
