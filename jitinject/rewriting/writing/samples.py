"""Points the IPs and call chains of samples into the method view, a window at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from jitinject.formats.perfdata.chains import KEEP, Chains, Expanded, expand
from jitinject.formats.perfdata.off_cpu import USER_CONTEXT
from jitinject.formats.perfdata.samples import NO_WORD, Samples, samples_in
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.formats.perfdata.walk import Window
from jitinject.rewriting.layouts.redirects import ProcessRedirects, Redirects
from jitinject.support.arrays import Ints, joined, runs
from jitinject.support.workers import in_threads

WINDOWS_FOR_A_WORKER = 2
"""Fewer do not pay for the threads."""


class SampleRewriter:
    def __init__(self, redirects: Redirects, survey: Survey) -> None:
        self._redirects = redirects
        self._survey = survey
        self.longest_chain = 0
        self.shortened_chains = 0

    @contextmanager
    def windows(self, workers: int) -> Iterator[Iterator[Window]]:
        extents = self._survey.extents
        workers = min(workers, len(extents) // WINDOWS_FOR_A_WORKER)
        with in_threads(self._rewritten, extents, workers) as results:
            yield map(self._counted, results)

    def _counted(self, expanded: Expanded) -> Window:
        self.longest_chain = max(self.longest_chain, expanded.longest)
        self.shortened_chains += expanded.shortened
        return expanded.window

    def _rewritten(self, extent: Extent) -> Expanded:
        window = self._survey.window(extent)
        stack_of_word = np.full(len(window.words), KEEP)
        chains = []
        for samples in list(samples_in(window, self._survey.recording.events)):
            if samples.chains:
                chains.append(samples.chains)
            for process, rows in self._survey.processes.sort(samples.pids, samples.times):
                if own := self._redirects.processes.get(process):
                    self._redirect(window, samples, rows, own, stack_of_word)
        places = Chains(joined([c.firsts for c in chains]), joined([c.counts for c in chains]))
        return expand(window, places, stack_of_word, self._redirects.stacks)

    def _redirect(
        self,
        window: Window,
        samples: Samples,
        rows: Ints,
        own: ProcessRedirects,
        stack_of_word: Ints,
    ) -> None:
        """Notes the stack of each frame, and gives each IP its innermost frame."""
        counts = samples.chains.counts[rows] if samples.chains else 0 * rows
        frame_words = runs(samples.chains.firsts[rows], counts) if samples.chains else rows[:0]
        with_ip = rows[:0] if samples.ip_words is None else rows[samples.ip_words[rows] != NO_WORD]
        ip_words = rows[:0] if samples.ip_words is None else samples.ip_words[with_ip]
        frame_count = len(frame_words)
        ends = np.cumsum(counts)
        addresses = window.words.take(np.append(frame_words, ip_words)).astype(np.int64, copy=False)

        def times_at(positions: Ints) -> Ints:
            all_ends = np.append(ends, frame_count + 1 + np.arange(len(with_ip)))
            return samples.times[
                np.append(rows, with_ip)[all_ends.searchsorted(positions, "right")]
            ]

        # A chain's first frame, and the first after the kernel's, is where code was interrupted.
        after_kernel = np.flatnonzero(addresses[:-1] == USER_CONTEXT) + 1
        ips = [(ends - counts)[counts > 0], after_kernel, np.arange(frame_count, len(addresses))]
        found = own.stacks_of(addresses, np.concatenate(ips), times_at)
        stack_of_word[frame_words], of_ips = found[:frame_count], found[frame_count:]
        named = of_ips != KEEP
        window.words[ip_words[named]] = self._redirects.stacks.innermost[of_ips[named]]
