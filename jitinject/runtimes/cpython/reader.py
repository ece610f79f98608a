"""Gives each sample of a Python process its frames.

The sample says where: each of the interpreter's native frames has its instruction in a register.
The readings say who called, and what lies beyond the copy of the stack.
"""

import time
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import islice, takewhile
from operator import eq

from jitinject.formats.read_frames import NONE, FrameLog
from jitinject.runtimes.cpython.callers import Callers
from jitinject.runtimes.cpython.code_objects import CodeObjects, Types
from jitinject.runtimes.cpython.interpreter import EVAL, Interpreter, Stack
from jitinject.runtimes.cpython.layouts import TABLE_SIZE, Layout, layout_for
from jitinject.runtimes.cpython.lookout import Lookout
from jitinject.runtimes.cpython.threads import Segment, Threads
from jitinject.runtimes.reading import Loaded, NativeFrame, Reader, Seen, Subject
from jitinject.support.errors import Unavailable

GAP = "[stack gap: Python's frames unknown]"
GIL = "[waiting for the GIL]"
VERSION_310 = 0x030A00F0
"""It is the first with `Py_Is`, and the last without `Py_Version`."""
TRIES = 3
ANCHOR_VOTES = 1000
LOOKS_FOR_A_MISS = 2
MOST_LOOKS_OWED = 200
LIST_INTERVAL = 3_000_000
"""Nanoseconds for each ten threads. It is ten times as long for a thread that has frames."""
MOST_THREADS = 20_000


def reader_for(subject: Subject, binary: Loaded, log: FrameLog) -> Reader | None:
    if not (runtime := binary.symbol(b"_PyRuntime")) or not (main := binary.symbol(EVAL)):
        return None
    if not (table := subject.read(runtime.start, TABLE_SIZE)):
        raise Unavailable("")  # It has ended, or we may not read it.
    version = VERSION_310 if binary.symbol(b"Py_Is") else 0
    if known := binary.symbol(b"Py_Version"):
        version = int.from_bytes(subject.read(known.start, 8), "little")
    layout = layout_for(version, table)
    names = b"PyCode_Type", b"PyUnicode_Type", b"PyBytes_Type"
    types = Types._make((binary.symbol(name) or range(0)).start for name in names)
    codes = CodeObjects(subject, layout, types, log)
    return PythonReader(subject, layout, runtime, Interpreter(binary, main), codes, log)


@dataclass
class _Thread:
    listed: int = -1
    pthread: int = 0
    base: int = 0
    """Depths in the C stack count from here, so that threads can learn from each other."""
    now: list[Segment] = field(default_factory=list)
    before: list[Segment] = field(default_factory=list)


