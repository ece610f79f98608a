"""Predicts where an edit has moved a function, from the paired functions around it.

A pair whose places are known is an *anchor*. A *stretch* lies between two anchors of a file. For
functions that a compiler has counted, it lies between two anchors of their own family.

    base    parse:3    (anonymous):8    print:12
    input   parse:4    (anonymous):9    print:13      both anchors moved by 1: the stretch is steady
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jitinject.profile.comparing.pairing.functions import SampledFunction

Place = tuple[int, ...]


class Anchor(NamedTuple):
    old: Place
    new: Place

    def moved(self, place: Place) -> Place:
        """Returns where a place is now, if it has moved with this anchor.

        The first number in which it differs from the anchor keeps its distance. So a column only
        shifts on the anchor's own line.
        """
        for at, (own, old, new) in enumerate(zip(place, self.old, self.new, strict=False)):
            if own != old:
                return (*self.new[:at], own + new - old, *place[at + 1 :])
        return (*self.new, *place[len(self.new) :])

    def agrees_with(self, other: "Anchor") -> bool:
        """Whether both have moved equally far. A column does not count on another line."""
        compared = None if self.old[:1] == other.old[:1] else 1
        return self.moved(other.old)[:compared] == other.new[:compared]


START = Anchor((), ())
"""The start of a file, which never moves."""


@dataclass
class Stretch:
    """The unpaired functions of one family between two anchors, in the order of their places."""

    before: Anchor
    after: Anchor | None
    old: list[SampledFunction] = field(default_factory=list)
    new: list[SampledFunction] = field(default_factory=list)

    @property
    def members(self) -> list[SampledFunction]:
        return [*self.old, *self.new]

    @property
    def is_steady(self) -> bool:
        """Whether it is known to be as long as it was."""
        return bool(self.after and self.before.agrees_with(self.after))

    def landings(self, anchor: Anchor) -> dict[SampledFunction, SampledFunction]:
        """Returns the pairs that there are if all has moved with the anchor."""
        at_place = {one.parts.place: one for one in self.new}
        found = ((one, at_place.pop(anchor.moved(one.parts.place), None)) for one in self.old)
        return {old: new for old, new in found if new}


def scope_of(function: SampledFunction) -> Hashable:
    """Places can only be compared within a scope."""
    return function.family.file if function.parts.path else function.family


class Anchors:
    def __init__(self, pairs: Iterable[tuple[SampledFunction, SampledFunction]]) -> None:
        of_scope = defaultdict(list)
        for old, new in pairs:
            if old.parts.place:
                of_scope[scope_of(old)].append(Anchor(old.parts.place, new.parts.place))
        self._by_old = {scope: sorted([START, *own]) for scope, own in of_scope.items()}
        self._by_new = {scope: sorted(own, key=_new_place) for scope, own in self._by_old.items()}

    def around(self, function: SampledFunction) -> tuple[Anchor, Anchor | None]:
        """Returns the anchors before and after a function of the base, other than itself."""
        place = function.parts.place
        anchors = self._by_old.get(scope_of(function), [START])
        at = bisect_right(anchors, place, key=_old_place)
        before = anchors[at - 2] if at > 1 and anchors[at - 1].old == place else anchors[at - 1]
        return before, anchors[at] if at < len(anchors) else None

    def stretches(
        self, old: Sequence[SampledFunction], new: Sequence[SampledFunction]
    ) -> Iterator[Stretch]:
        """Divides functions of one family."""
        found: dict[Anchor, Stretch] = {}
        for function in sorted(old, key=_place):
            before, after = self.around(function)
            found.setdefault(before, Stretch(before, after)).old.append(function)
        for function in sorted(new, key=_place):
            anchors = self._by_new.get(scope_of(function), [START])
            before = anchors[bisect_right(anchors, _place(function), key=_new_place) - 1]
            found.setdefault(before, Stretch(before, None)).new.append(function)
        return iter(found.values())


def _place(function: SampledFunction) -> Place:
    return function.parts.place


def _old_place(anchor: Anchor) -> Place:
    return anchor.old


def _new_place(anchor: Anchor) -> Place:
    return anchor.new
