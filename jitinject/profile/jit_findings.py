"""Finds what is worth knowing about the JIT's work: its warm-up, and the methods that it failed.

The field names of `Finding` are keys of `--json`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jitinject.formats.jitdump.code import Tier
from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.profile import Profile
from jitinject.profile.roles import Activity, Heading
from jitinject.runtimes.machinery import is_pythons
from jitinject.runtimes.name_parts import parts_of
from jitinject.support.arrays import Array, groups
from jitinject.symbols.frames import Code

FEWEST_SAMPLES = 50
"""A finding rests on at least so many samples."""
HOT = 0.02
"""A hot method's own code has this share of the time in and below the program's methods."""
OFTEN = 6
"""A JVM optimizes a method up to four or five times in the ordinary way, for its loops."""
LONG_ENOUGH = 0.3
"""Seconds. Code that ran unoptimized for less has hardly had its chance."""
STEPS = 40
SETTLED = 0.9
"""Warm-up ends when the share of optimized code reaches this part of its final share."""
BUSY_COMPILER = 0.2
"""With this share of the time in the last quarter of the run, the JIT has not caught up."""
NOTICEABLE = 0.1
"""A warm-up that is a smaller part of the run is not worth a word."""


@dataclass(frozen=True)
class Finding:
    kind: str
    """`docs/flamegraph.md` lists them."""
    text: str
    method: str | None
    seconds: float | None
    """When warm-up ended, from the first sample on."""


def jit_findings(profile: Profile, event: str, most: int) -> tuple[Finding, ...]:
    code = _SampledCode(profile, event)
    of_methods = sorted(code.of_methods(), key=lambda found: -found[0])
    warm_up = list(code.warm_up())
    kept = [finding for _, finding in of_methods[: most - len(warm_up)]]
    return (*kept, *warm_up)


class _SampledCode:
    """The samples that fell in the program's own code, each with the method that was compiled."""

    def __init__(self, profile: Profile, event: str) -> None:
        self._profile = profile
        samples = profile.samples_of(event)
        is_running = np.array([one == event for one in profile.events])[profile.samples.event]
        is_running &= profile.samples.state == State.RUNNING
        in_program = is_running & (profile.roles.headings == Heading.NONE)
        self._program_weight = profile.samples.weight[in_program].sum() or 1
        self._running_times = profile.samples.time[is_running]
        self._is_compiling = profile.roles.activities[is_running] == Activity.JIT_COMPILATION
        rows = profile.frames.rows
        tree = profile.tree
        innermost = tree.labels[samples.node]
        own = profile.roles.is_source[innermost] & (rows["code"][innermost] <= Code.INLINED)
        self._samples = samples.where(own & (samples.state == State.RUNNING))
        nodes = self._samples.node.copy()
        inlined = np.arange(len(nodes))
        while len(inlined := inlined[rows["code"][tree.labels[nodes[inlined]]] == Code.INLINED]):
            inlined = inlined[tree.depths[nodes[inlined]] > 0]
            nodes[inlined] = tree.parents[nodes[inlined]]
        self._methods = rows["method"][tree.labels[nodes]]
        self._tiers = rows["tier"][tree.labels[nodes]]

    def of_methods(self) -> Iterator[tuple[float, Finding]]:
        """Yields each finding on a hot method, after that method's share."""
        profile = self._profile
        shares = np.bincount(self._methods, self._samples.weight) / self._program_weight
        is_hot = (shares >= HOT) & (np.bincount(self._methods) >= FEWEST_SAMPLES)
        is_optimized = profile.frames.rows["tier"] == Tier.OPTIMIZED
        for method in np.flatnonzero(is_hot).tolist():
            rows = np.flatnonzero(self._methods == method)
            name = profile.frames.methods[method].name
            share = float(shares[method])
            hot_method = f"{name} ({share:.0%} of the program's time)"
            compilations = profile.frames.compilations_of(method)
            optimized = compilations[compilations["tier"] == Tier.OPTIMIZED]
            times = self._most_in_a_process(compilations, rows)
            if times >= OFTEN and not parts_of(name).may_be_shared:
                text = (
                    f"{hot_method} was optimized {times:,} times, so its optimized code keeps "
                    "being thrown away."
                )
                yield share, Finding("recompiled", text, name, None)
            ever = len(optimized) or is_optimized[profile.frames.rows["method"] == method].any()
            tiers = self._tiers[rows]
            lasted = np.ptp(self._samples.time[rows]) / 1e9
            has_tiers = (tiers != Tier.UNKNOWN).all() and not is_pythons(name) and name[:1] != "["
            if not ever and has_tiers and lasted >= LONG_ENOUGH:
                interpreted = (tiers == Tier.INTERPRETED).mean() > 0.5
                how = "in the interpreter" if interpreted else "as baseline code"
                text = f"{hot_method} was never optimized, and ran {how}."
                yield share, Finding("never-optimized", text, name, None)

    def _most_in_a_process(self, compilations: Array, rows: Array) -> int:
        """Counts how often one function was optimized.

        Where each thread, or each loading of a script, has its own function of that name, each of
        those gets unoptimized code once.
        """
        profile = self._profile
        pids = [profile.threads[one].pid for one in set(self._samples.thread[rows].tolist())]
        machinery = [one for own in profile.roles.machinery.values() for one in own]
        apart = any(one.compiles_per_thread for one in machinery)
        most = 0
        for pid, own in groups(compilations["pid"]):
            counts = np.bincount(compilations["tier"][own], minlength=len(Tier)).tolist()
            functions = max(pids.count(pid), counts[Tier.INTERPRETED], counts[Tier.BASELINE], 1)
            most = max(most, counts[Tier.OPTIMIZED] // (functions if apart else 1))
        return most

    def warm_up(self) -> Iterator[Finding]:
        """Follows the share of optimized code over the run."""
        known = self._tiers != Tier.UNKNOWN
        order = np.argsort(self._samples.time[known])
        times = self._samples.time[known][order]
        is_optimized = (self._tiers[known] == Tier.OPTIMIZED)[order]
        steps = min(STEPS, len(times) // FEWEST_SAMPLES)
        if steps < 8:
            return
        bounds = np.arange(steps + 1) * len(times) // steps
        shares = np.add.reduceat(is_optimized, bounds[:-1], dtype=int) / np.diff(bounds)
        quarter = steps // 4
        final = shares[-quarter:].mean()
        has_risen = shares[0] <= final - 0.2
        is_rising = final - shares[-2 * quarter : -quarter].mean() > (1 - SETTLED) * final
        compiling = self._is_compiling[self._running_times >= times[bounds[-quarter - 1]]].mean()
        settled = int(np.argmax(np.convolve(shares, [0.5, 0.5])[1:-1] >= SETTLED * final))
        seconds = (times[bounds[settled]] - self._profile.metadata.first_sample) / 1e9
        if (has_risen and is_rising) or (compiling >= BUSY_COMPILER and final < SETTLED):
            text = (
                f"The JIT was still warming up at the end: {final:.0%} of the program's time was "
                f"in optimized code, and compiling took {compiling:.0%} of all time. "
                "A longer run would look different."
            )
            yield Finding("still-warming-up", text, None, None)
        elif has_risen and times[bounds[settled]] - times[0] >= NOTICEABLE * (times[-1] - times[0]):
            seconds = float(f"{seconds:.2g}")
            text = (
                f"Warm-up ended after {seconds:g} s. From then on, "
                f"{shares[settled:].mean():.0%} of the program's time was in optimized code."
            )
            yield Finding("warm-up", text, None, seconds)
