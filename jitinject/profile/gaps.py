"""Warnings of what a profile lacks, beyond those of the rewrite."""

import os
from dataclasses import replace

import numpy as np

from jitinject.formats.perfdata.notes import NOT_SAMPLED, NOT_SAMPLED_PID
from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.profile import Profile
from jitinject.support.arrays import Mask
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.report import Kind, Notices
from jitinject.symbols.frames import UNNAMED_JIT_CODE, Code

WORTH_A_WARNING = 0.01
"""Of all samples."""
MUCH_UNSAMPLED = 0.1
LEAST_UNSAMPLED = 250_000_000
"""Nanoseconds."""


def with_gaps(profile: Profile) -> Profile:
    """Returns the profile with a warning of each gap that it has none of yet."""
    kinds = {one.kind for one in profile.warnings}
    notices = Notices()
    _warn(profile, notices)
    news = tuple(one for one in notices.all() if one.kind not in kinds)
    return replace(profile, warnings=profile.warnings + news)


def _warn(profile: Profile, notices: Notices) -> None:
    for path in profile.gaps.missing_files:
        notices.add(
            Kind.MISSING_BINARY,
            f"the ELF file {path} is gone or has changed",
            "Its code has no names. Rewrite the original recording again.",
        )
    shares = _shares_of_binaries(profile) if profile.gaps.missing_binaries else {}
    for path in profile.gaps.missing_binaries:
        if (share := shares.get(os.path.basename(path), 0)) >= WORTH_A_WARNING:
            notices.add(
                Kind.MISSING_BINARY,
                f"{share:.0%} of the samples are in {path}, which is gone or has changed",
                "Its code has no names. Draw the page where the recording was made, or use "
                "`jitinject record`, which keeps the binaries.",
            )
    if profile.gaps.lacks_inlined_frames:
        notices.add(
            Kind.NO_INLINED_FRAMES,
            "inlined Java methods count as part of their callers",
            "To see them, give the raw recording, or one from `jitinject --methods`.",
        )
    unnamed = profile.frames.of_method(UNNAMED_JIT_CODE)[profile.tree.labels]
    below_unnamed = profile.tree.path_sums(unnamed) > 0 if unnamed.any() else unnamed
    if (share := _share(profile, below_unnamed)) >= WORTH_A_WARNING:
        below = ", or in what it calls" if share > _share(profile, unnamed) else ""
        notices.add(
            Kind.UNNAMED_CODE,
            f"{share:.0%} of the samples are in JIT code that has no name{below}",
            "Its methods are missing from the profile. `jitinject inspect` says why.",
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
        )


def _shares_of_binaries(profile: Profile) -> dict[str, float]:
    binaries = Numbering[str]()
    of_method = binaries.of(method.binary for method in profile.frames.methods)
    of_sample = of_method[profile.method_of_node[profile.samples.node]]
    shares = np.bincount(of_sample, minlength=len(binaries)) / len(of_sample)
    return dict(zip(binaries, shares.tolist(), strict=True))


def _reach_the_limit(profile: Profile) -> Mask:
    """Inlined frames were added afterwards, and do not count."""
    recorded = profile.frames.rows["code"] != Code.INLINED
    depths = profile.tree.path_sums(recorded[profile.tree.labels])
    return np.asarray(depths == profile.metadata.deepest)


def _share(profile: Profile, nodes: Mask) -> float:
    """Returns the share of the samples that end in one of these nodes."""
    return float(nodes[profile.samples.node].mean())
