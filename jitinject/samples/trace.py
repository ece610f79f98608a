"""The trace: every sample of a recording with its stack, before anything has a name.

The rewrite and the profile are both made from it.

    samples              tree of labels           locations
    time  thread  node   a ─ b ─ c                a  FILE         libc.so.6 + 0x2724a
    1.0   main    c           └─ d                b  INTERPRETED  Main.run, line 12
    1.2   main    d                               c  JIT_CODE     load 731 + 0x4c
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jitinject.formats.jitdump.code import SourceLine
from jitinject.samples.locations import Content, labelled, unlabelled, without_repeats
from jitinject.samples.table import StackTable
from jitinject.samples.threads import Thread
from jitinject.samples.waits.timing import Waits
from jitinject.support.arrays import Array, Ints
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.tree import NUMBER


@dataclass
class Trace:
    parts: list[StackTable]
    """Each has a tree of its own. They become one once they have names, as more paths are equal."""
    locations: Array
    """Of `LOCATION`."""
    threads: list[Thread]
    lines: list[SourceLine] = field(default_factory=list)
    """Those that interpreters were at."""
    is_unwound: bool = False
    waits: Waits | None = None

    def labels(self) -> Ints:
        """Returns those that the trees hold, in ascending order."""
        is_held = np.zeros(2 * len(self.locations), np.bool_)
        for part in self.parts:
            is_held[part.tree.labels] = True
        return np.flatnonzero(is_held)


def joined(shares: Sequence[Trace]) -> Trace:
    """Uses up the workers' shares. No number depends on which of them met a thing first."""
    threads = Numbering[Thread]()
    threads.of(sorted({thread for share in shares for thread in share.threads}))
    lines = Numbering[SourceLine]()
    lines.of(sorted({line for share in shares for line in share.lines}, key=repr))
    for share in shares:
        rows = share.locations["content"] == Content.INTERPRETED
        share.locations["number"][rows] = lines.of(share.lines)[share.locations["number"][rows]]
    locations, numbers = without_repeats(np.concatenate([share.locations for share in shares]))
    for share in shares:
        own_numbers, numbers = np.split(numbers, [len(share.locations)])
        own_threads = threads.of(share.threads)
        for tree, samples, _ in share.parts:
            old, is_return = unlabelled(tree.labels)
            tree.labels[:] = labelled(own_numbers.astype(NUMBER)[old], is_return)
            samples.thread[:] = own_threads[samples.thread]
    parts = [part for share in shares for part in share.parts]
    return Trace(parts, locations, list(threads), list(lines))
