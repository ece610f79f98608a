"""The methods that a reader should look at first. The field names are keys of `--json`."""

from dataclasses import dataclass

import numpy as np

from jitinject.profile.sums import Sums
from jitinject.symbols.frames import Method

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


def hottest(sums: Sums, base: Sums | None) -> tuple[HotMethod, ...]:
    methods = sums.profile.frames.methods
    weights = sums.self_weights
    sampled = np.flatnonzero(weights).tolist()
    numbers = sorted(sampled, key=lambda one: (-weights[one], methods[one]))[:METHODS_LISTED]
    before = _self_shares(base) if base else {}
    return tuple(
        HotMethod(
            name=methods[number].name,
            binary=methods[number].binary or None,
            self_share=sums.share(weights[number]),
            total_share=sums.share(total),
            base_self_share=before.get(methods[number], 0.0) if base else None,
            lines=_hot_lines(sums, number),
        )
        for number, total in zip(numbers, sums.total_weights(np.array(numbers, int)), strict=True)
    )


def changes(sums: Sums, base: Sums) -> tuple[Change, ...]:
    """Returns the largest changes, also of methods that only one of the two runs has."""
    now = _self_shares(sums)
    before = _self_shares(base)
    found = [
        Change(one.name, one.binary or None, now.get(one, 0.0), before.get(one, 0.0))
        for one in sorted(now.keys() | before.keys())
        if now.get(one) != before.get(one)
    ]
    found.sort(key=lambda one: -abs(one.self_share - one.base_self_share))
    return tuple(found[:METHODS_LISTED])


def _self_shares(sums: Sums) -> dict[Method, float]:
    pairs = zip(sums.profile.frames.methods, sums.self_weights.tolist(), strict=True)
    return {method: sums.share(weight) for method, weight in pairs if weight}


def _hot_lines(sums: Sums, method: int) -> tuple[HotLine, ...]:
    _, files, lines, weights = sums.lines
    found = [
        HotLine(sums.profile.frames.files[files[row]], int(lines[row]), sums.share(weights[row]))
        for row in np.flatnonzero(sums.lines.method == method)
    ]
    found.sort(key=lambda one: (-one.self_share, one.file, one.line))
    return tuple(found[:LINES_LISTED])
