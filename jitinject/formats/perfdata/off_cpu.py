"""The samples of `perf record --off-cpu`, which perf makes up instead of the kernel.

Waits are summed up by stack and written when the recording ends, under times that put them last.
Newer versions also write each long wait as it ends. They use an event of BPF's, whose samples say
nothing of the waiter but in their RAW field, as perf's `__set_offcpu_sample` reads it:

    u32 size | u32 pid, u32 tid | u64 period | u64 count | u64 chain[count] | u64 cgroup
"""

from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.events import Layout
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import NEVER, Array, Ints

FIRST_SUM = -1 << 32
"""The time of the first sum, as a signed number. The others count up from it."""
AT_THE_END = NEVER // 2
"""The time that we give the sums, which therefore hit the last code at each address."""

USER_CONTEXT = -512
WORDS_BEFORE_CHAIN = 3


class Waits(NamedTuple):
    """Samples with the waiter in their RAW field."""

    records: Ints
    waiters: Ints
    """The pid; or, since perf's `off_cpu_dump` swaps the two, the tid."""
    words: Array
    """The window from its fifth byte on, where the words of a RAW field are aligned."""
    firsts: Ints
    counts: Ints
    """Where in `words` each chain has its first address, and how many it has."""


def waits_in(window: Window, records: Ints, layout: Layout) -> Waits:
    """Those of the samples `records` that have this shape; other BPF programs differ."""
    words = window.view("u4")[1 : 2 * len(window.words) - 1].view(window.words.dtype)
    raw = window.starts[records] + 1 + len(layout.head)
    long_enough = raw + WORDS_BEFORE_CHAIN < window.ends[records]
    records = records[long_enough]
    raw = raw[long_enough]
    chain = raw + WORDS_BEFORE_CHAIN
    count = words.take(chain - 1, mode="clip").astype(np.int64)
    fits = (count > 1) & (count < window.ends[records] - chain)
    is_wait = fits & (words.take(chain, mode="clip") == USER_CONTEXT)
    waiters = window.view("i4")[2 * raw[is_wait] + 1].astype(np.int64)
    return Waits(records[is_wait], waiters, words, chain[is_wait] + 1, count[is_wait] - 1)
