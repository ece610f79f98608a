"""Finds the words of a frame that the code around an address stores or loads."""

import re

from jitinject.machines.architecture import Text
from jitinject.machines.rules import Value, word_at
from jitinject.machines.x86_64.registers import RBP, RSP

_MOVE = re.compile(
    rb"[\x48\x4c](?P<verb>[\x89\x8b])(?:(?P<sp>[%s]\x24.|[%s]\x24.{4}|[%s]\x24)|[%s].|[%s].{4})"
    % tuple(
        re.escape(bytes(mode | register << 3 | base for register in range(8)))
        for mode, base in ((0x40, RSP), (0x80, RSP), (0, RSP), (0x40, RBP), (0x80, RBP))
    ),
    re.DOTALL,
)
"""Of 64 bits, between any register and a word at the stack pointer or at the frame pointer."""
STORE = b"\x89"


def spills_near(text: Text, address: int) -> list[Value]:
    """Those that are stored before it or loaded after it, the nearest first."""
    found = []
    for move in _MOVE.finditer(text.code):
        distance = text.start + move.start() - address
        if (distance < 0) == (move["verb"] == STORE):
            offset = int.from_bytes(move[0][4 if move["sp"] else 3 :], "little", signed=True)
            found.append((abs(distance), word_at(RSP if move["sp"] else RBP, offset)))
    return list(dict.fromkeys(value for _, value in sorted(found)))
