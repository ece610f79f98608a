"""Says whether the call before a return address can have led to a piece of code."""

from collections.abc import Callable

from jitinject.machines.architecture import Lead, Reach, Text
from jitinject.machines.x86_64.instructions import Does, decode
from jitinject.machines.x86_64.tracing import Paths

TRACED = 20_000
DIRECT_CALL_SIZE = 5
LONGEST_CALL = 8


def call_before(text: Text, address: int) -> Lead | int:
    end = address - text.start
    for size in (DIRECT_CALL_SIZE, *range(2, min(LONGEST_CALL, end) + 1)):
        if size <= end and (found := decode(text.code, end - size)).end == end:
            if found.does is Does.CALL:
                return text.start + found.number
            if found.does is Does.CALL_INDIRECTLY:
                return Lead.PERHAPS
    return Lead.NO_CALL


def reach_of(text: Text, entry: int) -> Reach:
    paths = Paths(text.code, entry - text.start, TRACED)
    jumps = []
    is_open = False
    for _, last in paths:
        if last.does in (Does.JUMP, Does.BRANCH):
            jumps.append(text.start + last.number)
        is_open |= last.does is Does.JUMP_INDIRECTLY
    addresses = {text.start + offset for offset in paths.seen}
    return Reach(addresses, jumps, is_open or len(addresses) >= TRACED)


def reach_of_function(text: Text, function: range, has_frame: Callable[[int], bool]) -> Reach:
    """The same where its extent is known. An indirect jump within a frame goes to a case of it."""
    jumps = []
    is_open = not 0 <= function.start - text.start <= function.stop - text.start <= len(text.code)
    at = function.start - text.start
    while not is_open and text.start + at < function.stop:
        found = decode(text.code, at)
        if found.does in (Does.JUMP, Does.BRANCH) and text.start + found.number not in function:
            jumps.append(text.start + found.number)
        is_open = found.does is Does.JUMP_INDIRECTLY and not has_frame(text.start + at)
        at = found.end
    return Reach(function, jumps, is_open)
