"""Decodes x86-64 instructions: the length of any, and the meaning of those that move the stack."""

from typing import NamedTuple

from jitinject.machines.paths import Does, Instruction

# What follows each opcode, sixteen to a row. "m" is a ModRM byte with its operands; "b", "w" and
# "z" are a number of 1, 2 and 4 (or 2) bytes; "B" and "Z" are a ModRM byte and then such a number;
# "o" is an address; "e" is that of `enter`; "p" marks a prefix, and "x" no instruction.
_ONE_BYTE = (
    "mmmmbzxxmmmmbzx." "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xx.mppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbzzzzzzzz"
    "BBw...BZe.w.xbx." "mmmmxxx.mmmmmmmm" "bbbbbbbbzzxb...." "pxppx.mm......mm"
)  # fmt: skip
_AFTER_0F = (
    "mmmmx.....xxxm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.mxBxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"
)  # fmt: skip
_NUMBER_SIZES = {"b": 1, "B": 1, "w": 2, "e": 3, "z": 4, "Z": 4, "o": 8}
_VECTOR_PREFIX_SIZES = {0xC5: 1, 0xC4: 2, 0x62: 3}
_ESCAPED = 0x100
_VECTOR = 0x200
"""Added to an opcode that follows 0F, or a vector prefix."""
_WIDE = 8
_LONGEST = 15


class _Operands(NamedTuple):
    """What a ModRM byte says. `base` is None unless the other operand is just base + offset."""

    register: int = 0
    base: int | None = None
    offset: int = 0
    in_memory: bool = False


def decode(code: bytes, start: int) -> Instruction:
    """The instruction that begins at an offset of the code."""
    try:
        instruction = _decode(code, start)
    except IndexError:
        return Instruction(len(code), Does.HALT)
    return instruction if instruction.end <= len(code) else Instruction(len(code), Does.HALT)


def _decode(code: bytes, start: int) -> Instruction:
    at = start
    while _ONE_BYTE[code[at]] == "p" and at < start + _LONGEST:
        at += 1
    rex = code[at - 1] if at > start and code[at - 1] >> 4 == 4 else 0
    is_narrow = not rex & _WIDE and 0x66 in code[start:at]
    opcode, form, at = _opcode(code, at)
    if form in "xp":
        return Instruction(at, Does.HALT)
    operands = _Operands()
    if form in "mBZ":
        operands, at = _operands(code, at, rex)
    if opcode in (0xF6, 0xF7) and operands.register & 7 < 2:
        form = "b" if opcode == 0xF6 else "z"
    size = _NUMBER_SIZES.get(form, 0)
    if size == 4 and is_narrow:
        size = 2
    elif rex & _WIDE and 0xB8 <= opcode <= 0xBF:
        size = 8
    number = int.from_bytes(code[at : at + size], "little", signed=True)
    end = at + size
    found = _flow(opcode, operands, number, end) or _stack_move(opcode, rex, operands, end)
    if not found and rex & _WIDE:
        found = _word_move(opcode, operands, number, end)
    return found or Instruction(end)


def _opcode(code: bytes, at: int) -> tuple[int, str, int]:
    """The opcode, what follows it, and where that begins."""
    first = code[at]
    if first == 0x0F:
        second = code[at + 1]
        return _ESCAPED + second, _AFTER_0F[second], at + 2 + (second in (0x38, 0x3A))
    if size := _VECTOR_PREFIX_SIZES.get(first):
        table = 1 if size == 1 else code[at + 1] & 7
        form = _AFTER_0F[code[at + 1 + size]] if table == 1 else "B" if table == 3 else "m"
        return _VECTOR, form, at + 2 + size
    return first, _ONE_BYTE[first], at + 1


def _operands(code: bytes, at: int, rex: int) -> tuple[_Operands, int]:
    mode = code[at] >> 6
    register = code[at] >> 3 & 7 | (rex & 4) << 1
    base = code[at] & 7
    at += 1
    if mode == 3:
        return _Operands(register, base | (rex & 1) << 3), at
    has_index = False
    if base == 4:
        has_index = code[at] >> 3 & 7 != 4 or bool(rex & 2)
        base = code[at] & 7
        at += 1
    has_no_base = mode == 0 and base == 5
    size = 4 if has_no_base or mode == 2 else mode
    offset = int.from_bytes(code[at : at + size], "little", signed=True)
    whole_base = None if has_no_base or has_index else base | (rex & 1) << 3
    return _Operands(register, whole_base, offset, in_memory=True), at + size


def _flow(opcode: int, operands: _Operands, number: int, end: int) -> Instruction | None:
    if opcode == 0xE8:
        return Instruction(end, Does.CALL, number=end + number)
    if opcode == 0xFF and operands.register & 7 == 2:
        return Instruction(end, Does.CALL_INDIRECTLY)
    if opcode >> 4 in (0x07, 0x18):
        return Instruction(end, Does.BRANCH, number=end + number)
    if opcode in (0xE9, 0xEB):
        return Instruction(end, Does.JUMP, number=end + number)
    if opcode in (0xC2, 0xC3):
        return Instruction(end, Does.RETURN)
    if opcode == 0xFF and operands.register & 7 == 4:
        source = None if operands.in_memory else operands.base
        return Instruction(end, Does.JUMP_INDIRECTLY, source=source)
    return None


def _stack_move(opcode: int, rex: int, operands: _Operands, end: int) -> Instruction | None:
    if opcode >> 4 == 5:
        register = opcode & 7 | (rex & 1) << 3
        if opcode & 8:
            return Instruction(end, Does.POP, target=register)
        return Instruction(end, Does.PUSH, source=register)
    if opcode in (0x68, 0x6A, 0x9C) or (opcode == 0xFF and operands.register & 7 == 6):
        return Instruction(end, Does.PUSH)
    if opcode in (0x8F, 0x9D):
        return Instruction(end, Does.POP)
    return Instruction(end, Does.LEAVE) if opcode == 0xC9 else None


def _word_move(opcode: int, operands: _Operands, number: int, end: int) -> Instruction | None:
    """`mov`, `lea` and arithmetic, on whole registers."""
    register, other, offset, in_memory = operands
    if opcode == 0x8B:
        return Instruction(end, Does.LOAD if in_memory else Does.COPY, register, other, offset)
    if opcode == 0x89:
        return Instruction(end, Does.STORE if in_memory else Does.COPY, other, register, offset)
    if opcode == 0x8D:
        return Instruction(end, Does.COPY, register, other, offset)
    if opcode in (0x81, 0x83) and not in_memory and register & 7 != 7:  # 7 is `cmp`
        step = {0: number, 5: -number}.get(register & 7)
        return Instruction(end, Does.COPY, other, None if step is None else other, step or 0)
    if opcode in (0x03, 0x23, 0x2B):  # `add`, `and` and `sub` into the register
        return Instruction(end, Does.COPY, register)
    if opcode in (0x01, 0x21, 0x29) and not in_memory:
        return Instruction(end, Does.COPY, other)
    return None
