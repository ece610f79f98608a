"""The methods that a reader should look at first. The field names are keys of `--json`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitinject.stacks.profile import Method, Profile

METHODS_LISTED = 10
LINES_LISTED = 3


@dataclass(frozen=True)
class HotLine:
    file: str
    line: int
    self_share: float


@dataclass(frozen=True)
class HotMethod:
    """Shares are fractions of the event's whole weight."""

    name: str
    binary: str | None
    """None for JIT code."""
    self_share: float
    total_share: float
    base_self_share: float | None
    lines: tuple[HotLine, ...]


@dataclass(frozen=True)
class Change:
    name: str
    binary: str | None
    self_share: float
    base_self_share: float


class Shares:
    """How the weight of one event is spread over a profile's methods and lines."""

    def __init__(self, profile: Profile, event: str) -> None:
        rows, self._profile = profile.tallies_of(event), profile
        weights = np.bincount(rows.stack, rows.weight, len(profile.stacks.innermost))
        self._of_stacks = weights / (weights.sum() or 1)
        self.of_methods: dict[Method, float] = defaultdict(float)
        self._of_lines: dict[Method, dict[tuple[str, int], float]] = defaultdict(
            lambda: defaultdict(float)
        )
        of_frames = np.bincount(profile.stacks.innermost, self._of_stacks)
        for number in np.flatnonzero(of_frames):
            frame, share = profile.frames[number], float(of_frames[number])
            self.of_methods[frame.method] += share
            if frame.line:
                self._of_lines[frame.method][frame.file, frame.line] += share

    def hottest(self, base: "Shares | None") -> tuple[HotMethod, ...]:
        methods = sorted(self.of_methods, key=lambda one: (-self.of_methods[one], one))
        methods = methods[:METHODS_LISTED]
        return tuple(
            HotMethod(
                name=method.name,
                binary=method.binary or None,
                self_share=self.of_methods[method],
                total_share=total,
                base_self_share=base.of_methods.get(method, 0.0) if base else None,
                lines=self._hot_lines(method),
            )
            for method, total in zip(methods, self._totals(methods), strict=True)
        )

    def changes(self, base: "Shares") -> tuple[Change, ...]:
        """The largest, with methods that only one of the two has."""
        now, before = self.of_methods, base.of_methods
        changes = [
            Change(one.name, one.binary or None, now.get(one, 0.0), before.get(one, 0.0))
            for one in sorted(now.keys() | before.keys())
            if now.get(one) != before.get(one)
        ]
        changes.sort(key=lambda one: -abs(one.self_share - one.base_self_share))
        return tuple(changes[:METHODS_LISTED])

    def _hot_lines(self, method: Method) -> tuple[HotLine, ...]:
        lines = sorted(self._of_lines[method].items(), key=lambda one: (-one[1], one[0]))
        return tuple(HotLine(*place, share) for place, share in lines[:LINES_LISTED])

    def _totals(self, methods: Sequence[Method]) -> list[float]:
        """Each method gets a bit, and each stack the bits of all its frames."""
        bits, stacks = {one: 1 << n for n, one in enumerate(methods)}, self._profile.stacks
        of_frames = np.array([bits.get(one.method, 0) for one in self._profile.frames], np.uint16)
        held = np.bitwise_or.reduceat(of_frames[stacks.numbers], stacks.bounds[:-1])
        return [float(self._of_stacks[held & bit != 0].sum()) for bit in bits.values()]
