"""Compares the inputs of a study with its bases. The field names are keys of `--json`.

Points are hundredths of the scaled base: a method that took 20% of it and now takes half as much
again has grown by 10 points.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from jitinject.profile.comparing.causes import due_to
from jitinject.profile.comparing.statistics import (
    LEVELS_OF_CALLERS,
    LOUDEST_VOTE,
    ONLY_CALLER,
    OWN_DOING,
    Side,
    Yardstick,
    yardstick_for,
)
from jitinject.profile.study import FrameChoice, Study
from jitinject.profile.sums import Amounts, Sums
from jitinject.support.arrays import Array, Mask


@dataclass(frozen=True)
class Difference:
    """A change that is beyond chance."""

    name: str
    binary: str | None
    verdict: str
    """`grew`, `shrank`, `new` or `gone`."""
    measure: str
    """`self`, or `total` for a method that grew in what it calls."""
    points: float
    base_points: float
    ambiguous: bool
    """Whether several functions that could not be told apart were compared as one."""


@dataclass(frozen=True)
class Comparison:
    frames: str
    scaled_by: str
    """`unchanged` if most methods agreed on a scale, or else `shares`."""
    factor: float
    """What the base's weights were multiplied by."""
    differences: tuple[Difference, ...]
    """Those in self, the largest first."""
    fail_above: float | None
    regressions: tuple[Difference, ...]
    """The methods that grew by more than `fail_above`."""
    smallest_visible: float
    """The points by which the method that is hardest to judge must grow, for that to count."""
    callers: tuple[Difference, ...]
    """The methods that changed only in what they call, and to which that change is due."""


def compare(study: Study, frames: FrameChoice, fail_above: float | None) -> Comparison:
    comparer = _Comparer(study, study.sums(frames))
    now, base = comparer.sides([one.own for one in comparer.sums])
    is_method = ~study.groups.is_heading
    yardstick = yardstick_for(now, base, is_method, comparer.helpers(now, base))
    weights = [one.weight or 1 for one in comparer.sums]
    inputs = len(study.inputs)
    ratio = float(np.mean(weights[:inputs]) / np.mean(weights[inputs:]))
    changed = yardstick.beyond_chance(now, base)
    changed &= is_method | _changed_as_recorded(now, base, yardstick, ratio)
    regressions: Sequence[Difference] = ()
    if fail_above is not None:
        grown = is_method & changed & (100 * yardstick.changes(now, base) > fail_above)
        regressions = comparer.differences(grown, now, base, yardstick, "self")
        regressions = [*regressions, *comparer.grown_in_total(grown, yardstick, fail_above)]
    return Comparison(
        frames=frames,
        scaled_by="unchanged" if yardstick.by_unchanged else "shares",
        factor=ratio / yardstick.stretch,
        differences=tuple(comparer.differences(changed, now, base, yardstick, "self")),
        fail_above=fail_above,
        regressions=tuple(regressions),
        smallest_visible=100 * float(yardstick.smallest_visible(now, base)[is_method].max()),
        callers=tuple(comparer.causes(changed, yardstick.changes(now, base), yardstick)),
    )


def _changed_as_recorded(now: Side, base: Side, yardstick: Yardstick, ratio: float) -> Mask:
    """Says whose amount has changed in the same direction. `ratio` is that of the runs' weights.

    A heading needs this too: start-up and compilation cost the same however long a run is.
    """
    as_recorded = replace(yardstick, stretch=ratio)
    agrees: Mask = as_recorded.changes(now, base) * yardstick.changes(now, base) > 0
    return agrees & as_recorded.beyond_chance(now, base)


@dataclass(frozen=True)
class _Comparer:
    study: Study
    sums: Sequence[Sums]

    def sides(self, amounts: Sequence[Amounts]) -> tuple[Side, Side]:
        wholes = [(one.weight, one.samples) for one in self.sums]
        inputs = len(self.study.inputs)
        return Side.of(amounts[:inputs], wholes[:inputs]), Side.of(
            amounts[inputs:], wholes[inputs:]
        )

    @cached_property
    def totals(self) -> tuple[Side, Side]:
        return self.sides([one.totals(~self.study.groups.is_heading) for one in self.sums])

    def helpers(self, now: Side, base: Side) -> dict[int, tuple[Side, Side]]:
        """Divides each of the hottest methods among its callers, where it has several."""
        sizes = (now.shares + base.shares) * ~self.study.groups.is_heading
        found = {}
        for method in np.flatnonzero(sizes > LOUDEST_VOTE * sizes.sum()).tolist():
            levels = zip(*(one.own_by_callers(method) for one in self.sums), strict=True)
            for parts in map(self.sides, islice(levels, LEVELS_OF_CALLERS)):
                if (parts[0].shares + parts[1].shares).max() < ONLY_CALLER * sizes[method]:
                    found[method] = parts
                    break
        return found

    def causes(self, in_self: Mask, own: Array, yardstick: Yardstick) -> list[Difference]:
        now, base = self.totals
        inputs = len(self.study.inputs)
        due = due_to(
            self.sums[:inputs], self.sums[inputs:], yardstick.stretch, own, base.shares == 0
        )
        changes = yardstick.changes(now, base)
        wanted = yardstick.beyond_chance(now, base) & (due * changes >= OWN_DOING * changes**2)
        return self.differences(wanted & ~in_self, now, base, yardstick, "total")

    def grown_in_total(
        self, in_self: Mask, yardstick: Yardstick, points: float
    ) -> list[Difference]:
        """Growth that is spread over many callees shows only in the total of their caller.

        All callers above grow with it, so only those are named that call no other grown method.
        """
        now, base = self.totals
        grown = yardstick.beyond_chance(now, base) & (100 * yardstick.changes(now, base) > points)
        innermost = grown & ~in_self
        for sums in self.sums[: len(self.study.inputs)] if innermost.any() else ():
            callers, callees, _ = sums.calls()
            innermost[callers[(grown | in_self)[callees] & (callers != callees)]] = False
        if grown.any() and not innermost.any() and not in_self.any():  # they call each other
            innermost[np.where(grown, now.shares, np.inf).argmin()] = True
        return self.differences(innermost, now, base, yardstick, "total")

    def differences(
        self, wanted: Mask, now: Side, base: Side, yardstick: Yardstick, measure: str
    ) -> list[Difference]:
        groups = self.study.groups
        changes = yardstick.changes(now, base)
        present = [np.zeros(len(wanted), np.bool_) for _ in range(2)]
        for number, own in enumerate(groups.of_methods):
            present[number >= len(self.study.inputs)][own] = True
        found = []
        for group in np.flatnonzero(wanted).tolist():
            verdict = "grew" if changes[group] > 0 else "shrank"
            if present[0][group] != present[1][group]:
                verdict = "new" if present[0][group] else "gone"
            name, binary = groups.methods[group]
            difference = Difference(
                name, binary or None, verdict, measure, 100 * float(changes[group]),
                100 * float(base.shares[group]), bool(groups.ambiguous[group]),
            )  # fmt: skip
            found.append(difference)
        return sorted(found, key=lambda one: (-abs(one.points), one.name))
