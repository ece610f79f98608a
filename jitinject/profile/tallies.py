"""Adds up the samples that have the same stack, thread, event, state and bin of time."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.profile import Profile
from jitinject.support.arrays import NEVER, Array, Ints, heads, runs, stable_order

MOST_BINS = 500


class Tallies(NamedTuple):
    """The rows are in the order of their nodes."""

    example: Array
    """The number of one of the samples."""
    bin: Array
    samples: Array
    """A wait counts in the bin in which it began."""
    weight: Ints
    """A wait is shared among the bins that it lasted through."""


class Bins(NamedTuple):
    """Equal steps of time, in nanoseconds from the first sample of a run."""

    start: int
    width: int
    number: int


def bins_for(profiles: Sequence[Profile]) -> Bins:
    """Cuts the time that the runs show into `MOST_BINS` or fewer, of a round width."""
    first, last = 0, max(profile.duration for profile in profiles)
    if ranges := [one.metadata.time_range for one in profiles if one.metadata.time_range]:
        first = round(ranges[0][0] * 1e9)
        last = max(int(profile.times.max()) for profile in profiles)
        last = max(last, *(round(end * 1e9) - 1 for _, end in ranges))
    widths = (digit * 10**power for power in count() for digit in (1, 2, 5))
    width = next(int(one) for one in widths if last // one - first // one < MOST_BINS)
    return Bins(first // width * width, width, max(last // width - first // width, 0) + 1)


def tallies_of(profile: Profile, bins: Bins) -> Tallies:
    pieces = _pieces(profile, bins)
    order, firsts = _runs_of_equal(profile, pieces)
    weight = np.add.reduceat(pieces.weight[order], firsts)
    samples = np.add.reduceat(pieces.samples[order], firsts, dtype=np.int32)
    order = order[firsts]
    return Tallies(pieces.example[order], pieces.bin[order], samples, weight)


def _keys(profile: Profile) -> Ints:
    """Returns for each sample one number for its node, thread, event and state."""
    samples = profile.samples
    kinds = (samples.thread.astype(np.int64) * len(profile.events) + samples.event) * len(State)
    kinds += samples.state
    kinds += samples.node * (kinds.max() + 1)
    return kinds


def _runs_of_equal(profile: Profile, pieces: Tallies) -> tuple[Array, Ints]:
    """Returns the order that sorts the pieces, and where in it each tally begins."""
    keys = _keys(profile)[pieces.example] * MOST_BINS + pieces.bin
    order = stable_order(keys).astype(np.int32)
    keys = keys[order]
    return order, heads(keys)


def _pieces(profile: Profile, all_bins: Bins) -> Tallies:
    """Returns a row for each sample, and for each further bin of a wait."""
    samples = profile.samples
    width = all_bins.width
    starts = (profile.times - all_bins.start).clip(min=0)
    first_bins = (starts // width).astype(np.int16)
    whole = Tallies(
        np.arange(len(starts), dtype=np.int32),
        first_bins,
        np.ones(len(starts), np.int8),
        samples.weight,
    )
    if not profile.has_waits:
        return whole
    ends = starts + samples.weight.clip(max=NEVER) * (samples.state != State.RUNNING)
    last_bins = np.minimum((ends - 1) // width, all_bins.number - 1)
    counts = np.maximum(last_bins - first_bins + 1, 1)
    if counts.sum() > len(starts) + MOST_BINS * len(profile.threads):
        return whole  # a thread's waits overlap, which only a damaged recording says
    example = np.repeat(whole.example, counts)
    bins = runs(first_bins, counts)
    until = np.where(bins >= last_bins[example], ends[example], (bins + 1) * width)
    within = until - np.maximum(starts[example], bins * width)
    weights = np.where(samples.state[example] == State.RUNNING, samples.weight[example], within)
    return Tallies(example, bins, bins == first_bins[example], weights)
