"""Gives the methods of several runs one numbering, in which the same function has one number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinject.arrays import Ints, Mask
from jitinject.arrays.numbering import Numbering
from jitinject.profile.profile import Profile
from jitinject.profile.roles import HEADINGS
from jitinject.symbols.frames import Method


class Groups(NamedTuple):
    """A group is a function as it appears in each run. The last groups are the headings."""

    of_methods: list[Ints]
    """For each run, the group of each method, and then of each heading."""
    methods: list[Method]
    """What to call each group."""
    ambiguous: Mask
    """Whether a group holds several functions that could not be told apart."""

    @property
    def is_heading(self) -> Mask:
        return np.arange(len(self.methods)) >= len(self.methods) - len(HEADINGS)


def groups_of(runs: Sequence[Profile], event: str) -> Groups:
    numbering = Numbering[Method]()
    of_methods = [numbering.of(run.frames.methods) for run in runs]
    headings = len(numbering) + np.arange(len(HEADINGS))
    methods = [*numbering, *map(Method, HEADINGS)]
    return Groups(
        [np.append(own, headings) for own in of_methods], methods, np.zeros(len(methods), np.bool_)
    )
