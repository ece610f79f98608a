"""Decodes the instructions that jump, and those that move words between registers and memory."""

import struct
from functools import lru_cache
from typing import NamedTuple

from jitinject.machines.aarch64.registers import FP, LR, SP
from jitinject.machines.architecture import Lead, Text
from jitinject.machines.paths import Does, Instruction
from jitinject.machines.rules import WORD, Value, word_at

SIZE = 4
UNNAMED = 31
"""As an operand this is `sp` in some instructions, and zero in the others."""
_WORD = struct.Struct("<I")


class Access(NamedTuple):
    """A load or a store."""

    is_load: bool
    registers: tuple[int, ...]
    """None for those of the vector unit."""
    size: int
    base: int
    offset: int
    step: int | None = 0
    """What is added to the base afterwards; None if that is another register."""


class Setting(NamedTuple):
    """target = source + number, where a source of None is a value that we do not follow."""

    target: int
    source: int | None = None
    number: int = 0


def word_of(code: bytes, at: int) -> int:
    """Returns 0, which is no instruction, outside the code."""
    return int(_WORD.unpack_from(code, at)[0]) if 0 <= at <= len(code) - SIZE else 0


def decode(code: bytes, start: int) -> Instruction:
    """For any that does not jump, `number` is the instruction itself."""
    word = word_of(code, start)
    end = start + SIZE
    if word >> 26 & 0x1F == 0x05:  # b, bl
        does = Does.CALL if word >> 31 else Does.JUMP
        return Instruction(end, does, number=start + SIZE * _signed(word, 0, 26))
    if word >> 24 == 0x54 or word >> 25 & 0x3F == 0x1A:  # b.cond, cbz, cbnz
        return Instruction(end, Does.BRANCH, number=start + SIZE * _signed(word, 5, 19))
    if word >> 25 & 0x3F == 0x1B:  # tbz, tbnz
        return Instruction(end, Does.BRANCH, number=start + SIZE * _signed(word, 5, 14))
    if word >> 25 == 0x6B:  # br, blr, ret, and their forms that check a signature
        does = (Does.JUMP_INDIRECTLY, Does.CALL_INDIRECTLY, Does.RETURN, Does.HALT)[word >> 21 & 3]
        is_signed_return = does is Does.RETURN and word >> 11 & 1
        return Instruction(end, does, source=LR if is_signed_return else word >> 5 & 31)
    if word < 1 << 16 or word >> 21 in (0x6A1, 0x6A2, 0x6A5):  # udf, brk, hlt, dcps
        return Instruction(end, Does.HALT)
    return Instruction(end, number=word)


@lru_cache(1 << 14)
def effect_of(word: int) -> Access | Setting | None:
    if word >> 25 & 0b101 == 0b100:
        return _access(word)
    if word >> 26 & 7 == 0b100:
        return _with_immediate(word)
    if word >> 25 & 7 == 0b101:
        return _with_registers(word)
    return None


def _with_immediate(word: int) -> Setting | None:
    target, source = word & 31, word >> 5 & 31
    if word >> 23 in (0x122, 0x1A2):  # add, sub
        number = (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)
        return Setting(target, source, -number if word >> 30 & 1 else number)
    if word >> 10 == 0x249F3B:  # and with -16, which leaves a stack pointer as it is
        return Setting(target, source)
    can_set_sp = word >> 23 & 0x3F == 0x24 and word >> 29 & 3 != 3
    return Setting(target) if target != UNNAMED or can_set_sp else None


def _with_registers(word: int) -> Setting | None:
    target, source = word & 31, word >> 16 & 31
    if word & 0xFFE0_FFE0 == 0xAA00_03E0 and UNNAMED not in (target, source):  # mov
        return Setting(target, source)
    if word >> 21 & 0xFF == 0xD2:  # ccmp, which has no target
        return None
    can_set_sp = word >> 21 & 0x1FF == 0x059  # add and sub with an extended register
    return Setting(target) if target != UNNAMED or can_set_sp else None


def _access(word: int) -> Access | Setting | None:
    first, base = word & 31, word >> 5 & 31
    is_vector, is_load = word >> 26 & 1, bool(word >> 22 & 1)
    if word >> 27 & 7 == 0b101:  # a pair
        size = 4 << (word >> 30 if is_vector else word >> 31)
        offset, mode = size * _signed(word, 15, 7), word >> 23 & 3
        registers: tuple[int, ...] = () if is_vector else (first, word >> 10 & 31)
        return Access(is_load, registers, size, base, offset * (mode != 1), offset * (mode & 1))
    if word >> 27 & 7 == 0b111 and (word >> 24 & 1 or not word >> 21 & 1):  # one, by an offset
        size, registers = 1 << (word >> 30), () if is_vector else (first,)
        is_load |= bool(word >> 23 & 1) and not is_vector and size < WORD
        if word >> 24 & 1:
            return Access(is_load, registers, size, base, size * (word >> 10 & 0xFFF))
        offset, mode = _signed(word, 12, 9), word >> 10 & 3
        return Access(is_load, registers, size, base, offset * (mode != 1), offset * (mode & 1))
    if word & 0xBF80_0000 == 0x0C80_0000:  # ld1 and st1 of up to four vectors, and a step
        count = {0b0111: 1, 0b1010: 2, 0b1000: 2, 0b0110: 3, 0b0100: 3}.get(word >> 12 & 15, 4)
        step = count * WORD << (word >> 30) if word >> 16 & 31 == UNNAMED else None
        return Access(is_load, (), 0, base, 0, step)
    is_literal = word >> 24 & 0x3F == 0x18
    return (
        Setting(first) if (is_load or is_literal) and not is_vector and first != UNNAMED else None
    )


def _signed(word: int, first: int, count: int) -> int:
    sign = 1 << count - 1
    return ((word >> first & 2 * sign - 1) ^ sign) - sign


def call_before(text: Text, address: int) -> Lead | int:
    found = decode(text.code, address - text.start - SIZE)
    if address % SIZE or found.does not in (Does.CALL, Does.CALL_INDIRECTLY):
        return Lead.NO_CALL
    return text.start + found.number if found.does is Does.CALL else Lead.PERHAPS


def spills_near(text: Text, address: int) -> list[Value]:
    """The words of a frame that are stored before an address or loaded after it, nearest first."""
    found = []
    for at in range(-text.start % SIZE, len(text.code), SIZE):
        distance = text.start + at - address
        move = effect_of(word_of(text.code, at))
        is_of_frame = isinstance(move, Access) and move.base in (SP, FP) and move.size == WORD
        if is_of_frame and isinstance(move, Access) and (distance >= 0) == move.is_load:
            places = range(move.offset, move.offset + WORD * len(move.registers), WORD)
            found += [(abs(distance), word_at(move.base, place)) for place in places]
    return list(dict.fromkeys(value for _, value in sorted(found)))
