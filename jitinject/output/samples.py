"""Points the IPs and call chains of samples into the method view, a window at a time."""

import numpy as np

from jitinject.arrays import Ints, joined, runs
from jitinject.perfdata.chains import KEEP, Chains, expand
from jitinject.perfdata.off_cpu import USER_CONTEXT
from jitinject.perfdata.samples import NO_WORD, Field, Samples, samples_in
from jitinject.perfdata.survey import Survey
from jitinject.perfdata.walk import Window
from jitinject.placement.redirects import ProcessRedirects, Redirects


class SampleRewriter:
    def __init__(self, redirects: Redirects, survey: Survey) -> None:
        self._redirects, self._survey = redirects, survey
        self.longest_chain = 0
        """Of those that have grown."""
        self.shortened_chains = 0

    def rewrite(self, window: Window) -> Window:
        """Uses up `window`."""
        stack_of_word, chains = np.full(len(window.words), KEEP), []
        for samples in list(samples_in(window, self._survey.recording.events)):
            chains += [samples.chains] if samples.chains else []
            for process, rows in self._survey.processes.sort(samples.pids, samples.times):
                if own := self._redirects.processes.get(process):
                    self._point_ips(window, samples, rows, own)
                    if samples.chains:
                        _find_stacks(samples.chains, samples, rows, own, stack_of_word)
        places = Chains(joined([c.firsts for c in chains]), joined([c.counts for c in chains]))
        expanded = expand(window, places, stack_of_word, self._redirects.stacks)
        self.longest_chain = max(self.longest_chain, expanded.longest)
        self.shortened_chains += expanded.shortened
        return expanded.window

    def _point_ips(
        self, window: Window, samples: Samples, rows: Ints, own: ProcessRedirects
    ) -> None:
        """Each gets its innermost frame."""
        if samples.ips is None or samples.ip_words is None:
            return
        stacks, words = self._redirects.stacks, samples.ip_words[rows]
        numbers = own.stacks_of(samples.ips[rows], True, samples.times[rows].take)
        named = (numbers != KEEP) & (words != NO_WORD)
        window.words[words[named]] = stacks.frames[stacks.firsts[numbers[named]]]


def _find_stacks(
    chains: Field, samples: Samples, rows: Ints, own: ProcessRedirects, stack_of_word: Ints
) -> None:
    counts = chains.counts[rows]
    words, ends = runs(chains.firsts[rows], counts), np.cumsum(counts)
    frames = chains.values.take(words).astype(np.int64, copy=False)

    def times_at(positions: Ints) -> Ints:
        return samples.times[rows[ends.searchsorted(positions, "right")]]

    numbers = own.stacks_of(frames, False, times_at)
    # A chain's first frame, and the first after the kernel's, is where the code was interrupted.
    ips = np.append((ends - counts)[counts > 0], np.flatnonzero(frames[:-1] == USER_CONTEXT) + 1)
    numbers[ips] = own.stacks_of(frames[ips], True, lambda some: times_at(ips[some]))
    stack_of_word[words] = numbers
