"""Selects the samples of a profile that are shown, for `--pid`, `--event` and `--diff`."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from jitinject.arrays import Array, Mask
from jitinject.errors import JitinjectError
from jitinject.profile.profile import Profile

_PRECISION = re.compile(r"(?<=[:/])[a-zA-Z]*$")


def of_processes(profile: Profile, pids: Collection[int]) -> Profile:
    wanted = np.array([thread.pid in pids for thread in profile.threads])[profile.samples.thread]
    if not wanted.any():
        raise JitinjectError(
            f"{profile.metadata.file} has no samples of the pid {', '.join(map(str, pids))}. "
            "`perf report --sort pid` lists those that it has."
        )
    return _only(profile, wanted)


def of_event(profile: Profile, name: str) -> Profile:
    """`name` may leave out what follows the event's own name, such as `:u`."""
    sampled = profile.sampled_events()
    named = [one for one in sampled if one == name] or [
        one for one in sampled if re.match(rf"{re.escape(name)}[:/]", one)
    ]
    if len(named) != 1:
        what = "several events" if named else "no samples of an event"
        raise JitinjectError(
            f"{profile.metadata.file} has {what} named {name}. Choose one of: {', '.join(sampled)}."
        )
    return _only(profile, profile.samples.event == profile.events.index(named[0]))


def comparable(base: Profile, profile: Profile, by_process: bool) -> Profile:
    """The samples of `base` that have a counterpart in `profile`, under its names for events."""
    names = {_without_precision(name): name for name in profile.sampled_events()}
    names |= {name: name for name in profile.sampled_events()}
    events = [names.get(one) or names.get(_without_precision(one), one) for one in base.events]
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


def _without_precision(event: str) -> str:
    """perf adds as much precision as the machine offers: `cycles:ppp` is `cycles`."""
    return _PRECISION.sub(lambda letters: re.sub("[pPH]", "", letters[0]), event).removesuffix(":")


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
