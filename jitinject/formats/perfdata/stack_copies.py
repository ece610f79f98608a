"""Which copies of the stack, made for `--call-graph dwarf`, end before the outermost frame.

A copy that is shorter than asked for reached the end of the memory. But a full one need not be
cut, since the environment or another mapping lies beyond a stack. It is whole if it holds what
lies just beyond the outermost frame:

    main thread     frames | argv | envp | auxiliary vector, with (AT_CLKTCK, 100) | strings
    other threads   frames | thread-local data | the thread's descriptor, with its tid
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jitinject.support.arrays import Array, Ints, Mask

AT_CLKTCK = 17
TICKS = 100


@dataclass(frozen=True)
class StackCopies:
    """Of the samples of one layout in one window. Positions count 4-byte words."""

    words: Array
    starts: Ints
    """Ascending."""
    ends: Ints
    """Of the bytes that were really copied."""
    is_full: Mask
    tids: Ints
    """0 for a main thread."""

    @cached_property
    def cut(self) -> Mask:
        cut = self.is_full.copy()
        if cut.any():
            at = np.flatnonzero(self.words == TICKS)
            one, two = (self.words.take(at - back, mode="clip") == AT_CLKTCK for back in (1, 2))
            cut[self._holders(at[one | two])[0]] = False
        if len(tids := self.tids[cut & (self.tids > 0)]):
            at = np.flatnonzero((self.words >= tids.min()) & (self.words <= tids.max()))
            copies, at = self._holders(at)
            cut[copies[self.words[at] == self.tids[copies]]] = False
        return cut

    def _holders(self, positions: Ints) -> tuple[Ints, Ints]:
        """Those of the positions that lie in a copy, each after the number of that."""
        copies = self.starts.searchsorted(positions, "right") - 1
        inside = (copies >= 0) & (positions < self.ends[copies])
        return copies[inside], positions[inside]
