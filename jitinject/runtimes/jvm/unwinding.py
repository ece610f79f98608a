"""What the unwinder asks of a JVM's dump, in which our agent has described each frame."""

import re
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from jitinject.formats.jitdump.code import Body
from jitinject.formats.jitdump.dump import Dump
from jitinject.machines.rules import UNKNOWN, Rule, Stop
from jitinject.runtimes.jvm import frames
from jitinject.runtimes.jvm.frames import FrameLayout
from jitinject.runtimes.jvm.interpreted import InterpretedMethods
from jitinject.runtimes.jvm.interpreter import Interpreter
from jitinject.support.arrays import Ints

_AGENT_HOOK = re.compile(rb"notify_?jvmti", re.IGNORECASE)


class CodeKind(IntEnum):
    """In a `jvm_frame` record."""

    STUB = 0
    COMPILED_METHOD = 1
    INTERPRETER = 2


class HotSpotFrames:
    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        self._layouts: dict[int, FrameLayout] = {}
        self._interpreters: dict[int, Interpreter] = {}

    def rule_at(
        self, load: int, offset: int, stop: Stop, thorough: bool, body: Callable[[int], Body]
    ) -> Rule:
        layout = self._layout(load)
        is_method = layout.kind == CodeKind.COMPILED_METHOD and layout.frame_size > 0
        if is_method and stop == Stop.CALLED_METHOD and not thorough:
            return frames.regular_rule(layout, offset)
        name, code, *_ = body(load)
        if not code:
            return UNKNOWN
        if layout.kind == CodeKind.INTERPRETER:
            if load not in self._interpreters:
                self._interpreters[load] = Interpreter(code, layout.slot)
            return self._interpreters[load].rule_at(offset)
        if is_method:
            rule = frames.method_rule(layout, code, offset, stop, thorough)
        else:
            rule = frames.stub_rule(layout, name, code, offset, stop)
        return rule._replace(is_agent_hook=True) if _AGENT_HOOK.search(name) else rule

    def interpreted(self, to_recorded_time: Callable[[Ints], Ints]) -> InterpretedMethods:
        return InterpretedMethods(self._dump, to_recorded_time)

    def _layout(self, load: int) -> FrameLayout:
        if load not in self._layouts:
            record = self._dump.jvm_frames(np.array([load]))[0].item()
            self._layouts[load] = FrameLayout(*record[-len(FrameLayout._fields) :])
        return self._layouts[load]
