"""The rules for HotSpot's interpreter, whose frames hang on `rbp`.

    rbp + 8     the return address           rbp - 8     the caller's rsp
    rbp         the caller's rbp             rbp - 24    the `Method`

While a method is being entered or left, `rbp` is its caller's. Those stretches of the interpreter
are found by their instructions, which have been the same from Java 8 on.
"""

import re
from bisect import bisect_right
from itertools import islice

from jitinject.machines import rules
from jitinject.machines.paths import Does
from jitinject.machines.rules import WORD, Rule, Stop, Value, word_at
from jitinject.machines.x86_64.instructions import decode
from jitinject.machines.x86_64.registers import R13, RAX, RBP, RBX, RSP
from jitinject.machines.x86_64.tracing import Trace
from jitinject.runtimes.jvm.frame_layout import interpreted_frame

_ENTRY = re.compile(
    rb"""
    \x48\x8b[\x53\x4b]\x08\x0f\xb7 .{0,200}?   # reads the number of parameters; checks the stack
    (?P<popped>\x58) \x4c\x8d\x74 .{0,60}?     # pop rax; makes room for the local variables
    (?P<pushed>\x50) \x55 \x48\x8b\xec \x41\x55  # push rax; push rbp; mov rbp, rsp; push r13
    """,
    re.DOTALL | re.VERBOSE,
)
_EXIT = re.compile(
    rb"""
    \xc9 (?:\x41\xc6\x87.{5})?                 # leave; notes that the thread is no longer leaving
    \x41?[\x58-\x5f] [\x48\x49]\x8b[\xe0-\xe7] # pops the return address; mov rsp, REGISTER
    """,
    re.DOTALL | re.VERBOSE,
)
LONGEST_STRETCH = 16
"""In instructions."""
EXIT_SIZE = 128
MOST_STRETCHES = 1000


class Interpreter:
    def __init__(self, code: bytes, bytecode_slot: int) -> None:
        self._regular = interpreted_frame(RBP, bytecode_slot, R13)
        self._irregular: dict[int, Rule] = {}
        self._code = code
        self._exits = [found.start() + 1 for found in islice(_EXIT.finditer(code), MOST_STRETCHES)]
        for found in islice(_ENTRY.finditer(code), MOST_STRETCHES):
            self._add_entry(code, found)

    def rule_at(self, offset: int) -> Rule:
        for start in self._exits[: bisect_right(self._exits, offset)][-1:]:
            if offset - start < EXIT_SIZE and (rule := _exit_rule(self._code, start, offset)):
                return rule
        return self._irregular.get(offset, self._regular)

    def _add_entry(self, code: bytes, found: re.Match[bytes]) -> None:
        """Until they are pushed, the method is in `rbx` and the caller's `rsp` in `r13`."""
        framed = self._regular._replace(method=Value(RBX), bytecode=rules.NOTHING)
        bare = framed._replace(stack_pointer=Value(R13), preserved=())
        pushed = found.start("pushed")
        stages = [
            (found.start("popped"), bare._replace(return_address=word_at(RSP))),
            (pushed, bare._replace(return_address=Value(RAX))),
            (pushed + 1, bare._replace(return_address=word_at(RSP))),
            (pushed + 2, bare._replace(return_address=word_at(RSP, WORD))),
            (pushed + 5, framed._replace(stack_pointer=Value(R13))),
            (_push_of_method(code, found.end()), framed),
        ]
        start = found.start()
        for last, rule in stages:
            self._irregular.update(dict.fromkeys(range(start, last + 1), rule))
            start = last + 1


def _exit_rule(code: bytes, start: int, offset: int) -> Rule | None:
    """For an offset in the exit from `start`. Without a frame, nothing says which method it was."""
    trace = Trace(offset)
    starts = []
    for _ in range(LONGEST_STRETCH):
        starts.append(start)
        last = decode(code, start)
        if last.does in Trace.EXITS:
            break
        if start >= offset:
            trace.run(last)
        start = last.end
    rule = trace.returning() if last.does is Does.RETURN else None
    if last.does is Does.JUMP_INDIRECTLY and last.source is not None:
        rule = trace.rule(trace.registers[RSP], trace.registers[last.source])
    return (rule or rules.UNKNOWN)._replace(caller=Stop.CALLED_METHOD) if offset in starts else None


def _push_of_method(code: bytes, start: int) -> int:
    for _ in range(LONGEST_STRETCH):
        instruction = decode(code, start)
        if instruction.does is Does.PUSH and instruction.source == RBX:
            break
        start = instruction.end
    return start
