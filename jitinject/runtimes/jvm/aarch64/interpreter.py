"""The rules for HotSpot's interpreter, whose frames hang on `x29`.

While a method is being entered or left, `x29` is its caller's. Those stretches of the interpreter
are found by the instructions that set it.
"""

from itertools import islice

import numpy as np

from jitinject.machines import rules
from jitinject.machines.aarch64.instructions import SIZE, Access, decode, effect_of, word_of
from jitinject.machines.aarch64.registers import FP, LR, SP
from jitinject.machines.aarch64.tracing import Trace
from jitinject.machines.paths import Does
from jitinject.machines.rules import Rule, Stop, Value
from jitinject.runtimes.jvm.aarch64.frames import SENDERS
from jitinject.runtimes.jvm.frame_layout import interpreted_frame

METHOD, BYTECODE = 12, 22
"""Registers."""
SETS_FP, SETS_FP_MASK = 0x9100_03FD, 0xFFC0_03FF
"""add x29, sp, SIZE"""
LEAVE = 0x9100_03BF
"""mov sp, x29"""
READS_METHOD, READS_PARAMETERS = 0xF940_0580, 0x7940_0002
"""ldr xN, [x12, 8]; ldrh w2, [xN, OFFSET]: how an entry begins."""
LONGEST_ENTRY = 120
LONGEST_STRETCH = 16
"""In instructions."""
MOST_STRETCHES = 1000


class Interpreter:
    def __init__(self, code: bytes, bytecode_slot: int) -> None:
        self._regular = interpreted_frame(FP, bytecode_slot, BYTECODE)
        self._irregular: dict[int, Rule] = {}
        self._code = code
        words = np.frombuffer(code, "<u4", len(code) // SIZE)
        for at in islice(SIZE * np.flatnonzero(words & SETS_FP_MASK == SETS_FP), MOST_STRETCHES):
            self._add_entry(int(at))
        for at in islice(SIZE * np.flatnonzero(words == LEAVE), MOST_STRETCHES):
            self._add_exit(int(at) + SIZE)

    def rule_at(self, offset: int) -> Rule:
        return self._irregular.get(offset, self._regular)

    def _add_entry(self, sets_fp: int) -> None:
        """Until they are stored, the method and the caller's stack pointer are in registers."""
        later = range(sets_fp, sets_fp + SIZE * LONGEST_STRETCH, SIZE)
        earlier = range(sets_fp, sets_fp - SIZE * LONGEST_ENTRY, -SIZE)
        start = next(filter(self._begins_an_entry, earlier), None)
        stores = ((at, sender) for at in later for sender in self._senders_stored(at))
        if start is None or not (store := next(stores, None)):
            return
        framed = self._regular._replace(
            stack_pointer=Value(store[1]), method=Value(METHOD), bytecode=rules.NOTHING
        )
        bare = framed._replace(return_address=Value(LR), preserved=())
        for at in range(start, store[0] + SIZE, SIZE):
            self._irregular[at] = bare if at <= sets_fp else framed

    def _begins_an_entry(self, at: int) -> bool:
        first, second = word_of(self._code, at), word_of(self._code, at + SIZE)
        return first & ~31 == READS_METHOD and second & 0xFFC0_001F == READS_PARAMETERS

    def _senders_stored(self, at: int) -> set[int]:
        found = effect_of(word_of(self._code, at))
        is_store = isinstance(found, Access) and not found.is_load and found.base == SP
        return (
            set(found.registers).intersection(SENDERS)
            if is_store and isinstance(found, Access)
            else set()
        )

    def _add_exit(self, start: int) -> None:
        """Without a frame, nothing says which method it was."""
        steps = []
        for at in range(start, start + SIZE * LONGEST_STRETCH, SIZE):
            steps.append(decode(self._code, at))
            if steps[-1].does is not Does.OTHER:
                break
        if steps[-1].does not in Trace.EXITS:
            return
        for number in range(len(steps)):
            trace = Trace(start + SIZE * number)
            for step in steps[number:-1]:
                trace.run(step)
            rule = trace.returning() or rules.UNKNOWN
            self._irregular[start + SIZE * number] = rule._replace(caller=Stop.CALLED_METHOD)
