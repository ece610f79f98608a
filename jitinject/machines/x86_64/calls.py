"""Finds the call before a return address."""

from jitinject.machines.architecture import Lead, Text
from jitinject.machines.paths import Does
from jitinject.machines.x86_64.instructions import decode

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
