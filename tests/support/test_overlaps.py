"""Skipping shared callers, against plain Python."""

from itertools import pairwise, takewhile

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jitinject.support.arrays.overlaps import BLOCK, Overlaps, backwards, common_ends


@st.composite
def related_chains(draw):
    """Each chain, from its outermost frame on, keeps some of the one before it."""
    chains = [[]]
    for _ in range(draw(st.integers(1, 12))):
        kept = draw(st.integers(0, len(chains[-1])))
        added = draw(st.lists(st.integers(0, 2), max_size=4)) * draw(st.sampled_from([1, 20]))
        chains.append(chains[-1][:kept] + added)
    return chains[1:]


@given(related_chains(), st.sampled_from([0, BLOCK]))
def test_added_frames_stand_for_all_frames(chains, padding):
    words = np.array([9] * padding + [one for chain in chains for one in chain[::-1]], np.int64)
    lengths = np.array(list(map(len, chains)))
    ends = padding + np.cumsum(lengths)
    shared = common_ends(words, ends, lengths)
    if padding:
        alike = (map(int.__eq__, *pair) for pair in pairwise(chains))
        assert shared.tolist() == [0, *(sum(takewhile(bool, one)) for one in alike)]
    overlaps = Overlaps(shared, lengths - shared)
    added = words[backwards(ends - shared, overlaps.added)]
    counts, holders = overlaps.holders(np.arange(len(added)))
    rebuilt = [np.repeat(added, counts)[holders == n].tolist() for n in range(len(chains))]
    assert rebuilt == chains
