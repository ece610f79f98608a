"""Warnings of what a profile lacks, and the share that each concerns."""

import os
from dataclasses import replace

import numpy as np

from jitinject.formats.perfdata.notes import NOT_SAMPLED, NOT_SAMPLED_PID
from jitinject.formats.perfdata.wait_marks import State
from jitinject.machines.rules import Ending
from jitinject.profile.broken_chains import BROKEN
from jitinject.profile.pools import threads_that_worked
from jitinject.profile.profile import Profile
from jitinject.profile.roles import Heading
from jitinject.samples.unwinding.outcome import LAST_FRAMES, UNFINISHED
from jitinject.support.arrays import Mask
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.report import Kind, Notices
from jitinject.symbols.frames import NOWHERE, UNNAMED_JIT_CODE

WORTH_A_WARNING = 0.01
"""Of all samples."""
MUCH_UNSAMPLED = MUCH_UNKNOWN = 0.1
LEAST_UNSAMPLED = 250_000_000
"""Nanoseconds."""
OF_BINARIES = (Kind.MISSING_BINARY, Kind.CHANGED_BINARY)
NOTES_OF: dict[str, tuple[str, ...]] = {
    Kind.CUT_STACKS: (LAST_FRAMES[Ending.CUT].decode(),),
    Kind.VIRTUAL_THREADS: (LAST_FRAMES[Ending.VIRTUAL_THREAD].decode(),),
    Kind.UNFINISHED_STACKS: (BROKEN.name, *(LAST_FRAMES[one].decode() for one in UNFINISHED)),
}
"""The outermost frames of the stacks that a kind of warning is about."""


def with_gaps(profile: Profile) -> Profile:
    """Returns the profile with all its warnings, each kind once."""
    notices = Notices()
    _warn(profile, notices)
    news = {one.kind: one for one in notices.all()}
    if Kind.MISSING_BINARY in news:  # It says the same, and knows the share.
        known = [one for one in profile.warnings if one.kind not in OF_BINARIES]
    else:
        known = list(profile.warnings)
    kinds = {one.kind for one in known}
    warnings = [*known, *(one for kind, one in news.items() if kind not in kinds)]
    weighed = (replace(one, share=one.share or _concerned(profile, one.kind)) for one in warnings)
    return replace(profile, warnings=tuple(weighed))


def _concerned(profile: Profile, kind: str) -> float | None:
    """Returns the share of the samples that show a kind of flaw, if they can show it."""
    if kind in NOTES_OF:
        notes = [one.name.startswith(NOTES_OF[kind]) for one in profile.frames.methods]
        by_note = _share(profile, _below(profile, np.array(notes)[profile.frames.rows["method"]]))
        return (
            by_note
            or (_share(profile, _reach_the_limit(profile)) if kind == Kind.CUT_STACKS else 0)
            or None
        )
    if kind == Kind.UNNAMED_CODE:
        return _share(profile, _below(profile, profile.frames.of_method(UNNAMED_JIT_CODE)))
    if kind in (Kind.NO_FRAME_POINTERS, Kind.MISSING_CALLERS):
        headings = profile.roles.headings
        return float(
            np.isin(headings, (Heading.NONE, Heading.UNKNOWN_CALLERS, Heading.RUNTIME)).mean()
        )
    if kind == Kind.UNKNOWN_WAITS:
        counts = threads_that_worked(profile)[profile.samples.thread] * profile.samples.weight
        unknown = counts[profile.roles.headings == Heading.UNKNOWN_WAIT].sum()
        return float(unknown / (counts.sum() or 1))
    return None


