"""The rules for the code that one dump or perf map describes."""

import re
from contextlib import suppress
from enum import IntEnum
from functools import cached_property, lru_cache

import numpy as np

from elfgen import TEXT_OFFSET, Function, Machine, Target
from elfgen.unwind import frames_of
from jitinject.formats.jitdump.code import Body, CodeFile
from jitinject.formats.jitdump.dump import Dump
from jitinject.machines import rules
from jitinject.machines.dwarf_reader import NONSENSE
from jitinject.machines.rules import Rule, Stop
from jitinject.machines.x86_64 import tracing
from jitinject.machines.x86_64.calls import Text
from jitinject.machines.x86_64.tracing import Tracer
from jitinject.runtimes.jvm import frames as hotspot_code
from jitinject.runtimes.jvm.frames import FrameLayout
from jitinject.runtimes.jvm.interpreter import Interpreter
from jitinject.samples.unwinding import call_frames

BODIES_KEPT = 2048
LONGEST_LABEL = 200
TRAMPOLINE_SIZE = 64
"""Code this small is traced to its end. CPython's tables for such code are inexact."""
TRACED = 24
"""Enough to get through a prologue or an epilogue."""
_BUILDS_A_FRAME = re.compile(rb"\x55")
"""push rbp. Other code may have no frame, or build one only where it needs it."""
_AGENT_HOOK = re.compile(rb"notify_?jvmti", re.IGNORECASE)
_X86_64 = Target(Machine.X86_64).layouts


class CodeKind(IntEnum):
    """In a `jvm_frame` record."""

    STUB = 0
    COMPILED_METHOD = 1
    INTERPRETER = 2


class JitCode:
    def __init__(self, file: CodeFile) -> None:
        self._file = file
        self._layouts: dict[int, FrameLayout] = {}
        self._interpreters: dict[int, Interpreter] = {}
        self.body = lru_cache(BODIES_KEPT)(self._read_body)
        self._tracer = lru_cache(BODIES_KEPT)(lambda load: Tracer(self.body(load).code or b""))

    @cached_property
    def has_frame_sizes(self) -> bool:
        return isinstance(self._file, Dump) and len(self._file.index.jvm_frames) > 0

    def rule_at(self, load: int, offset: int, stop: Stop, thorough: bool) -> Rule:
        if not self.has_frame_sizes:
            return self._general_rule(load, offset, stop, thorough)
        layout = self._layout(load)
        is_method = layout.kind == CodeKind.COMPILED_METHOD and layout.frame_size > 0
        if is_method and stop == Stop.CALLED_JAVA and not thorough:
            return hotspot_code.regular_rule(layout, offset)
        name, code, _, _ = self.body(load)
        if not code:
            return rules.UNKNOWN
        if layout.kind == CodeKind.INTERPRETER:
            if load not in self._interpreters:
                self._interpreters[load] = Interpreter(code, layout.slot)
            return self._interpreters[load].rule_at(offset)
        if is_method:
            rule = hotspot_code.method_rule(layout, code, offset, stop, thorough)
        else:
            rule = hotspot_code.stub_rule(layout, name, code, offset, stop)
        return rule._replace(is_agent_hook=True) if _AGENT_HOOK.search(name) else rule

    def _general_rule(self, load: int, offset: int, stop: Stop, thorough: bool) -> Rule:
        """By the dump's unwind table, or else by the frame pointer, which most JITs keep."""
        body = self.body(load)
        code = body.code or b""
        is_small = len(code) <= TRAMPOLINE_SIZE
        if is_small and (rule := tracing.rule_by_return(code, offset, TRACED)):
            return rule._replace(or_frame_pointer=True, is_guess=stop == Stop.INTERRUPTED)
        if thorough:
            return self._tracer(load).guess(offset, stop, thorough)
        size = int(self._file.sizes[load])
        if rule := _rule_in_table(body, size, offset - (stop != Stop.INTERRUPTED)):
            return rule._replace(or_frame_pointer=True, is_guess=stop == Stop.INTERRUPTED)
        if stop != Stop.INTERRUPTED or not code:
            return rules.FRAME_POINTER
        if _BUILDS_A_FRAME.match(code) and (
            rule := tracing.rule_by_frame_pointer(code, offset, TRACED)
        ):
            return rule._replace(or_frame_pointer=True, is_guess=True)
        return self._tracer(load).guess(offset, stop, thorough)._replace(or_frame_pointer=True)

    def size(self, load: int) -> int:
        return int(self._file.sizes[load])

    def _layout(self, load: int) -> FrameLayout:
        if load not in self._layouts:
            assert isinstance(self._file, Dump)
            record = self._file.jvm_frames(np.array([load]))[0].item()
            self._layouts[load] = FrameLayout(*record[-len(FrameLayout._fields) :])
        return self._layouts[load]

    def _read_body(self, load: int) -> Body:
        return self._file.bodies(np.array([load]))[0]._replace(debug_info=b"")


class LoadedCode:
    """A load at its address in a process."""

    def __init__(self, file: JitCode, load: int, start: int) -> None:
        self._file = file
        self._load = load
        self._start = start
        self.is_patched = file.has_frame_sizes

    def rule_at(self, address: int, stop: Stop, thorough: bool) -> Rule:
        return self._file.rule_at(self._load, address - self._start, stop, thorough)

    def text_at(self, address: int) -> Text | None:
        code = self._file.body(self._load).code
        return Text(code, self._start) if code else None

    def function_at(self, address: int) -> range:
        return range(self._start, self._start + self._file.size(self._load))

    def label(self, address: int) -> str:
        return self._file.body(self._load).name[:LONGEST_LABEL].decode(errors="replace")


def _rule_in_table(body: Body, size: int, offset: int) -> Rule | None:
    if not body.eh_frame:
        return None
    address = TEXT_OFFSET + offset
    for frame in frames_of(Function(body.name, size, eh_frame=body.eh_frame), _X86_64):
        if 0 <= address - frame.start < frame.size:
            with suppress(*NONSENSE):
                common = call_frames.parse_common(frame.common)
                return call_frames.rule_at(common, frame.rules, frame.start, address)[0]
    return None
