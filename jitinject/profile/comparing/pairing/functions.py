"""Gathers what the runs of one program show of each function: its name, calls and lines.

All amounts are samples, scaled to the side that has fewer. So an amount is also the number of
samples that the other side can be expected to have, if the function is still there.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jitinject.profile.comparing.pairing.files import File, FileNumbers
from jitinject.profile.comparing.pairing.stems import Stem, stem_of
from jitinject.profile.profile import Profile
from jitinject.support.arrays import Array
from jitinject.support.arrays.tree import NO_NODE
from jitinject.symbols.frames import Code, Method

HOT = 10
"""Chance does not explain that a run lacks something of which so many samples are expected."""
NO_FILE = -1


class Family(NamedTuple):
    """Functions can only be the same if they have this in common."""

    stem: str
    binary: str
    file: int


Call = tuple[Family, bool]
"""The family of a function's neighbour in a stack, and whether that is the caller."""


@dataclass(eq=False)
class SampledFunction:
    """A function in all runs of one side."""

    method: Method
    parts: Stem
    family: Family
    samples: float = 0
    """With those of its callees."""
    calls: dict[Call, float] = field(default_factory=lambda: defaultdict(float))
    source: str = ""
    """The file of its `lines`. These are only gathered where the name has no path."""
    lines: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def is_hot(self) -> bool:
        return self.samples >= HOT

    @property
    def hot_calls(self) -> list[Call]:
        return [call for call, samples in self.calls.items() if samples >= HOT]

    @property
    def hot_lines(self) -> list[int]:
        return [line for line, samples in self.lines.items() if samples >= HOT]


class Version:
    """The repeats of one program. Their names are equal, except perhaps for the folders."""

    def __init__(self, runs: Sequence[Profile], files: FileNumbers, fewest_samples: int) -> None:
        self._functions: dict[tuple[Family, str], SampledFunction] = {}
        self._scale = fewest_samples / (sample_count(runs) or 1)
        self.of_methods = [self._add(run, files) for run in runs]
        """For each run, the function of each method."""
        self.functions = list(self._functions.values())

    def _add(self, run: Profile, files: FileNumbers) -> list[SampledFunction]:
        methods = run.frames.methods
        parts = [stem_of(method.name) for method in methods]
        below = run.tree.subtree_sums(run.samples.node)
        below = below * self._scale
        nodes = run.tree.outermost(np.arange(len(run.tree)), run.method_of_node)
        totals = np.bincount(run.method_of_node[nodes], below[nodes], len(methods)).tolist()
        numbers = files.of_run(_files(parts, totals))

        functions = []
        for method, own, total in zip(methods, parts, totals, strict=True):
            family = Family(own.stem, method.binary, numbers.get(own.path, NO_FILE))
            key = family, method.name.replace(own.path, "")
            if key not in self._functions:
                self._functions[key] = SampledFunction(method, own, family)
            self._functions[key].samples += total
            functions.append(self._functions[key])
        for caller, callee, samples in _calls(run, below):
            samples = min(samples, totals[caller], totals[callee])  # a recursion counts often
            functions[callee].calls[functions[caller].family, True] += samples
            functions[caller].calls[functions[callee].family, False] += samples
        _add_lines(run, below, functions)
        return functions


def sample_count(runs: Sequence[Profile]) -> int:
    return sum(len(run.samples.node) for run in runs)


def _files(parts: Sequence[Stem], totals: Sequence[float]) -> dict[str, File]:
    files: dict[str, File] = defaultdict(File)
    for own, total in zip(parts, totals, strict=True):
        if own.path:
            file = files[own.path]
            file.is_hot |= total >= HOT
            if not own.is_anonymous:
                file.names.add(own.stem)
                if total >= HOT:
                    file.hot_names.add(own.stem)
    return dict(files)


def _calls(run: Profile, below: Array) -> Iterator[tuple[int, int, float]]:
    """Yields the calls between source frames. The runtime's glue in between says nothing."""
    is_source = run.roles.is_source[run.tree.labels]
    callees = np.flatnonzero(is_source & (run.tree.parents != NO_NODE))
    callers = run.tree.nearest(is_source)[run.tree.parents[callees]]
    callees = callees[callers != NO_NODE]
    callers = callers[callers != NO_NODE]
    count = len(run.frames.methods)
    keys = run.method_of_node[callers].astype(np.int64) * count + run.method_of_node[callees]
    different, numbers = np.unique(keys, return_inverse=True)
    sums = np.bincount(numbers, below[callees])
    for key, samples in zip(different.tolist(), sums.tolist(), strict=True):
        caller, callee = divmod(key, count)
        if caller != callee:
            yield caller, callee, samples


def _add_lines(run: Profile, below: Array, functions: Sequence[SampledFunction]) -> None:
    """A function's source is the file of its hottest line."""
    rows = run.frames.rows
    sums = np.bincount(run.tree.labels, below, len(rows))
    has_no_path = np.array([not one.parts.path for one in functions], np.bool_)
    is_wanted = has_no_path[rows["method"]] & (rows["line"] > 0) & (rows["code"] <= Code.INLINED)
    wanted = np.flatnonzero(is_wanted)
    wanted = wanted[np.argsort(-sums[wanted], kind="stable")]
    places = rows[["method", "file", "line"]][wanted].tolist()
    for (method, file, line), samples in zip(places, sums[wanted].tolist(), strict=True):
        function = functions[method]
        name = run.frames.files[file].rpartition("/")[2]
        function.source = function.source or name
        if function.source == name:
            function.lines[line] += samples
