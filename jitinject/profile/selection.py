"""Selects the samples of a profile that are shown, for `--pid`, `--event` and `--time`."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.events import CLOCK, CYCLES, WALL_CLOCK, is_meant, joined_over_cores, plain
from jitinject.profile.gaps import with_gaps
from jitinject.profile.pools import idle_threads
from jitinject.profile.profile import Profile
from jitinject.profile.study import FrameChoice, Study
from jitinject.support.arrays import NEVER, Array, Mask
from jitinject.support.errors import JitinjectError


@dataclass(frozen=True)
class Choice:
    pids: Collection[int] = ()
    event: str | None = None
    time_range: tuple[float, float] | None = None
    """Seconds from the first sample of each run."""
    frames: FrameChoice | None = None


def selected(inputs: Sequence[Profile], bases: Sequence[Profile], choice: Choice) -> Study:
    """The first input decides which events and processes the other runs show."""

    def in_range(profile: Profile) -> Profile:
        joined = joined_over_cores(profile.events)
        if not choice.event or any(is_meant(name, choice.event) for name in joined):
            profile = replace(profile, events=joined)
        if profile.has_waits:
            profile = replace(profile, idle_threads=idle_threads(profile))
            profile = _with_waits(profile) if choice.event in (None, WALL_CLOCK) else profile
        return _of_time(profile, *choice.time_range) if choice.time_range else profile

    first = in_range(_of_processes(inputs[0], choice.pids) if choice.pids else inputs[0])
    if choice.event:
        first = _of_event(first, choice.event)
    others = [_comparable(in_range(one), first, bool(choice.pids)) for one in (*inputs[1:], *bases)]
    runs = [with_gaps(one) for one in (first, *others)]
    in_all = (
        name
        for name in first.sampled_events()
        if all(name in one.sampled_events() for one in others)
    )
    if not (event := next(in_all, None)):
        raise JitinjectError(
            "the recordings have no event in common. Record all with the same event."
        )
    return Study(runs[: len(inputs)], runs[len(inputs) :], event, choice.frames)


def _with_waits(profile: Profile) -> Profile:
    """Makes one event of the waits and the running time, which both count nanoseconds."""
    waits = set(profile.samples.event[profile.samples.state != State.RUNNING].tolist())
    clocks = [number for number, name in enumerate(profile.events) if CLOCK.match(name)]
    if not clocks and any(map(CYCLES.match, profile.events)):
        return profile  # The waits alone are not the whole time, and cannot be added to cycles.
    joined = {*waits, *clocks[:1]}
    events = [
        WALL_CLOCK if number in joined else name for number, name in enumerate(profile.events)
    ]
    return replace(profile, events=events)


def _of_time(profile: Profile, start: float, end: float) -> Profile:
    """Keeps the samples from `start` up to `end`, and of each wait the part between them."""
    metadata = profile.metadata
    if not metadata.last_record:
        raise JitinjectError(f"{metadata.file} has no times, which --time needs. Leave it out.")
    first = round(start * 1e9)
    last = round(min(end * 1e9, NEVER))
    samples = profile.samples
    times = profile.times
    is_wait = samples.state != State.RUNNING
    begins = np.maximum(times, first)
    lengths = np.minimum(times + samples.weight.clip(max=NEVER), last) - begins
    wanted = np.where(is_wait, lengths > 0, (times >= first) & (times < last))
    if not wanted.any():
        until = f"to {end:g} s" if end < math.inf else "on"
        raise JitinjectError(
            f"{metadata.file} has no samples from {start:g} s {until}. It lasts "
            f"{profile.duration / 1e9:.3g} s; choose another range with --time."
        )
    cut = samples._replace(
        time=metadata.first_sample + begins, weight=np.where(is_wait, lengths, samples.weight)
    )
    metadata = replace(metadata, time_range=(start, min(end, profile.duration / 1e9)))
    return _only(replace(profile, samples=cut, metadata=metadata), wanted)


def _of_processes(profile: Profile, pids: Collection[int]) -> Profile:
    wanted = np.array([thread.pid in pids for thread in profile.threads])[profile.samples.thread]
    if not wanted.any():
        raise JitinjectError(
            f"{profile.metadata.file} has no samples of the pid {', '.join(map(str, pids))}. "
            "`perf report --sort pid` lists those that it has."
        )
    return _only(profile, wanted)


def _of_event(profile: Profile, name: str) -> Profile:
    sampled = profile.sampled_events()
    named = [one for one in sampled if one == name] or [
        one for one in sampled if is_meant(one, name)
    ]
    if len(named) != 1:
        what = "several events" if named else "no samples of an event"
        raise JitinjectError(
            f"{profile.metadata.file} has {what} named {name}. Choose one of: {', '.join(sampled)}."
        )
    return _only(
        profile, np.array([one == named[0] for one in profile.events])[profile.samples.event]
    )


def _comparable(base: Profile, profile: Profile, by_process: bool) -> Profile:
    """Keeps the samples of `base` that have a counterpart in `profile`, and names events alike."""
    names = {plain(name): name for name in profile.sampled_events()}
    names |= {name: name for name in profile.sampled_events()}
    events = [names.get(one) or names.get(plain(one), one) for one in base.events]
    wanted = np.array([name in names.values() for name in events])[base.samples.event]
    if not wanted.any():
        raise JitinjectError(
            f"{base.metadata.file} has samples of {', '.join(base.sampled_events())}, and "
            f"{profile.metadata.file} of {', '.join(profile.sampled_events())}. "
            "Record both with the same event."
        )
    if by_process:  # pids differ from run to run
        processes = {thread.process for thread in profile.threads}
        wanted &= np.array([one.process in processes for one in base.threads])[base.samples.thread]
        if not wanted.any():
            raise JitinjectError(
                f"{base.metadata.file} has no process named {' or '.join(sorted(processes))}. "
                "Leave out --pid, or choose another base."
            )
    return _only(replace(base, events=events), wanted)


def _only(profile: Profile, rows: Mask) -> Profile:
    """Keeps these samples. The stacks, frames and threads of the others go too, names and all."""
    if rows.all():
        return profile
    samples = profile.samples.where(rows)
    tree, nodes = profile.tree.holding(samples.node)
    used_frames = np.bincount(tree.labels) > 0
    used_threads = np.bincount(samples.thread) > 0
    return replace(
        profile,
        frames=profile.frames.only(np.flatnonzero(used_frames)),
        tree=replace(tree, labels=_renumbered(tree.labels, used_frames)),
        samples=samples._replace(node=nodes, thread=_renumbered(samples.thread, used_threads)),
        threads=[profile.threads[number] for number in np.flatnonzero(used_threads)],
    )


def _renumbered(numbers: Array, used: Mask) -> Array:
    return (np.cumsum(used, dtype=np.int32) - 1)[numbers]
