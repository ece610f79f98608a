"""What the unwinder asks of a JVM's dump, in which our agent has described each frame."""

import re
from collections.abc import Callable
from enum import IntEnum
from importlib import import_module
from typing import Protocol

import numpy as np

from jitinject.formats.jitdump.code import Body
from jitinject.formats.jitdump.dump import Dump
from jitinject.machines.architecture import Architecture
from jitinject.machines.rules import UNKNOWN, Contribution, Ending, Rule, Stop
from jitinject.runtimes.jvm.frame_layout import FrameLayout
from jitinject.runtimes.jvm.interpreted import InterpretedMethods
from jitinject.support.arrays import Ints

_AGENT_HOOK = re.compile(rb"notify_?jvmti", re.IGNORECASE)
_RESUMES_VIRTUAL_THREAD = re.compile(rb"cont_(returnBarrier|thaw)|Cont thaw", re.IGNORECASE)


class CodeKind(IntEnum):
    """In a `jvm_frame` record."""

    STUB = 0
    COMPILED_METHOD = 1
    INTERPRETER = 2


class Frames(Protocol):
    """The module `frames` in the folder of each machine."""

    def method_rule(
        self, layout: FrameLayout, code: bytes, offset: int, stop: Stop, thorough: bool
    ) -> Rule: ...

    def stub_rule(
        self, layout: FrameLayout, name: bytes, code: bytes, offset: int, stop: Stop
    ) -> Rule: ...


class Interpreter(Protocol):
    """The class of that name in each module `interpreter`."""

    def rule_at(self, offset: int) -> Rule: ...


class HotSpotFrames:
    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        self._layouts: dict[int, FrameLayout] = {}
        self._interpreters: dict[int, Interpreter] = {}

    def rule_at(
        self,
        machine: Architecture,
        load: int,
        offset: int,
        stop: Stop,
        thorough: bool,
        body: Callable[[int], Body],
    ) -> Rule:
        layout = self._layout(load)
        is_method = layout.kind == CodeKind.COMPILED_METHOD and layout.frame_size > 0
        is_deoptimized = stop != Stop.INTERRUPTED and layout.is_deoptimized(offset)
        if is_method and (is_deoptimized or (stop == Stop.CALLED_METHOD and not thorough)):
            return layout.regular_rule(offset, machine.stack_pointer)
        name, code, *_ = body(load)
        if not code:
            return UNKNOWN
        folder = f"{__package__}.{machine.name}"
        if layout.kind == CodeKind.INTERPRETER:
            if load not in self._interpreters:
                kind = import_module(f"{folder}.interpreter").Interpreter
                self._interpreters[load] = kind(code, layout.slot)
            return self._interpreters[load].rule_at(offset)
        frames: Frames = import_module(f"{folder}.frames")
        if is_method:
            rule = frames.method_rule(layout, code, offset, stop, thorough)
        else:
            rule = _stub_rule(frames, layout, name, code, offset, stop)
        return rule._replace(is_agent_hook=True) if _AGENT_HOOK.search(name) else rule

    def interpreted(self, to_recorded_time: Callable[[Ints], Ints]) -> InterpretedMethods:
        return InterpretedMethods(self._dump, to_recorded_time)

    def _layout(self, load: int) -> FrameLayout:
        if load not in self._layouts:
            record = self._dump.jvm_frames(np.array([load]))[0].item()
            self._layouts[load] = FrameLayout(*record[-len(FrameLayout._fields) :])
        return self._layouts[load]


def _stub_rule(
    frames: Frames, layout: FrameLayout, name: bytes, code: bytes, offset: int, stop: Stop
) -> Rule:
    if _RESUMES_VIRTUAL_THREAD.search(name):
        # A return to this stub stands in for the callers, which are still in the heap.
        is_barrier = not offset and stop != Stop.INTERRUPTED
        shows = Contribution.NOTHING if is_barrier else Contribution.ADDRESS
        return Rule(shows=shows, ending=Ending.VIRTUAL_THREAD)
    rule = frames.stub_rule(layout, name, code, offset, stop)
    # At a safepoint, the "return address" is the instruction that polled.
    return rule._replace(caller=Stop.INTERRUPTED) if b"SafepointBlob" in name else rule
