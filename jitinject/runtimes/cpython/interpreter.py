"""Finds the interpreter's frames among the native ones, and the instruction that each is at.

Each build keeps its instruction pointer in one of the preserved registers. Which one is learned
from the samples: it is the one that points into bytecode most often.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple, cast

from jitinject.runtimes.cpython.code_objects import PAGE, SHIMS, Code, CodeObjects
from jitinject.runtimes.cpython.line_tables import UNIT
from jitinject.runtimes.reading import Loaded, NativeFrame, Seen, Subject

EVAL = b"_PyEval_EvalFrameDefault"
VOTES_NEEDED = 40
"""By which one register must lead."""
MOST_VOTES = 2000
SEARCHES = 3
"""After so many in vain, a register is taken to have another use at that place in the code."""
LATE = 500_000_000
"""Nanoseconds after a sample. Code that is first read later may not be the one that it ran."""

_CASES = b"_TAIL_CALL_"
"""In some builds, each instruction is a function that the interpreter jumps to."""
_GREENLET = re.compile(rb"/_greenlet[^/]*$")

Position = tuple[Code, int]
"""With the line in the log."""


class Stack(NamedTuple):
    frames: list[NativeFrame]
    """The interpreter's, from the innermost outwards."""
    reach: int | None
    """The address up to which the stack was followed; None if that is all of it."""
    floor: int
    """Where a greenlet's stack begins; 0 for any other."""
    is_in_runtime: bool
    is_returning: bool
    """Whether the innermost frame is only clearing up after a function."""


class Interpreter:
    def __init__(self, binary: Loaded, main: range) -> None:
        self._binary = binary
        self._main = main
        self._parts = list(binary.symbols(EVAL).values())
        self._cases = list(binary.symbols(_CASES).values())
        self._clearing = binary.symbol(b"_PyEval_FrameClearAndPop") or range(0)
        self._kinds: dict[int, tuple[bool, bool]] = {}
        self._in_vain: Counter[tuple[int, int]] = Counter()
        self._votes = cast(Counter[int], binary.shared.setdefault("votes", Counter()))

    def stack_of(self, sample: Seen, subject: Subject) -> Stack | None:
        """Returns None if the user has switched trampolines on, which name the frames."""
        frames: list[NativeFrame] = []
        inner: NativeFrame | None = None
        in_case = is_in_runtime = is_returning = False
        reach, floor = None, 0
        for frame in subject.frames(sample.state):
            if not frame:
                reach = inner.end if inner else 0
            elif frame.binary is self._binary:
                is_in_runtime |= not inner
                is_eval, is_case = self._kinds.get(frame.address) or self._kind_of(frame.address)
                if is_eval:
                    is_returning |= not frames and bool(inner and inner.address in self._clearing)
                    frames.append(
                        frame._replace(registers=inner.registers) if inner and in_case else frame
                    )
                in_case = is_case
            elif frames and not frame.binary and inner is frames[-1]:
                return None
            elif frames and frame.binary and _GREENLET.search(frame.binary.name):
                floor = frame.start
                break
            inner = frame
        return Stack(frames, reach, floor, is_in_runtime, is_returning)

    def position(
        self, frame: NativeFrame, sample: Seen, codes: CodeObjects, inherited: Container[int]
    ) -> Position | None:
        """The pointer has moved on when an instruction runs, so that is the one before it.

        While a frame is set up or taken down, registers hold values `inherited` from its caller.
        """
        own = (0 if value in inherited else value for value in frame.registers)
        frame = frame._replace(registers=tuple(own))
        leaders = self._votes.most_common(2)
        lead = sum(count * sign for (_, count), sign in zip(leaders, (1, -1), strict=False))
        if lead >= VOTES_NEEDED or self._votes.total() > MOST_VOTES:
            found = self._around(frame.registers[leaders[0][0]], frame, sample, codes)
        else:
            places = (self._around(value, frame, sample, codes) for value in frame.registers)
            hits = {number: one for number, one in enumerate(places) if one and one[1]}
            self._votes.update(hits.keys())
            found = hits[max(hits, key=self._votes.__getitem__)] if hits else None
        if not found:
            values = (one for one in self._stand_ins(frame, sample) if one not in inherited)
            others = map(codes.known_around, values)
            found = next((one for one in others if one and one[1] and one[1] % UNIT == 0), None)
        if not found or found[0].file in SHIMS or found[0].learned > sample.time + LATE:
            return None
        return found[0], codes.line(found[0], max(found[1] - UNIT, 0))

    def _stand_ins(self, frame: NativeFrame, sample: Seen) -> Iterator[int]:
        """Where the pointer may be while its register has another use.

        Any other word of the frame may well hold a stale one.
        """
        yield from sample.state.registers.values() if sample.is_running(frame) else frame.registers
        words = memoryview(sample.state.stack).cast("Q")
        for address in self._binary.spills(frame):
            yield from words[(address - sample.stack_pointer) // 8 :][:1]

    def _around(
        self, value: int, frame: NativeFrame, sample: Seen, codes: CodeObjects
    ) -> tuple[Code, int] | None:
        if value % UNIT or value < PAGE:
            return None
        found = codes.known_around(value)
        place = frame.address, frame.registers.index(value)
        if not found and self._in_vain[place] < SEARCHES:
            found = codes.found_around(value, _hints(frame, sample))
            self._in_vain[place] = -10 * SEARCHES if found else self._in_vain[place] + 1
        return found

    def _kind_of(self, address: int) -> tuple[bool, bool]:
        is_eval = any(address in one for one in self._parts)
        is_eval = is_eval or self._binary.is_part_of(address, self._main)
        self._kinds[address] = is_eval, any(address in one for one in self._cases)
        return self._kinds[address]


def _hints(frame: NativeFrame, sample: Seen) -> Iterator[int]:
    yield from frame.registers
    words = memoryview(sample.state.stack).cast("Q")
    yield from set(
        words[(frame.start - sample.stack_pointer) // 8 : (frame.end - sample.stack_pointer) // 8][
            :128
        ]
    )
