"""Decides which function of the base is which function of the input.

Only sampled functions are known. A hot function that the other side lacks is a sign of an edit,
and a cold one is not. So hot functions are paired first, and cold ones follow them:

1. by name, where the programmer gave it and it leaves no doubt;
2. by lines, in the part of a file that shows no edit;
3. within each stretch, by a caller or callee that no rival has, by place, and then by order;
4. cold functions by place.

What is left is new or gone if the other side has no candidate. Otherwise it forms one group.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from jitinject.profile.comparing.pairing.edits import Edits
from jitinject.profile.comparing.pairing.functions import Call, Family, SampledFunction
from jitinject.profile.comparing.pairing.stretches import Anchor, Anchors, Stretch

FAINTER_BY = 4
"""A function counts in an order unless it has this many times fewer samples than any hot one."""

Pair = tuple[SampledFunction, SampledFunction]


class Counterparts(NamedTuple):
    """Functions of the base and of the input that are compared as one."""

    old: list[SampledFunction]
    new: list[SampledFunction]
    is_ambiguous: bool = False


def matches(old: Sequence[SampledFunction], new: Sequence[SampledFunction]) -> list[Counterparts]:
    """Returns the functions that have counterparts. None is in two matches."""
    pairing = _Pairing(old, new)
    pairing.pair_by_name()
    pairing.pair_by_lines()
    pairing.pair_hot_functions()
    groups = list(pairing.pair_the_rest())
    return [*(Counterparts([one], [other]) for one, other in pairing.pairs.items()), *groups]


class _Pairing:
    def __init__(self, old: Sequence[SampledFunction], new: Sequence[SampledFunction]) -> None:
        self.pairs: dict[SampledFunction, SampledFunction] = {}
        self._paired: set[SampledFunction] = set()
        self._families: dict[Family, Counterparts] = defaultdict(lambda: Counterparts([], []))
        for function in old:
            self._families[function.family].old.append(function)
        for function in new:
            self._families[function.family].new.append(function)

    def pair_by_name(self) -> None:
        named = [pair for family in self._open_families() for pair in _by_name(family)]
        anchors = Anchors(named)
        self._add(pair for pair in named if not _is_namesake(*pair, anchors))

    def pair_by_lines(self) -> None:
        """A JVM's closures keep their counters down to a function that has kept its lines."""
        edits = Edits(self.pairs)
        for family in self._open_families():
            self._add(
                (old, new)
                for old, new in _by_own_mark(family, _lines, _lines)
                if old.method == new.method and edits.spare(old)
            )

    def pair_hot_functions(self) -> None:
        anchors = Anchors(self.pairs.items())
        for family in self._open_families():
            for stretch in anchors.stretches(family.old, family.new):
                for rule in (_by_calls, _by_place, _by_order):
                    self._add(list(rule(stretch)))
                    stretch.old = self._unpaired(stretch.old)
                    stretch.new = self._unpaired(stretch.new)

    def pair_the_rest(self) -> Iterator[Counterparts]:
        """Pairs cold functions, and yields the groups of those that cannot be told apart."""
        anchors = Anchors(self.pairs.items())
        edits = Edits(self.pairs)
        for family in self._open_families():
            strays = Counterparts([], [])
            for stretch in anchors.stretches(family.old, family.new):
                is_edited = any(map(edits.touch_file_of, stretch.members))
                is_steady = stretch.is_steady if stretch.after else not is_edited
                self._add(_cold_by_place(stretch, is_steady))
                old = self._unpaired(stretch.old)
                new = self._unpaired(stretch.new)
                if old and new and _is_in_doubt(old, new, is_steady):
                    yield Counterparts(old, new, is_ambiguous=True)
                else:
                    strays.old.extend(one for one in old if one.is_hot)
                    strays.new.extend(one for one in new if one.is_hot)
            yield from _with_common_calls(strays)

    def _open_families(self) -> Iterator[Counterparts]:
        """Yields the unpaired functions of each family that has some on both sides."""
        for family in self._families.values():
            if (old := self._unpaired(family.old)) and (new := self._unpaired(family.new)):
                yield Counterparts(old, new)

    def _add(self, pairs: Iterable[Pair]) -> None:
        for old, new in pairs:
            self.pairs[old] = new
            self._paired.update((old, new))

    def _unpaired(self, functions: Sequence[SampledFunction]) -> list[SampledFunction]:
        return [one for one in functions if one not in self._paired]


def _by_name(family: Counterparts) -> Iterator[Pair]:
    """An edit changes a function's checksum, and a new overload gives a Java method parameters."""
    first = family.old[0].parts
    if first.place and first.is_anonymous:
        return
    if len(family.old) == len(family.new) == 1:
        (old,), (new,) = family.old, family.new
        is_replaced = old.is_hot or new.is_hot
        has_same_source = old.parts.checksum == new.parts.checksum
        if _may_be_same(old, new) and (has_same_source or (is_replaced and not first.is_anonymous)):
            yield old, new
    elif not first.place:
        by_method = {one.method: one for one in family.new}
        yield from ((one, by_method[one.method]) for one in family.old if one.method in by_method)


def _may_be_same(old: SampledFunction, new: SampledFunction) -> bool:
    """Two overloads are two functions."""
    parameters = {old.parts.parameters, new.parts.parameters}
    return len(parameters - {""}) < 2


