"""Finds out what each frame and each sample is to the reader: the program's own, or the runtime's.

A *source frame* is a method of the program's own language, or native code whose source is at hand.
All else is machinery, libraries or the kernel. Each runtime says what its machinery is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from jitinject import runtimes
from jitinject.formats.perfdata.notes import NOT_SAMPLED, NOT_SAMPLED_PID
from jitinject.formats.perfdata.wait_marks import State
from jitinject.runtimes.machinery import Machinery, Work
from jitinject.samples.table import SampleTable
from jitinject.samples.threads import Thread
from jitinject.support.arrays import Array, Mask
from jitinject.support.arrays.tree import NO_NODE, Tree
from jitinject.symbols.frames import NOWHERE, UNNAMED_JIT_CODE, Code, FrameTable

NAMES_ASKED = 500
LENGTH_ASKED = 4096


class Activity(IntEnum):
    """What a sample's thread was busy with."""

    PROGRAM = 0
    GARBAGE_COLLECTION = 1
    JIT_COMPILATION = 2
    KERNEL = 3


class Heading(IntEnum):
    """Where a stack without a source frame is shown."""

    NONE = 0
    GARBAGE_COLLECTION = 1
    JIT_COMPILATION = 2
    KERNEL = 3
    RUNTIME = 4
    NATIVE = 5
    UNKNOWN_WAIT = 6
    UNKNOWN_CALLERS = 7
    NOT_SAMPLED = 8


HEADINGS = (
    "",
    "[garbage collection]",
    "[JIT compilation]",
    "[kernel]",
    "[runtime and start-up]",
    "[programs without JIT code]",
    "[waits without a stack]",
    "[callers unknown]",
    NOT_SAMPLED,
)


