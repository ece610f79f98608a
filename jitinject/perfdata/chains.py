"""Replaces frames of call chains by several each, and makes their records grow to fit.

Invariant: every word of a window stands for a run of words of the new window: a frame for its
stack, any other word for itself. Then only the chains' counts and the records' sizes are wrong.

    words     head  2  a  x  tail        stack of a:  a1 a2 a3
    result    head  4  a1 a2 a3  x  tail
"""

from typing import NamedTuple

import numpy as np

from jitinject.arrays import Ints, runs
from jitinject.perfdata import layouts
from jitinject.perfdata.walk import Window

KEEP = 0
"""In place of a stack: the word stays as it is."""
MOST_WORDS = layouts.LARGEST_RECORD // 8
SIZE_FIELD = 3
"""Among the 16-bit fields of a record's header."""


class Stacks(NamedTuple):
    """Stack `i` is the `depths[i]` frames from `firsts[i]` on, innermost first. `KEEP` has one."""

    frames: Ints
    firsts: Ints
    depths: Ints


class Chains(NamedTuple):
    """Where the call chains of a window lie, in words. Each follows its count."""

    firsts: Ints
    counts: Ints


class Expanded(NamedTuple):
    window: Window
    longest: int
    """The count of the longest chain that has grown."""
    shortened: int
    """So many chains lost frames, to fit their records."""


def expand(window: Window, chains: Chains, stack_of_word: Ints, stacks: Stacks) -> Expanded:
    depths, firsts = stacks.depths.take(stack_of_word), stacks.firsts.take(stack_of_word)
    new_sizes = np.add.reduceat(depths, window.starts)
    too_large = np.flatnonzero(new_sizes > MOST_WORDS).tolist()
    for record in too_large:
        words = slice(window.starts[record], window.ends[record])
        _shorten(depths[words], firsts[words], int(new_sizes[record]) - MOST_WORDS)

    new_places = np.append(0, np.cumsum(depths))
    new_words = stacks.frames.take(runs(firsts, depths)).astype(window.words.dtype, copy=False)
    kept = np.flatnonzero(stack_of_word == KEEP)
    new_words[new_places[kept]] = window.words[kept]

    new_counts = new_places[chains.firsts + chains.counts] - new_places[chains.firsts]
    grown = new_counts > chains.counts
    new_words[new_places[chains.firsts[grown] - 1]] = new_counts[grown]
    new_starts = new_places[window.starts]
    growth = (new_places[window.ends] - new_starts) - (window.ends - window.starts)
    new_words.view(window.order + "u2")[4 * new_starts + SIZE_FIELD] += (8 * growth).astype("u2")

    data = new_words.view(np.uint8)
    if len(unaligned_end := window.data[8 * len(window.words) :]):
        data = np.append(data, unaligned_end)
    result = Window(window.offset, window.size, data, new_starts, window.order)
    return Expanded(result, int(new_counts[grown].max(initial=0)), len(too_large))


def _shorten(depths: Ints, firsts: Ints, excess: int) -> None:
    """From a record's end backwards, stacks lose their inner frames and keep the outermost."""
    spare = depths[::-1] - 1
    lost = np.clip(excess - (np.cumsum(spare) - spare), 0, spare)[::-1]
    depths -= lost
    firsts += lost