class PythonReader:
    can_wait = True

    def __init__(
        self,
        subject: Subject,
        layout: Layout,
        runtime: range,
        interpreter: Interpreter,
        codes: CodeObjects,
        log: FrameLog,
    ) -> None:
        self._layout = layout
        self._runtime = runtime
        self._interpreter = interpreter
        self._log = log
        self._lookout = Lookout(layout)
        self._callers = Callers(log, self._lookout)
        self._anchors: Counter[int] = Counter()
        """Their places, from the end of the interpreter's native frame."""
        self._begin(subject, codes)

    def _begin(self, subject: Subject, codes: CodeObjects) -> None:
        self._subject = subject
        self._codes = codes
        self._states = Threads(subject, self._layout, self._runtime.start, codes)
        self._threads: dict[int, _Thread] = {}
        self._busy: list[_Thread] = []
        self._looks_owed = 0
        self._listed = 0

    def forked(self, child: Subject) -> "PythonReader":
        own = copy(self)
        own._begin(child, self._codes.forked(child))
        return own

    def take(self, samples: Sequence[Seen]) -> None:
        self._codes.round += 1
        if len(self._threads) > MOST_THREADS:
            self._threads.clear()
        found = ((one, self._interpreter.stack_of(one, self._subject)) for one in samples)
        stacks = [(one, stack) for one, stack in found if stack and (stack.frames or stack.reach)]
        latest = {one.tid: one for one, _ in stacks}
        for sample in latest.values():
            self._look_for(sample)
        self._busy = [self._threads[tid] for tid in latest] or self._busy
        misses = self._callers.misses
        for sample, stack in stacks:
            self._log_sample(sample, stack, self._threads[sample.tid])
        owed = self._looks_owed + LOOKS_FOR_A_MISS * (self._callers.misses - misses)
        self._looks_owed = min(owed, MOST_LOOKS_OWED)

    def look_again(self) -> bool:
        if not self._looks_owed or not self._lookout.wants_any:
            return False
        self._looks_owed -= 1
        thread = self._busy[self._looks_owed % len(self._busy)]
        if last := thread.now or thread.before:
            for segment in self._lookout.look(self._states, thread.pthread, last):
                self._callers.note_innermost(segment, thread.base)
        return True

    def _look_for(self, sample: Seen) -> None:
        """The threads are listed again for a new one, and now and then for a new interpreter."""
        is_new = sample.tid not in self._threads
        thread = self._threads.setdefault(sample.tid, _Thread())
        pause = LIST_INTERVAL * (1 + len(self._threads) // 10) * (10 if thread.now else 1)
        if sample.time > self._listed + (0 if is_new else pause):
            self._states.list_anew()
            self._listed = time.monotonic_ns()
        if thread.listed != self._listed:
            thread.listed = self._listed
            thread.pthread, thread.base = self._states.owner_of(sample.stack_pointer)
        self._look(thread)

    def _look(self, thread: _Thread) -> None:
        for _ in range(TRIES):
            if segments := self._states.segments(thread.pthread):
                break
        self._callers.note(segments, thread.now, thread.base)
        thread.before, thread.now = thread.now, segments

    def _log_sample(self, sample: Seen, stack: Stack, thread: _Thread) -> None:
        log = self._log
        link = NONE
        beyond = (
            [] if stack.reach is None else [one for one in thread.now if one.anchor >= stack.reach]
        )
        is_cut = (stack.reach or 0) > sample.stack_pointer + len(sample.state.stack)
        for segment in beyond:
            is_sure = sample.is_wait or (is_cut and segment is not thread.now[-1])
            path = self._whole(segment) if is_sure else self._steady_part(thread, segment.anchor)
            link = log.link(link, segment.anchor, path)
        for frame in reversed(stack.frames):
            link = self._linked(link, frame, sample, thread, stack)
        if link != NONE and self._waits_for_the_gil(sample, stack):
            pointer = stack.frames[0].start if stack.frames else thread.now[-1].anchor
            link = log.link(link, pointer, log.path(NONE, log.line(GIL)))
        is_whole = bool(beyond) or stack.reach is None
        log.sample(sample.time, sample.tid, link, stack.floor, is_whole)

    def _linked(
        self, link: int, frame: NativeFrame, sample: Seen, thread: _Thread, stack: Stack
    ) -> int:
        """Adds the segment that a native frame runs."""
        log = self._log
        anchor = self._anchor_of(frame, thread)
        is_running = sample.is_running(frame)
        inherited = stack.frames[1].registers if is_running and stack.frames[1:] else ()
        position = self._interpreter.position(frame, sample, self._codes, inherited)
        if not position:
            known = self._callers.of_frame(frame.registers, anchor - thread.base)
            if known is None or sample.is_wait:
                return log.link(link, frame.start, self._by_readings(thread, anchor, sample))
            is_returning = stack.is_returning and frame is stack.frames[0]
            path = known if is_returning else log.path(known, log.line(GAP))
            return log.link(link, frame.start, path)
        code, line = position
        callers, promise = NONE, NONE
        if self._layout.minor > 10:  # Before, each call had a native frame.
            known, promise = self._callers.of(code, line, anchor - thread.base)
            callers = self._steady_part(thread, anchor) if known is None else known
        link = log.link(link, frame.start, callers, promise)
        return log.link(link, frame.start, log.path(NONE, line))

    def _anchor_of(self, frame: NativeFrame, thread: _Thread) -> int:
        """It has one place in all such frames. The readings vote, since they come late."""
        votes = self._anchors
        if votes.total() < ANCHOR_VOTES:
            anchors = (one.anchor for one in thread.now)
            votes.update(one - frame.end for one in anchors if frame.start <= one < frame.end)
        return frame.end + max(votes, key=votes.__getitem__, default=0)

    def _by_readings(self, thread: _Thread, anchor: int, sample: Seen) -> int:
        """For a native frame whose registers are no help."""
        now = next((one for one in thread.now if one.anchor == anchor), None)
        if now and (sample.is_wait or now in thread.before):
            return self._whole(now)
        return self._steady_part(thread, anchor)

    def _steady_part(self, thread: _Thread, anchor: int) -> int:
        """Returns the callers that a segment had both before and after the sample, and a gap."""
        now, before = (
            next((one.frames for one in segments if one.anchor == anchor), [])
            for segments in (thread.now, thread.before)
        )
        common = [
            frame
            for frame, _ in takewhile(lambda two: eq(*two), zip(now[:-1], before, strict=False))
        ]
        steady = self._whole(Segment(anchor, common, []))
        for (code, _), (other, _) in islice(
            zip(now, before, strict=False), len(common), len(common) + 1
        ):
            if code is other:  # at another line
                steady = self._log.path(steady, self._log.line(code.function[0]))
        return self._log.path(steady, self._log.line(GAP))

    def _whole(self, segment: Segment) -> int:
        path = NONE
        for _, line in segment.frames:
            path = self._log.path(path, line)
        return path

    def _waits_for_the_gil(self, sample: Seen, stack: Stack) -> bool:
        """It is the only lock of the C library that lies in the runtime's own structures."""
        if not sample.argument or stack.is_in_runtime or self._layout.is_free_threaded:
            return False
        size = self._layout.interpreter_size
        own = (range(start, start + size) for start in self._states.interpreters)
        return any(sample.argument in one for one in (self._runtime, *own))