def _is_namesake(old: SampledFunction, new: SampledFunction, anchors: Anchors) -> bool:
    """Whether the only functions of a name are two of one file, each sampled on one side only."""
    if not (old.parts.path and old.parts.place):
        return False
    own = Anchor(old.parts.place, new.parts.place)
    before, after = anchors.around(old)
    if before.agrees_with(own) or (after and own.agrees_with(after)):
        return False
    if after and before.agrees_with(after):  # then the old one is still where it was
        return True
    is_in_order = before.new < own.new and (not after or own.new < after.new)
    is_hot = old.is_hot or new.is_hot
    return not (is_in_order and is_hot) and old.calls.keys().isdisjoint(new.calls)


def _by_calls(stretch: Stretch) -> Iterator[Pair]:
    if len(stretch.old) > 1 or len(stretch.new) > 1:
        candidates = Counterparts(stretch.old, stretch.new)
        pairs = _by_own_mark(candidates, lambda one: one.hot_calls, lambda one: one.calls)
        yield from (pair for pair in pairs if _may_be_same(*pair))


def _by_own_mark(
    candidates: Counterparts,
    clear_marks: Callable[[SampledFunction], Iterable[Hashable]],
    all_marks: Callable[[SampledFunction], Iterable[Hashable]],
) -> list[Pair]:
    """Pairs functions that clearly have a mark of which no rival has a trace."""

    def owners(functions: Sequence[SampledFunction]) -> dict[Hashable, SampledFunction]:
        counts = Counter(mark for one in functions for mark in all_marks(one))
        return {mark: one for one in functions for mark in clear_marks(one) if counts[mark] == 1}

    old = owners(candidates.old)
    new = owners(candidates.new)
    return _without_rivals((one, new[mark]) for mark, one in old.items() if mark in new)


def _without_rivals(candidates: Iterable[Pair]) -> list[Pair]:
    """Leaves out the functions that have two different candidates."""
    pairs = dict.fromkeys(candidates)
    claims = Counter(one for pair in pairs for one in pair)
    return [(old, new) for old, new in pairs if claims[old] == claims[new] == 1]


def _by_place(stretch: Stretch) -> Iterator[Pair]:
    """A shift only counts if it accounts for every hot function.

    In a steady stretch one side is enough, since the other can have begun to use a function.
    """
    if not _is_hot_and_placed(stretch):
        return
    for anchor in filter(None, (stretch.before, stretch.after)):
        landings = stretch.landings(anchor)
        landed = {*landings, *landings.values()}
        is_whole = [
            all(one in landed for one in side if one.is_hot) for side in (stretch.old, stretch.new)
        ]
        if any(is_whole) if stretch.is_steady else all(is_whole):
            yield from ((old, new) for old, new in landings.items() if old.is_hot or new.is_hot)
            return


def _is_hot_and_placed(stretch: Stretch) -> bool:
    return any(one.is_hot and one.parts.place for one in stretch.members)


def _by_order(stretch: Stretch) -> Iterator[Pair]:
    """In a steady stretch, a function on another line is another function."""
    if not _is_hot_and_placed(stretch):
        return
    least = min(one.samples for one in stretch.members if one.is_hot) / FAINTER_BY
    old = [one for one in stretch.old if one.samples >= least]
    new = [one for one in stretch.new if one.samples >= least]
    if len(old) != len(new):
        return
    pairs = list(zip(old, new, strict=True))
    if stretch.is_steady and not all(_keeps_line(*pair, stretch.before) for pair in pairs):
        return
    if not any(_have_other_calls(*pair) for pair in pairs):
        yield from pairs


def _keeps_line(old: SampledFunction, new: SampledFunction, anchor: Anchor) -> bool:
    return anchor.moved(old.parts.place)[0] == new.parts.place[0]


def _have_other_calls(old: SampledFunction, new: SampledFunction) -> bool:
    return bool(old.hot_calls and new.hot_calls) and old.calls.keys().isdisjoint(new.calls)


def _cold_by_place(stretch: Stretch, is_steady: bool) -> list[Pair]:
    """Where the anchors disagree, a line and column must fit just one of them."""
    parts = stretch.members[0].parts
    has_hot = [any(one.is_hot for one in side) for side in (stretch.old, stretch.new)]
    if stretch.is_steady and parts.place and not all(has_hot):
        return list(stretch.landings(stretch.before).items())
    if any(has_hot) or not parts.place or not (is_steady or parts.path):
        return []
    anchors = filter(None, (stretch.before, stretch.after))
    return _without_rivals(pair for anchor in anchors for pair in stretch.landings(anchor).items())


def _is_in_doubt(
    old: Sequence[SampledFunction], new: Sequence[SampledFunction], is_steady: bool
) -> bool:
    """Whether what is left in a stretch may hold the same function under two names."""
    members = [*old, *new]
    if members[0].parts.place:
        return not is_steady or any(one.is_hot for one in members)
    return len({bool(one.parts.parameters) for one in members}) > 1


def _with_common_calls(strays: Counterparts) -> Iterator[Counterparts]:
    """Groups hot functions that may have moved far, or changed their parameters or their source."""

    def related(
        functions: Sequence[SampledFunction], others: Sequence[SampledFunction]
    ) -> list[SampledFunction]:
        calls: set[Call] = {call for one in others for call in one.calls}
        return [one for one in functions if not (one.calls and calls.isdisjoint(one.calls))]

    old = related(strays.old, strays.new)
    new = related(strays.new, strays.old)
    if old and new:
        yield Counterparts(old, new, is_ambiguous=True)


def _lines(function: SampledFunction) -> Iterable[int]:
    return function.lines
