"""Looks out for functions that have been sampled, to see who calls them.

Most calls are far too short for a whole reading to meet them. But a copy of the page with the
innermost frames takes only microseconds. So many are made, and only those with a wanted function
are read.
"""

from collections.abc import Iterator

import numpy as np

from jitinject.runtimes.cpython.code_objects import PAGE
from jitinject.runtimes.cpython.layouts import STACK_TOP, Layout
from jitinject.runtimes.cpython.threads import HEAD, Segment, Threads
from jitinject.support.arrays import Ints

COPIES = 24
"""In one look."""
MOST_READ = 2
SLOTS = 1 << 16
BELOW_THE_ANCHORS = 128 << 10
"""The C stack is taken to reach at least so far."""


class Lookout:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._wanted: dict[int, bool] = {}
        """By the address of a code object, whether it has never been seen."""
        self._may_be_wanted = np.zeros(SLOTS, np.bool_)

    @property
    def wants_any(self) -> bool:
        return bool(self._wanted)

    def want(self, code: int, is_urgent: bool) -> None:
        if len(self._wanted) > SLOTS // 16:
            self._wanted.clear()
            self._may_be_wanted[:] = False
        self._wanted[code] = is_urgent
        self._may_be_wanted[code >> 4 & SLOTS - 1] = True

    def look(self, threads: Threads, pthread: int, last: list[Segment]) -> Iterator[Segment]:
        """Yields segments that end in a wanted function. `last` is the thread's last reading."""
        copies = threads.innermost_pages(pthread, COPIES)
        words = np.frombuffer(b"".join(one.page for one in copies), np.int64)
        c_stack = range(last[-1].anchor - BELOW_THE_ANCHORS, last[0].anchor + 1)
        running = self._running(words)
        for code in sorted(running, key=self._wanted.__getitem__)[-MOST_READ:]:
            copy, place = divmod(running[code], PAGE + HEAD)
            if place < PAGE and (segment := threads.segment_in(copies[copy], place, c_stack)):
                del self._wanted[code]
                yield segment

    def _running(self, words: Ints) -> dict[int, int]:
        """Returns where a frame of each wanted function begins, in bytes.

        Up to 3.13 a frame stays after its return, but its stack's top tells it from one that runs.
        """
        code_at = self._layout.code // 8
        starts = np.flatnonzero(self._may_be_wanted[words[code_at : -HEAD // 8] >> 4 & SLOTS - 1])
        if self._layout.minor < 14:
            starts = starts[words[starts + STACK_TOP // 8].astype(np.int32) == -1]
        found = zip((words[starts + code_at] & ~3).tolist(), (8 * starts).tolist(), strict=True)
        return {code: start for code, start in found if code in self._wanted}
