"""The methods and lines that a reader should look at first. The field names are keys of `--json`.

Shares are fractions of the event's whole weight. Where a side has several runs, they are the mean.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.branches import branches_of
from jitinject.profile.spelling import spelling_of
from jitinject.profile.study import FrameChoice, Study
from jitinject.support.arrays import Array, Mask

METHODS_LISTED = 10
LINES_LISTED = 3
MOST_LINES = 10
VISIBLE = 0.0005
"""A smaller share would be printed as 0.0%."""
FLAT = 0.5
"""A profile is flat if the listed methods hold less than this part of the program's time."""


@dataclass(frozen=True)
class HotLine:
    file: str
    line: int
    self_share: float
    text: str | None
    """With `--source`, if it was found."""


@dataclass(frozen=True)
class HotMethod:
    name: str
    binary: str | None
    """None for JIT code."""
    self_share: float
    total_share: float
    base_self_share: float | None
    lines: tuple[HotLine, ...]
    blocked_share: float
    preempted_share: float
    """The parts of `self_share` in which a thread waited for something, and for a processor."""


@dataclass(frozen=True)
class Change:
    name: str
    binary: str | None
    self_share: float
    base_self_share: float


@dataclass(frozen=True)
class Overview:
    """What the terminal shows, in the frames that people see first."""

    methods: tuple[HotMethod, ...]
    branches: tuple[HotMethod, ...]
    headings: list[tuple[str, float]]
    has_waits: bool
    objections: list[tuple[str, str]]
    """For the files of `methods` that `--source` does not show, the reason."""

    @classmethod
    def of(cls, study: Study) -> "Overview":
        sums = Summary(study, study.frames_for_people)
        has_waits = study.inputs[0].has_waits
        methods = sums.hottest_methods()
        names = study.inputs[0].frames.methods
        lines = ((one.name, line) for one in methods for line in one.lines)
        wanted = {(name, line.file) for name, line in lines if line.self_share >= VISIBLE}
        objections = {
            (file, listing.objection)
            for (method, file), listing in (study.listings or {}).items()
            if listing.objection and (names[method].name, file) in wanted
        }
        return cls(methods, sums.branches(), sums.headings(), has_waits, sorted(objections))


class Summary:
    def __init__(self, study: Study, frames: FrameChoice) -> None:
        sums = study.sums(frames)
        self._methods = study.groups.methods
        self._is_heading = study.groups.is_heading
        self._texts = {
            (int(study.groups.of_methods[0][method]), file): listing.lines
            for (method, file), listing in (study.listings or {}).items()
        }
        self._inputs = sums[: len(study.inputs)]
        self._now = _mean([one.share(one.own.weights) for one in self._inputs])
        bases = sums[len(study.inputs) :]
        self._before = _mean([one.share(one.own.weights) for one in bases]) if bases else None

    def hottest(self) -> tuple[HotMethod, ...]:
        """Returns the groups with the most time of their own, headings included."""
        return self._described(self._largest(self._now))

    def hottest_methods(self) -> tuple[HotMethod, ...]:
        return self._described(self._largest(self._now * ~self._is_heading))

    def headings(self) -> list[tuple[str, float]]:
        """Returns each heading that has samples, with its share."""
        groups = self._largest(self._now * self._is_heading)
        return [(self._methods[group].name, float(self._now[group])) for group in groups]

    def branches(self) -> tuple[HotMethod, ...]:
        """Returns the large parts of the program, if its hottest methods explain little of it."""
        of_methods = self._now * ~self._is_heading
        if of_methods[self._largest(of_methods)].sum() >= FLAT * of_methods.sum():
            return ()
        branches = self._described(branches_of(self._inputs[0], ~self._is_heading))
        return tuple(sorted(branches, key=lambda one: -one.total_share))

    def _described(self, groups: list[int]) -> tuple[HotMethod, ...]:
        wanted = np.zeros(len(self._methods), np.bool_)
        wanted[groups] = True
        totals = _mean([one.share(one.totals(wanted).weights) for one in self._inputs])
        blocked, preempted = (
            _mean([one.share(one.own_in(state)) for one in self._inputs])
            for state in (State.BLOCKED, State.PREEMPTED)
        )
        return tuple(
            HotMethod(
                name=self._methods[group].name,
                binary=self._methods[group].binary or None,
                self_share=float(self._now[group]),
                total_share=float(totals[group]),
                base_self_share=None if self._before is None else float(self._before[group]),
                lines=self._lines(np.arange(len(wanted)) == group)[:LINES_LISTED],
                blocked_share=float(blocked[group]),
                preempted_share=float(preempted[group]),
            )
            for group in groups
        )

    def hot_lines(self) -> tuple[HotLine, ...]:
        """Returns the hottest lines, in whatever method they lie."""
        return self._lines(self._now > 0)[:MOST_LINES]

    def changes(self) -> tuple[Change, ...]:
        """Returns the largest changes of share, whether or not chance could explain them."""
        if (before := self._before) is None:
            return ()
        found = []
        for group in self._largest(np.abs(self._now - before)):
            name, binary = self._methods[group]
            found.append(
                Change(name, binary or None, float(self._now[group]), float(before[group]))
            )
        return tuple(found)

    def _largest(self, sizes: Array) -> list[int]:
        least = np.sort(sizes)[-METHODS_LISTED:][0]
        groups = np.flatnonzero((sizes >= least) & (sizes > 0)).tolist()
        return sorted(groups, key=lambda one: (-sizes[one], self._methods[one]))[:METHODS_LISTED]

    def _lines(self, groups: Mask) -> tuple[HotLine, ...]:
        shares: dict[tuple[str, int, str], float] = defaultdict(float)
        texts: dict[tuple[str, int, str], str | None] = {}
        for sums in self._inputs:
            rows = np.flatnonzero(groups[sums.lines.group])
            columns = (column[rows].tolist() for column in sums.lines)
            for group, number, line, weight in zip(*columns, strict=True):
                file = sums.profile.frames.files[number]
                place = file, line, "" if "/" in file else self._package(group)
                shares[place] += weight / sums.weight / len(self._inputs)
                texts[place] = texts.get(place) or self._texts.get((group, file), {}).get(line)
        hottest = sorted(shares.items(), key=lambda one: (-one[1], one[0]))[:MOST_LINES]
        return tuple(HotLine(*place[:2], share, texts[place]) for place, share in hottest)

    def _package(self, group: int) -> str:
        """It tells a `List.java` from another."""
        name, binary = self._methods[group]
        return spelling_of(name, binary).package if not binary else ""


def _mean(arrays: Sequence[Array]) -> Array:
    mean: Array = np.mean(arrays, axis=0)
    return mean
