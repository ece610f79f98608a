"""Tells change from chance. `outputs/assets/` does the same for the page, and a test compares.

All figures are shares of the scaled base. A share p that rests on samples of the size u varies by
√(p·u), so 2√p varies by √u whatever p is, and even where a side has no samples at all. Two runs of
a JIT differ by more than that, since it compiles differently each time. This *run noise* adds to u.

    z = (2√now - 2√base) / √(variance of now + variance of base)

A change counts if |z| is more than chance would reach for any of the methods that are compared.
The methods share the allowed risk of a false alarm: half of it evenly, and half by their size,
since the large ones matter most.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jitinject.profile.sums import Amounts
from jitinject.support.arrays import Array, Mask

FALSE_ALARMS = 0.05
"""At most this part of all comparisons of equal programs is to show a change."""
LEAST_RUN_NOISE = 0.02**2
"""With this, a method of 25% varies by 1 point between runs, and one of 1% by 0.2 points."""
ENOUGH_SAMPLES = 20
"""Methods with fewer, on both sides together, vote on the scale as one."""
ENOUGH_METHODS = 12
"""Without repeats, fewer cannot tell the run noise: any of them may really have changed."""
LOUDEST_VOTE = 0.25
"""No method has a larger part of the votes, or the hottest could never be the one that changed."""
LEVELS_OF_CALLERS = 16
ONLY_CALLER = 0.9
"""A method with more than `LOUDEST_VOTE` may be a helper in which all work ends. It votes in parts,
one for each caller, at the first level where none has this much of it."""
SIZEABLE_CALLER = 0.1
OWN_DOING = 0.5
"""See `causes.py`."""
CANDIDATES = 8
"""So many of the largest methods each propose their own ratio as the scale, as the median does."""
AGREEMENT = 2.5
"""Methods agree with a scale up to this |z|."""
USUAL_QUANTILE = 0.75
USUAL_SIGMAS = 1.15
"""That part of a normal distribution lies within so many deviations."""


class Side(NamedTuple):
    """The repeats of one program, with an entry for each method."""

    shares: Array
    """The mean over the runs."""
    samples: Array
    units: Array
    """The share that one sample stands for in one run."""
    spread: Array
    """The variance of 2√share between the runs, or 0 for a single run."""
    runs: int

    @classmethod
    def of(cls, amounts: Sequence[Amounts], wholes: Sequence[tuple[int, int]]) -> "Side":
        """`wholes` are the weight and the number of samples of each run."""
        weights, counts = np.array(wholes, float).clip(min=1).T
        shares = np.array([one.weights for one in amounts]) / weights[:, None]
        samples = np.sum([one.samples for one in amounts], axis=0)
        units = np.maximum(shares.sum(axis=0) / samples.clip(min=1), (1 / counts).mean())
        spread = np.var(2 * np.sqrt(shares), axis=0, ddof=min(len(amounts) - 1, 1))
        return cls(shares.mean(axis=0), samples, units, spread, len(amounts))

    def with_parts(self, parts: Sequence["Side"]) -> "Side":
        shares, samples, units, spread = (
            np.concatenate([one[column] for one in (self, *parts)]) for column in range(4)
        )
        return Side(shares, samples, units, spread, self.runs)

    def with_sum_of(self, methods: Mask) -> "Side":
        """Returns the side with one more entry, for all these methods together."""
        return Side(
            shares=np.append(self.shares, self.shares[methods].sum()),
            samples=np.append(self.samples, self.samples[methods].sum()),
            units=np.append(self.units, self.units[methods].max(initial=0)),
            spread=np.append(self.spread, 0),
            runs=self.runs,
        )

    def variance(self, run_noise: float) -> Array:
        """Returns the variance of 2√share, for the mean of the runs."""
        variance: Array = np.maximum(self.units + run_noise, self.spread) / self.runs
        return variance


@dataclass(frozen=True)
class Yardstick:
    """How two sides are compared."""

    stretch: float
    """The input's whole, where the scaled base's is 1. It is 1 if shares are compared."""
    by_unchanged: bool
    """Whether most methods agreed on a scale."""
    run_noise: float
    compared: int
    """The number of methods."""

    def changes(self, now: Side, base: Side) -> Array:
        changes: Array = now.shares * self.stretch - base.shares
        return changes

    def beyond_chance(self, now: Side, base: Side) -> Mask:
        scores = _scores(now, base, self.stretch, self.run_noise)
        beyond: Mask = np.abs(scores) > self._thresholds(now, base)
        return beyond

    def smallest_visible(self, now: Side, base: Side) -> Array:
        """Returns for each method the least growth that would be beyond chance."""
        step = (
            self._thresholds(now, base) * _deviations(now, base, self.stretch, self.run_noise) / 2
        )
        growth: Array = (np.sqrt(base.shares) + step) ** 2 - base.shares
        return growth

    def _thresholds(self, now: Side, base: Side) -> Array:
        risks = FALSE_ALARMS * (1 / self.compared + (now.shares + base.shares) / 2) / 2
        thresholds: Array = np.sqrt(-2 * np.log(risks))
        return thresholds


def yardstick_for(
    now: Side, base: Side, has_a_say: Mask, split: Mapping[int, tuple[Side, Side]]
) -> Yardstick:
    """Scales the base so that the methods which did not change agree, if they are the majority.

    `split` has the parts of the methods that vote in parts. These share their method's vote.
    """
    compared = max(int(np.count_nonzero(now.samples + base.samples)), 1)
    sizes = now.shares + base.shares
    parts = [np.full(len(own.shares), method) for method, (own, _) in split.items()]
    methods = np.concatenate([np.arange(len(sizes)), *parts])
    has_a_say = has_a_say[methods]
    has_a_say[list(split)] = False
    now = now.with_parts([own for own, _ in split.values()])
    base = base.with_parts([own for _, own in split.values()])
    small = has_a_say & (now.samples + base.samples < ENOUGH_SAMPLES)
    now = now.with_sum_of(small)
    base = base.with_sum_of(small)
    voters = np.append(has_a_say, True) & (now.samples + base.samples >= ENOUGH_SAMPLES)
    voters &= now.shares + base.shares > 0
    single = np.append(voters[:-1], False)
    votes = (now.shares + base.shares) * voters
    votes[single] *= (LOUDEST_VOTE * votes.sum() / sizes[methods[single[:-1]]]).clip(max=1)
    median = _weighted_median(np.arctan2(base.shares, now.shares), votes)
    if not voters.any() or not now.shares[median] or not base.shares[median]:
        return Yardstick(1.0, False, _run_noise(now, base, 1.0, single), compared)
    stretch = float(base.shares[median] / now.shares[median])
    run_noise = _run_noise(now, base, stretch, single)
    largest = np.argsort(-votes * (now.shares * base.shares > 0), kind="stable")[:CANDIDATES]
    candidates = [
        one for one in (median, *largest) if votes[one] * now.shares[one] * base.shares[one]
    ]

    def agreeing_with(method: int) -> Mask:
        scores = _scores(now, base, base.shares[method] / now.shares[method], run_noise)
        agreeing: Mask = voters & (np.abs(scores) <= AGREEMENT)
        return agreeing

    agreeing = max(map(agreeing_with, candidates), key=lambda methods: math.fsum(votes[methods]))
    if votes[agreeing].sum() <= votes.sum() / 2:
        return Yardstick(1.0, False, run_noise, compared)
    agreeing &= now.shares * base.shares > 0  # small new methods would pull the scale
    stretch = float(base.shares[agreeing].sum() / now.shares[agreeing].sum())
    return Yardstick(stretch, True, run_noise, compared)


def _weighted_median(values: Array, weights: Array) -> int:
    """Returns the position of the median."""
    order = np.argsort(values, kind="stable")
    running = np.cumsum(weights[order])
    return int(order[running.searchsorted(running[-1] / 2)])


def _run_noise(now: Side, base: Side, stretch: float, voters: Mask) -> float:
    """Repeats show it. Without them, the usual difference between the sides does."""
    repeated = [side for side in (now, base) if side.runs > 1]
    noise = 0.0
    if repeated and voters.any():
        noise = float(np.mean([(side.spread - side.units)[voters] for side in repeated]))
    elif np.count_nonzero(voters) >= ENOUGH_METHODS:
        differences = np.sort(np.abs(_differences(now, base, stretch))[voters])
        usual = differences[int(USUAL_QUANTILE * len(differences))] / USUAL_SIGMAS
        sampling = (now.units * stretch + base.units)[voters].mean()
        noise = float(usual**2 - sampling) / (1 + stretch)
    return max(noise, LEAST_RUN_NOISE)


def _differences(now: Side, base: Side, stretch: float) -> Array:
    differences: Array = 2 * (np.sqrt(now.shares * stretch) - np.sqrt(base.shares))
    return differences


def _deviations(now: Side, base: Side, stretch: float, run_noise: float) -> Array:
    deviations: Array = np.sqrt(now.variance(run_noise) * stretch + base.variance(run_noise))
    return deviations


def _scores(now: Side, base: Side, stretch: float, run_noise: float) -> Array:
    scores: Array = _differences(now, base, stretch) / _deviations(now, base, stretch, run_noise)
    return scores
