"""The frame of HotSpot's compiled code, which is the same on every machine.

    stack pointer -> | locals ... | saved frame pointer | return address |

Its size is fixed, except in the prologue, in the epilogue, and around calls into the JVM. There
each machine's module traces the instructions to the next point at which the frame is regular.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from jitinject.machines.paths import BaseTrace, Does
from jitinject.machines.rules import WORD, Contribution, Rule, Stop, Value, word_at

TRACED_IN_METHOD = 150
TRACED_IN_STUB = 3000
ADAPTER = re.compile(rb"I2C/C2I adapters|_linkTo|_invokeBasic|MethodHandles adapters")
PASSES_EXCEPTION = re.compile(rb"(unwind|forward).exception|ExceptionBlob|rethrow")


class FrameLayout(NamedTuple):
    """A `jvm_frame` record, from its kind on. jitdump/layouts.py explains the fields."""

    kind: int
    level: int
    frame_size: int
    complete_at: int
    stubs_at: int
    deopt_at: int
    method_handle_deopt_at: int
    slot: int

    def is_deoptimized(self, offset: int) -> bool:
        """Whether a return address is that of a handler, which the JVM has put in its place."""
        return offset in (self.deopt_at, self.method_handle_deopt_at)

    def regular_rule(self, offset: int, stack_pointer: int) -> Rule:
        """The rule for a return address in a method that has called another Java method."""
        rule = fixed_frame(self.frame_size, stack_pointer)
        if self.is_deoptimized(offset):
            original = word_at(stack_pointer, self.slot)
            rule = Rule(Value(stack_pointer), original, shows=Contribution.NOTHING)
        return rule._replace(caller=Stop.CALLED_METHOD)


def fixed_frame(size: int, stack_pointer: int) -> Rule:
    saved = (word_at(stack_pointer, size - 2 * WORD),)
    return Rule(Value(stack_pointer, size), word_at(stack_pointer, size - WORD), saved)


def reaches_exit(
    trace: BaseTrace,
    code: bytes,
    complete_at: int,
    is_freed_before: Callable[[bytes, int], bool],
    returns_at: Callable[[bytes, int], bool],
) -> bool:
    """Runs up to the method's exit, or else to the next jump, at which the frame is regular."""
    for _ in range(TRACED_IN_METHOD):
        instruction = trace.decode(code, trace.at)
        does = instruction.does
        in_prologue = trace.at < complete_at
        if does in trace.EXITS:
            return does is Does.RETURN or in_prologue or is_freed_before(code, trace.at)
        is_poll_before_return = returns_at(code, instruction.end)
        if does is Does.HALT or (
            does is Does.BRANCH and not (in_prologue or is_poll_before_return)
        ):
            break
        trace.run(instruction)
    return False


def interpreted_frame(frame_pointer: int, bytecode_slot: int, bytecode_register: int) -> Rule:
    """Below the saved registers lie the caller's stack pointer, and two words on the `Method`."""
    return Rule(
        word_at(frame_pointer, -WORD),
        word_at(frame_pointer, WORD),
        (word_at(frame_pointer),),
        method=word_at(frame_pointer, -3 * WORD),
        bytecode=word_at(frame_pointer, bytecode_slot),
        live_bytecode=Value(bytecode_register),
        shows=Contribution.INTERPRETED_METHOD,
        caller=Stop.CALLED_METHOD,
    )