class Roles:
    def __init__(
        self,
        frames: FrameTable,
        tree: Tree,
        samples: SampleTable,
        threads: Sequence[Thread],
        own_native: Collection[tuple[str, str]],
    ) -> None:
        self._frames = frames
        self._tree = tree
        self._samples = samples
        self._threads = threads
        self._is_jit = frames.rows["code"] <= Code.INLINED

        methods_of = self._methods_by_process()
        self.machinery = {pid: self._machinery_of(own) for pid, own in methods_of.items()}
        """That of the runtimes in each process."""
        self.process_of_method = {one: pid for pid, own in methods_of.items() for one in own}
        is_machinery = np.zeros(len(frames.methods), np.bool_)
        for pid, own in methods_of.items():
            for machinery in self.machinery[pid]:
                names = (frames.methods[number].name[:LENGTH_ASKED] for number in own)
                is_machinery[own] |= [bool(machinery.code.search(name)) for name in names]
        is_note = np.array([is_a_note(method.name) for method in frames.methods])
        self._notes = self._is_jit & is_note[frames.rows["method"]]
        self.is_source: Mask = self._is_jit & ~is_machinery[frames.rows["method"]]
        """For each frame. Code without a name and notes on a stack stay in sight too."""
        if own_native:
            places = frames.rows[["method", "file"]].tolist()
            pairs = ((frames.methods[method].binary, frames.files[file]) for method, file in places)
            self.is_source |= [pair in own_native for pair in pairs]
        self.has_source = bool((self.is_source & ~self._notes).any())
        self.is_source |= self._notes | frames.of_method(UNNAMED_JIT_CODE)

    @cached_property
    def source_nodes(self) -> Array:
        """For each sample, the node of its innermost source frame, or `NO_NODE`."""
        is_source = self.is_source & ~self._notes
        nodes: Array = self._tree.nearest(is_source[self._tree.labels])[self._samples.node]
        return nodes

    @cached_property
    def activities(self) -> Array:
        """The `Activity` of each sample."""
        in_kernel = self._frames.rows["code"] == Code.KERNEL
        found = np.where(in_kernel[self._innermost], Activity.KERNEL, Activity.PROGRAM)
        present = {machinery for own in self.machinery.values() for machinery in own}
        found[self._doing([one.compiler for one in present])] = Activity.JIT_COMPILATION
        found[self._doing([one.collector for one in present])] = Activity.GARBAGE_COLLECTION
        return found.astype(np.uint8)

    @cached_property
    def headings(self) -> Array:
        """The `Heading` of each sample."""
        samples = self._samples
        with_runtime = {one.process for one in self._threads if self.machinery.get(one.pid)}
        has_runtime = np.array([one.process in with_runtime for one in self._threads])
        found = np.where(has_runtime, Heading.RUNTIME, Heading.NATIVE).astype(np.uint8)
        found = found[samples.thread]
        outside_kernel = self._frames.rows["code"] != Code.KERNEL
        found[self._tree.path_sums(outside_kernel[self._tree.labels])[samples.node] == 0] = (
            Heading.KERNEL
        )
        is_unfinished = self._tree.path_sums(self._notes[self._tree.labels])[samples.node] > 0
        found[is_unfinished & (found == Heading.RUNTIME)] = Heading.UNKNOWN_CALLERS
        found[self.activities == Activity.GARBAGE_COLLECTION] = Heading.GARBAGE_COLLECTION
        found[self.activities == Activity.JIT_COMPILATION] = Heading.JIT_COMPILATION
        nowhere = self._frames.of_method(NOWHERE)[self._innermost]
        found[nowhere & (samples.state != State.RUNNING)] = Heading.UNKNOWN_WAIT
        is_made_up = np.array([one.pid == NOT_SAMPLED_PID for one in self._threads])
        found[is_made_up[samples.thread]] = Heading.NOT_SAMPLED
        found[self.source_nodes != NO_NODE] = Heading.NONE
        return found

    @cached_property
    def _innermost(self) -> Array:
        frames: Array = self._tree.labels[self._samples.node]
        return frames

    def _doing(self, work: Sequence[Work]) -> Mask:
        """Says which samples have one of the work's functions on their stack, or its thread."""
        functions = any_of(one.functions for one in work)
        threads = any_of(one.threads for one in work)
        does_it = [bool(one.binary and functions.match(one.name)) for one in self._frames.methods]
        of_frames = np.array(does_it)[self._frames.rows["method"]]
        on_stack = self._tree.path_sums(of_frames[self._tree.labels]) > 0
        in_thread = np.array([bool(threads.match(thread.name)) for thread in self._threads])
        doing: Mask = on_stack[self._samples.node] | in_thread[self._samples.thread]
        return doing

    def _methods_by_process(self) -> dict[int, list[int]]:
        """Gives each method to one of the processes that ran it."""
        thread_at = np.full(len(self._tree), -1, np.int32)
        thread_at[self._samples.node] = self._samples.thread
        node_of_method = np.empty(len(self._frames.methods), np.int32)
        method_of_frame = self._frames.rows["method"]
        node_of_method[method_of_frame[self._tree.labels]] = np.arange(len(self._tree))
        sampled = np.flatnonzero(thread_at >= 0)
        # The first sampled node from a node on lies below it.
        threads = thread_at[sampled[sampled.searchsorted(node_of_method)]]
        methods_of = defaultdict(list)
        for method, thread in enumerate(threads.tolist()):
            methods_of[self._threads[thread].pid].append(method)
        return methods_of

    def _machinery_of(self, numbers: Sequence[int]) -> list[Machinery]:
        """A runtime gives itself away by the names of its code, or by its binaries."""
        methods = [self._frames.methods[number] for number in numbers]
        names = [one.name for one in methods if not one.binary]
        asked = names[:: len(names) // NAMES_ASKED + 1]
        binaries = {f"/{one.binary}".encode() for one in methods}
        found = (runtimes.writer_of_names(map(str.encode, asked)), runtimes.running_in(binaries))
        return [one.machinery for one in dict.fromkeys(found) if one]


def is_a_note(name: str) -> bool:
    """Says whether a frame of JIT code is one that only tells why its stack ends, or has a gap."""
    return name.startswith("[stack ")


def any_of(patterns: Iterable[re.Pattern[str]]) -> re.Pattern[str]:
    return re.compile("|".join(one.pattern for one in patterns) or "(?!)")
