"""Puts what a trace knows back into the samples, whenever the rewrite reads a window.

A sample with a copied stack gets its call chain, and that of a wait gets its duration. The records
stay the same ones, so all that is known about the recording's side band still holds.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from jitinject.codemap.code_map import CodeMap
from jitinject.formats.perfdata.copied_samples import copied_samples, declaring_chains, with_chains
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.splice import NewRecords
from jitinject.formats.perfdata.survey import Extent, Survey
from jitinject.formats.perfdata.wait_samples import WaitSamples
from jitinject.formats.perfdata.walk import Window
from jitinject.rewriting.synthetic_code import addresses_of, with_synthetic_code
from jitinject.samples.locations import unlabelled
from jitinject.samples.table import NO_RECORD
from jitinject.samples.trace import Trace
from jitinject.support.arrays import Array, Ints, joined
from jitinject.support.arrays.tree import NO_NODE, NUMBER, paths_upwards


def replayed(code: CodeMap, trace: Trace, keeps_ips: bool) -> tuple[CodeMap, NewRecords | None]:
    """Also returns samples for the waits that had none.

    Without `keeps_ips`, a sample in an interpreter gets the address of its line.
    """
    replay = _Replay(code.survey, trace, keeps_ips)
    survey = copy(code.survey)
    survey.recording, survey.edit = replay.recording, replay.edited
    new = None
    if trace.waits and replay.wait_samples:
        waits = trace.waits.without_stack
        waits = waits[np.isin(waits["pid"], list(code.pids))] if code.pids else waits
        if records := replay.wait_samples.without_stack(waits, survey.recording):
            new = waits["time"], records
    return replace(with_synthetic_code(code, trace), survey=survey), new


class _Replay:
    def __init__(self, survey: Survey, trace: Trace, keeps_ips: bool) -> None:
        self._waits = trace.waits
        self._keeps_ips = keeps_ips
        self.wait_samples = trace.waits and WaitSamples(survey.recording, trace.waits.event)
        self._timed = self.wait_samples.recording if self.wait_samples else survey.recording
        self._stacks = _UserStacks(trace, survey.samples) if trace.is_unwound else None
        self.recording = declaring_chains(self._timed) if trace.is_unwound else self._timed

    def edited(self, window: Window, extent: Extent) -> Window:
        numbers = window.sample_numbers(extent.first_sample)
        if self._waits and self.wait_samples:
            records = np.flatnonzero(window.types == Record.SAMPLE)
            rows, waits = self._waits.among(numbers[records])
            window = self.wait_samples.timed(window, records[rows], waits)
        if not self._stacks or not (samples := copied_samples(window, self._timed.events)):
            return window
        frames, depths, ips = self._stacks.of(numbers[samples.records])
        firsts = np.cumsum(depths) - depths
        rows = np.flatnonzero(depths)
        rows = rows[frames[firsts[rows]] != ips[rows]]  # in an interpreter
        if self._keeps_ips:
            frames = np.insert(frames, firsts[rows], ips[rows])
            depths[rows] += 1
        else:
            rows = rows[
                (samples.ip_words[rows] > 0) & (window.words[samples.ip_words[rows]] == ips[rows])
            ]
            window.words[samples.ip_words[rows]] = frames[firsts[rows]]
        return with_chains(window, samples, frames, depths)


class _UserStacks:
    """The frames outside the kernel, of all parts of a trace, as one forest."""

    def __init__(self, trace: Trace, sample_count: int) -> None:
        self._nodes = np.full(sample_count, NO_NODE, NUMBER)
        self._real = np.append(trace.locations["address"], 0)
        self._addresses = addresses_of(trace.locations)
        is_users = trace.locations["memory"] >= 0
        locations, parents, depths = [], [], []
        first = 0
        for tree, samples, numbers in trace.parts:
            own = unlabelled(tree.labels)[0]
            nodes = tree.nearest(is_users[own])[samples.node]
            rows = (numbers != NO_RECORD) & (nodes != NO_NODE)
            self._nodes[numbers[rows]] = first + nodes[rows]
            locations.append(own)
            parents.append(first + tree.parents)
            depths.append(tree.depths)
            first += len(tree)
        self._locations, self._parents, self._depths = (
            joined([*column, np.zeros(1, NUMBER)]) for column in (locations, parents, depths)
        )

    def of(self, samples: Ints) -> tuple[Ints, Ints, Ints]:
        """Returns their frames end to end, innermost first; how many each has; and its real IP."""
        nodes: Array = self._nodes[samples]
        depths = np.where(nodes == NO_NODE, 0, self._depths[nodes].astype(np.int64) + 1)
        ips = self._real[self._locations[nodes]]
        path = paths_upwards(nodes, self._parents, depths)
        return self._addresses[self._locations[path]], depths, ips
