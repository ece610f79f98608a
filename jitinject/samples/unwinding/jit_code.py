"""The rules for the code that one dump or perf map describes."""

from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np

from elfgen import TEXT_OFFSET, Function, Target
from elfgen.unwind import frames_of
from jitinject import runtimes
from jitinject.formats.jitdump.code import Body, CodeFile
from jitinject.machines.architecture import Architecture, Text
from jitinject.machines.dwarf_reader import NONSENSE
from jitinject.machines.rules import Rule, Stop
from jitinject.runtimes.runtime import OwnFrames
from jitinject.samples.unwinding import call_frames

BODIES_KEPT = 2048
LONGEST_LABEL = 200
TRAMPOLINE_SIZE = 64
"""Code this small is traced to its end. CPython's tables for such code are inexact."""


class JitCode:
    def __init__(self, file: CodeFile, machine: Architecture) -> None:
        self._file = file
        self._machine = machine
        self.body = lru_cache(BODIES_KEPT)(self._read_body)
        self._tracer = lru_cache(BODIES_KEPT)(
            lambda load: machine.tracer(self.body(load).code or b"")
        )

    @cached_property
    def own_frames(self) -> OwnFrames | None:
        return runtimes.own_frames(self._file)

    def rule_at(self, load: int, offset: int, stop: Stop, thorough: bool) -> Rule:
        """By its runtime; else by the dump's unwind table; else by the frame pointer, as a rule."""
        if self.own_frames:
            return self.own_frames.rule_at(self._machine, load, offset, stop, thorough, self.body)
        tracer = self._tracer(load)
        rule = tracer.by_return(offset) if len(tracer.code) <= TRAMPOLINE_SIZE else None
        if not rule and thorough:
            return tracer.guess(offset, stop, thorough)
        rule = rule or self._rule_in_table(load, offset - (stop != Stop.INTERRUPTED))
        if not rule and (stop != Stop.INTERRUPTED or not tracer.code):
            return self._machine.by_frame_pointer
        rule = rule or tracer.by_frame_pointer(offset) or tracer.guess(offset, stop, thorough)
        return rule._replace(or_frame_pointer=True, is_guess=stop == Stop.INTERRUPTED)

    def size(self, load: int) -> int:
        return int(self._file.sizes[load])

    def _rule_in_table(self, load: int, offset: int) -> Rule | None:
        if not (table := self.body(load).eh_frame):
            return None
        address = TEXT_OFFSET + offset
        layouts = Target(self._machine.elf_machine).layouts
        for frame in frames_of(Function(b"", self.size(load), eh_frame=table), layouts):
            if 0 <= address - frame.start < frame.size:
                with suppress(*NONSENSE):
                    common = call_frames.parse_common(frame.common)
                    program, start = frame.rules, frame.start
                    return call_frames.rule_at(self._machine, common, program, start, address)[0]
        return None

    def _read_body(self, load: int) -> Body:
        return self._file.bodies(np.array([load]))[0]._replace(debug_info=b"")


class LoadedCode:
    def __init__(self, file: JitCode, load: int) -> None:
        self._file = file
        self._load = load
        self.is_patched = file.own_frames is not None

    def rule_at(self, offset: int, stop: Stop, thorough: bool) -> Rule:
        return self._file.rule_at(self._load, offset, stop, thorough)

    def text_at(self, offset: int) -> Text | None:
        code = self._file.body(self._load).code
        return Text(code, 0) if code else None

    def function_at(self, offset: int) -> range:
        return range(self._file.size(self._load))

    def label(self, offset: int) -> str:
        return self._file.body(self._load).name[:LONGEST_LABEL].decode(errors="replace")
