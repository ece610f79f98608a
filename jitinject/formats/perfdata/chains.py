"""Replaces frames of call chains by several each, and makes their records grow to fit.

Invariant: a frame's word takes the innermost frame of its stack, and the other frames are inserted
behind it. Then only the chains' counts and the records' sizes are wrong.

    words     head  2  a  x  tail        stack of a:  a1 a2 a3
    result    head  4  a1 a2 a3  x  tail
"""

from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints, runs

KEEP = 0
"""In place of a stack: the word stays as it is."""
MOST_WORDS = layouts.LARGEST_RECORD // 8
SIZE_FIELD = 3
"""Among the 16-bit fields of a record's header."""


class Stacks:
    def __init__(self, frames: Ints, depths: Ints) -> None:
        """Stack by stack, innermost first. `KEEP` has one frame, which is never used."""
        self.frames = frames
        self.depths = depths
        self.firsts = np.cumsum(depths) - depths
        self.innermost = frames[self.firsts]
        self.is_deep = depths > 1


class Chains(NamedTuple):
    """Where the call chains of a window lie, in words. Each follows its count."""

    firsts: Ints
    counts: Ints


class Expanded(NamedTuple):
    window: Window
    longest: int
    """The count of the longest chain."""
    shortened: int
    """So many chains lost frames, to fit their records."""


def expand(window: Window, chains: Chains, stack_of_word: Ints, stacks: Stacks) -> Expanded:
    words = stacks.innermost.take(stack_of_word)
    np.copyto(words, window.words, where=stack_of_word == KEEP)
    deep = np.flatnonzero(stacks.is_deep.take(stack_of_word))
    deep_stacks = stack_of_word[deep]
    firsts = stacks.firsts[deep_stacks]
    extras = stacks.depths[deep_stacks] - 1

    inserted_before = np.append(0, np.cumsum(extras))

    def moved(places: Ints) -> Ints:
        """Returns where words will be."""
        new_places: Ints = places + inserted_before[deep.searchsorted(places)]
        return new_places

    excess = np.diff(moved(np.append(window.starts, len(words)))) - MOST_WORDS
    too_large = np.flatnonzero(excess > 0).tolist()
    for record in too_large:
        own = slice(*deep.searchsorted([window.starts[record], window.ends[record]]))
        _shorten(extras[own], firsts[own], int(excess[record]))
        words[deep[own]] = stacks.frames[firsts[own]]
    if too_large:
        np.cumsum(extras, out=inserted_before[1:])

    inserted = runs(deep + 1 + inserted_before[:-1], extras)
    new_words = np.empty(len(words) + len(inserted), window.words.dtype)
    is_old = np.ones(len(new_words), np.bool_)
    is_old[inserted] = False
    new_words[is_old], new_words[inserted] = words, stacks.frames[runs(firsts + 1, extras)]

    new_firsts = moved(chains.firsts)
    new_counts = moved(chains.firsts + chains.counts) - new_firsts
    grown = new_counts > chains.counts
    new_words[new_firsts[grown] - 1] = new_counts[grown]
    new_starts = moved(window.starts)
    growth = np.diff(new_starts, append=len(new_words)) - (window.ends - window.starts)
    new_words.view(window.order + "u2")[4 * new_starts + SIZE_FIELD] += (8 * growth).astype("u2")

    data = new_words.view(np.uint8)
    if len(unaligned_end := window.data[8 * len(window.words) :]):
        data = np.append(data, unaligned_end)
    result = Window(window.offset, window.size, data, new_starts, window.order)
    return Expanded(result, int(new_counts.max(initial=0)), len(too_large))


def _shorten(extras: Ints, firsts: Ints, excess: int) -> None:
    """From a record's end backwards, stacks lose their inner frames and keep the outermost."""
    spare = extras[::-1]
    lost = np.clip(excess - (np.cumsum(spare) - spare), 0, spare)[::-1]
    extras -= lost
    firsts += lost
