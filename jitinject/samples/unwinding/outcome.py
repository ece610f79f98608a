"""Counts how the stacks have ended, and warns where that misleads."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from jitinject import runtimes
from jitinject.codemap.discovery.catalog import Catalog
from jitinject.machines.rules import Ending
from jitinject.samples.quality import FEWEST, MISLEADING, warn_of_cut_copies
from jitinject.support.arrays import Ints
from jitinject.support.report import Kind, Notices

LAST_FRAMES = {
    Ending.CUT: b"[stack cut: copy too short]",
    Ending.UNKNOWN_CALLER: b"[stack unfinished: caller unknown]",
    Ending.NO_BINARY: b"[stack unfinished: binary missing]",
    Ending.UNTOUCHED_PAGE: b"[stack unfinished: page not copied]",
    Ending.VIRTUAL_THREAD: b"[stack unfinished: virtual thread]",
}
"""The outermost frame of a stack that has no true one."""
BINARIES_NAMED = 3
UNFINISHED = [Ending.UNKNOWN_CALLER, Ending.NO_BINARY, Ending.UNTOUCHED_PAGE]


@dataclass
class EndingCounts:
    """All counts are of samples."""

    endings: Ints = field(default_factory=lambda: np.zeros(len(Ending), np.int64))
    cut_bytes: int = 0
    with_unnamed_interpreted: int = 0
    in_agent_hook: int = 0
    dead_ends: Counter[str] = field(default_factory=Counter)
    missing_binaries: dict[str, None] = field(default_factory=dict)

    @classmethod
    def summed(cls, parts: Iterable["EndingCounts"]) -> "EndingCounts":
        total = cls()
        for part in parts:
            total.endings += part.endings
            total.cut_bytes += part.cut_bytes
            total.with_unnamed_interpreted += part.with_unnamed_interpreted
            total.in_agent_hook += part.in_agent_hook
            total.dead_ends += part.dead_ends
            total.missing_binaries |= part.missing_binaries
        return total

    @property
    def total(self) -> int:
        return int(self.endings.sum())

    def warn(self, notices: Notices) -> None:
        total = self.total

        def share(count: int) -> str | None:
            if count < max(MISLEADING * total, FEWEST):
                return None
            return f"{count:,} of {total:,} stacks ({count / total:.0%})"

        if share(cut := int(self.endings[Ending.CUT])):
            size = self.cut_bytes // cut
            warn_of_cut_copies(cut, total, size, notices)
        if stacks := share(int(self.endings[UNFINISHED].sum())):
            notices.add(
                Kind.UNFINISHED_STACKS,
                f"{stacks} could not be followed to their outermost frame",
                "They end in a frame `[stack unfinished: ...]`, and callers get too small a share. "
                + self._remedy_for_unfinished(),
            )
        if stacks := share(self.with_unnamed_interpreted):
            notices.add(
                Kind.UNNAMED_INTERPRETED,
                f"{stacks} hold interpreted methods that the dump does not list",
                "Those frames are called Interpreter. The agent lists no methods if it does not "
                "know the JVM, nor those that were replaced before it came.",
                share=self.with_unnamed_interpreted / total,
            )
        if stacks := share(int(self.endings[Ending.VIRTUAL_THREAD])):
            notices.add(
                Kind.VIRTUAL_THREADS,
                f"{stacks} are of a resumed virtual thread whose outer callers were in the heap",
                "Those callers get too small a share, since the JVM puts them back on the stack "
                "only when they are returned to. Own times are right.",
            )
        if stacks := share(self.in_agent_hook):
            notices.add(
                Kind.AGENT_COST,
                f"{stacks} are in hooks that any agent adds to each switch of a virtual thread",
                "The program does not spend that time without a profiler. "
                "Leave out the frames that have jvmti in their name.",
                share=self.in_agent_hook / total,
            )

    def _remedy_for_unfinished(self) -> str:
        commonest = max(UNFINISHED, key=lambda ending: int(self.endings[ending]))
        if commonest == Ending.UNTOUCHED_PAGE:
            return (
                "The kernel stops copying at a page of the stack that was never used, as in a "
                "function with a large buffer. Own times are right."
            )
        if commonest == Ending.NO_BINARY:
            names = ", ".join([*self.missing_binaries][:BINARIES_NAMED])
            return f"Work where the recorded binaries are, since these were not found: {names}."
        ((place, count),) = self.dead_ends.most_common(1)
        return f"Most often, {count:,} times, no caller was found for {place}."


def excuse_frame_pointers(catalog: Catalog, notices: Notices) -> None:
    """The unwinder needs none, unless a dump lacks the frames that its runtime could describe."""
    lacking = (use.dump for use in catalog.dumps if not runtimes.own_frames(use.dump))
    if not any(writer and writer.own_frames for writer in map(runtimes.writer_of, lacking)):
        notices.withdraw(Kind.NO_FRAME_POINTERS)