def _warn(profile: Profile, notices: Notices) -> None:
    for path in profile.gaps.missing_files:
        notices.add(
            Kind.MISSING_BINARY,
            f"the ELF file {path} is gone or has changed",
            "Its code has no names. Rewrite the original recording again.",
        )
    shares = _shares_of_binaries(profile) if profile.gaps.missing_binaries else {}
    missing = {
        path: shares.get(os.path.basename(path), 0) for path in profile.gaps.missing_binaries
    }
    for path, share in sorted(missing.items(), key=lambda one: -one[1]):
        if share >= WORTH_A_WARNING:
            notices.add(
                Kind.MISSING_BINARY,
                f"{share:.0%} of the samples are in {path}, which is gone or has changed",
                "Its code has no names. Draw the page where the recording was made, or use "
                "`jitinject record`, which keeps the binaries.",
                share=min(sum(missing.values()), 1),
            )
    if profile.gaps.lacks_inlined_frames:
        notices.add(
            Kind.NO_INLINED_FRAMES,
            "inlined Java methods count as part of their callers",
            "To see them, give the raw recording, or one from `jitinject --methods`.",
        )
    unnamed = profile.frames.of_method(UNNAMED_JIT_CODE)
    if (share := _share(profile, _below(profile, unnamed))) >= WORTH_A_WARNING:
        is_more = share > _share(profile, unnamed[profile.tree.labels])
        below = ", or in what it calls" if is_more else ""
        notices.add(
            Kind.UNNAMED_CODE,
            f"{share:.0%} of the samples are in JIT code that has no name{below}",
            "Its methods are missing from the profile. `jitinject inspect` says why.",
        )
    nowhere = profile.frames.of_method(NOWHERE)[profile.tree.labels]
    if (share := _share(profile, nowhere)) >= MUCH_UNKNOWN:
        notices.add(
            Kind.UNKNOWN_CODE,
            f"{share:.0%} of the samples lie in no code that the recording tells of",
            f"They are shown as {NOWHERE.name}. The records of their mappings were lost or left "
            "out, or perf could not unwind them. `jitinject record` avoids both.",
            share=share,
        )
    _warn_of_unsampled_time(profile, notices)
    if (share := _share(profile, _reach_the_limit(profile))) >= WORTH_A_WARNING:
        notices.add(
            Kind.CUT_STACKS,
            f"{share:.0%} of the stacks reach the kernel's limit of "
            f"{profile.metadata.deepest} frames",
            "They lack their outermost callers, whose totals are too low. Before recording, "
            "raise the limit: sudo sysctl kernel.perf_event_max_stack=1024",
        )


def _warn_of_unsampled_time(profile: Profile, notices: Notices) -> None:
    samples = profile.samples
    is_made_up = np.array([thread.pid == NOT_SAMPLED_PID for thread in profile.threads])
    missing = samples.weight[is_made_up[samples.thread]].sum()
    running = samples.weight[samples.state == State.RUNNING].sum()
    if missing >= max(MUCH_UNSAMPLED * running, LEAST_UNSAMPLED):
        notices.add(
            Kind.NOT_SAMPLED,
            f"{missing / running:.0%} of the running time was in no sample",
            f"It is shown as {NOT_SAMPLED}. That is the time of very short threads, of lost "
            "samples, and of the kernel if its frames are left out.",
            share=float(missing / running),
        )


def _shares_of_binaries(profile: Profile) -> dict[str, float]:
    binaries = Numbering[str]()
    of_method = binaries.of(method.binary for method in profile.frames.methods)
    of_sample = of_method[profile.method_of_node[profile.samples.node]]
    shares = np.bincount(of_sample, minlength=len(binaries)) / len(of_sample)
    return dict(zip(binaries, shares.tolist(), strict=True))


def _reach_the_limit(profile: Profile) -> Mask:
    """Inlined frames were added afterwards, and do not count."""
    recorded = ~profile.frames.is_inlined
    depths = profile.tree.path_sums(recorded[profile.tree.labels])
    return np.asarray(depths == profile.metadata.deepest)


def _below(profile: Profile, frames: Mask) -> Mask:
    """Says which nodes have one of these frames on their stack."""
    nodes = frames[profile.tree.labels]
    return profile.tree.path_sums(nodes) > 0 if frames.any() else nodes


def _share(profile: Profile, nodes: Mask) -> float:
    """Returns the share of the samples that end in one of these nodes."""
    return float(nodes[profile.samples.node].mean())
