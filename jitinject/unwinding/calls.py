"""Says whether the call before a return address can have led to a piece of code."""

from enum import IntEnum
from typing import NamedTuple

from jitinject.unwinding.rules import RSP, Value
from jitinject.unwinding.tracing import Paths
from jitinject.unwinding.x86 import Does, decode

TRACED = 20_000
DIRECT_CALL_SIZE = 5
LONGEST_CALL = 8


class Lead(IntEnum):
    NO_CALL = 0
    ELSEWHERE = 1
    PERHAPS = 2
    SURELY = 3


class Text(NamedTuple):
    """Machine code, with the address of its first byte."""

    code: bytes
    start: int


class Reach(NamedTuple):
    """Where a function can get to without a call."""

    addresses: set[int]
    """Of its instructions, and where each of them ends."""
    jumps: list[int]
    """To addresses outside the text."""
    has_switch: bool
    """Whether it jumps indirectly within its frame, as a table of cases does."""
    is_open: bool
    """Whether it hands over to a function that cannot be known."""


def call_before(text: Text, address: int) -> Lead | int:
    """The address that a direct call goes to. Otherwise `PERHAPS` for a call, or `NO_CALL`."""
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
    has_switch = is_open = False
    for trace, last in paths:
        if last.does in (Does.JUMP, Does.BRANCH):
            jumps.append(text.start + last.number)
        elif last.does is Does.JUMP_INDIRECTLY:
            has_frame = trace.registers[RSP] != Value(RSP)
            has_switch |= has_frame
            is_open |= not has_frame
    addresses = {text.start + offset for offset in paths.seen}
    return Reach(addresses, jumps, has_switch, is_open or len(addresses) >= TRACED)
