"""Gives the methods of several runs one numbering, in which the same function has one number."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jitinject.profile.profile import Profile
from jitinject.profile.roles import HEADINGS
from jitinject.support.arrays import Ints, Mask
from jitinject.symbols.frames import Method

if TYPE_CHECKING:
    from jitinject.profile.comparing.pairing.rules import Counterparts

OF_THE_BASE = " [base]"
"""Follows the name of a function that is gone, if another function of the input now has it."""


class Groups(NamedTuple):
    """A group is a function as it appears in each run. The last groups are the headings."""

    of_methods: list[Ints]
    """For each run, the group of each method, and then of each heading."""
    methods: list[Method]
    """What to call each group: as the input does, if it has the function."""
    ambiguous: Mask
    """Whether a group holds several functions that could not be told apart."""

    @property
    def is_heading(self) -> Mask:
        return np.arange(len(self.methods)) >= len(self.methods) - len(HEADINGS)


def groups_of(inputs: Sequence[Profile], bases: Sequence[Profile]) -> Groups:
    if len(inputs) + len(bases) > 1:
        of_methods, methods, ambiguous = _paired(inputs, bases)
    else:
        methods = inputs[0].frames.methods
        of_methods = [np.arange(len(methods))]
        ambiguous = np.zeros(len(methods), np.bool_)
    headings = len(methods) + np.arange(len(HEADINGS))
    return Groups(
        [np.append(own, headings) for own in of_methods],
        [*methods, *map(Method, HEADINGS)],
        np.append(ambiguous, np.zeros(len(HEADINGS), np.bool_)),
    )


def _paired(inputs: Sequence[Profile], bases: Sequence[Profile]) -> Groups:
    """Returns the groups without the headings."""
    # A single run need not load these.
    from jitinject.profile.comparing.pairing.files import FileNumbers
    from jitinject.profile.comparing.pairing.functions import Version, sample_count
    from jitinject.profile.comparing.pairing.rules import Counterparts, matches

    files = FileNumbers()
    fewest_samples = min(sample_count(runs) for runs in (inputs, bases) if runs)
    new = Version(inputs, files, fewest_samples)
    old = Version(bases, files, fewest_samples)
    found = matches(old.functions, new.functions)
    matched = {function for match in found for function in (*match.old, *match.new)}
    found += [Counterparts([], [one]) for one in new.functions if one not in matched]
    found += [Counterparts([one], []) for one in old.functions if one not in matched]

    numbers = {one: number for number, match in enumerate(found) for one in match.old + match.new}
    in_use = {function.method for function in new.functions}
    return Groups(
        [np.array([numbers[one] for one in run]) for run in (*new.of_methods, *old.of_methods)],
        [_name(match, in_use) for match in found],
        np.array([match.is_ambiguous for match in found], np.bool_),
    )


def _name(match: "Counterparts", in_use: set[Method]) -> Method:
    method = max(match.new or match.old, key=lambda function: function.samples).method
    if len(match.new) > 1:
        return method._replace(name=f"{method.name} and {len(match.new) - 1} more")
    if not match.new and method in in_use:
        return method._replace(name=method.name + OF_THE_BASE)
    return method
