"""Cuts the call chains of samples at their markers.

Each segment lies in one memory, and begins with the address at which the code was interrupted.

    chain       KERNEL  k1 k2 k3   USER  u1 u2 u3 u4
    segments           [k1 k2 k3]       [u1 u2 u3 u4]
"""

from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.events import Layout
from jitinject.formats.perfdata.fields import misc_of
from jitinject.formats.perfdata.layouts import Context, Misc, Sample
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Ints, Mask, among
from jitinject.support.arrays.overlaps import backwards

CONTEXT_OF_MODE = np.array(
    [
        Context.USER,
        Context.KERNEL,
        Context.USER,
        Context.HYPERVISOR,
        Context.GUEST_KERNEL,
        Context.GUEST_USER,
        Context.USER,
        Context.USER,
    ]
)


class Segments(NamedTuple):
    sample: Ints
    context: Ints
    first: Ints
    """The word of the window at which it begins."""
    length: Ints

    def where(self, rows: Ints | Mask) -> "Segments":
        return Segments(*(column[rows] for column in self))

    def of(self, samples: Ints) -> "Segments":
        """Those of some samples, which are numbered anew. Each has its outermost segment first."""
        ends = self.sample.searchsorted(samples, "right")
        counts = ends - self.sample.searchsorted(samples)
        own = self.where(backwards(ends, counts))
        return own._replace(sample=np.repeat(np.arange(len(samples)), counts))


def segments_of(window: Window, layout: Layout, records: Ints) -> Segments:
    """Returns the segments of all samples in order. One without a sound chain has its IP alone."""
    starts = window.starts[records]
    ends = window.ends[records]
    samples = np.arange(len(records))
    modes = misc_of(window, records) & Misc.CPU_MODE
    ip = np.minimum(starts + 1 + layout.head.index(Sample.IP), ends - 1)
    only_ips = Segments(samples, CONTEXT_OF_MODE[modes], ip, np.ones_like(ip))
    if not layout.has(Sample.CALLCHAIN):
        return only_ips
    firsts = np.minimum(starts + len(layout.head) + 2, ends)
    lengths = window.words[firsts - 1].clip(0, ends - firsts)
    chains = _between_markers(window.words, firsts, firsts + lengths)
    others = only_ips.where(~among(samples, chains.sample))
    both = Segments(*map(np.concatenate, zip(chains, others, strict=True)))
    return both.where(np.argsort(both.first, kind="stable"))


def _between_markers(words: Ints, firsts: Ints, ends: Ints) -> Segments:
    """Cuts the chains from `firsts` to `ends` at their markers.

    As in perf, a chain begins as the user's, and an unknown marker spoils all of it.
    """
    markers = np.flatnonzero(words.view(words.dtype.str.replace("i", "u")) >= 2**64 + Context.LEAST)
    chains = firsts.searchsorted(markers, "right") - 1
    inside = (chains >= 0) & (markers < ends[chains])
    markers = markers[inside]
    chains = chains[inside]
    order = np.argsort(np.concatenate([firsts, markers + 1]), kind="stable")
    sample = np.concatenate([np.arange(len(firsts)), chains])[order]
    first = np.concatenate([firsts, markers + 1])[order]
    context = np.concatenate([np.full(len(firsts), Context.USER), words[markers]])[order]
    length = np.minimum(ends[sample], np.append(first[1:] - 1, len(words))) - first
    spoiled = sample[~among(context, np.sort(CONTEXT_OF_MODE))]
    segments = Segments(sample, context, first, length)
    return segments.where((length > 0) & ~among(sample, spoiled))
