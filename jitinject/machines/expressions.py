"""Evaluates a DWARF expression for many stacks at once."""

import operator
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from jitinject.machines.dwarf_reader import NONSENSE, Reader
from jitinject.support.arrays import Array, Ints

MOST_STEPS = 256
"""For all paths together, since an expression can loop."""

Load = Callable[[Ints, Ints], Ints]
"""Given some of the stacks and an address for each, returns the words there."""


def _unsigned(values: Ints) -> Array:
    return values.view(np.uint64)


def _divided(dividend: Ints, divisor: Ints) -> Ints:
    quotient: Ints = np.sign(dividend) * np.sign(divisor) * (abs(dividend) // abs(divisor).clip(1))
    return quotient


_UNARY: dict[int, Callable[[Ints], Array]] = {0x19: np.abs, 0x1F: np.negative, 0x20: np.invert}
_BINARY: dict[int, Callable[[Ints, Ints], Array]] = {
    0x1A: operator.and_,
    0x1B: _divided,
    0x1C: operator.sub,
    0x1D: lambda left, right: _unsigned(left) % _unsigned(right).clip(1),
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: operator.lshift,
    0x25: lambda left, right: _unsigned(left) >> _unsigned(right),
    0x26: operator.rshift,
    0x27: operator.xor,
    **dict(enumerate((np.equal, np.greater_equal, np.greater), 0x29)),
    **dict(enumerate((np.less_equal, np.less, np.not_equal), 0x2C)),
}
_CONSTANTS = dict(enumerate("BbHhIiqq", 0x08))
_PICKS = {0x12: 0, 0x14: 1}
DEREF, CONSTU, CONSTS, DROP, PICK, SWAP, ROT = 0x06, 0x10, 0x11, 0x13, 0x15, 0x16, 0x17
PLUS_UCONST, BRA, SKIP, LIT0, BREG0, BREGX, DEREF_SIZE, NOP = (
    0x23, 0x28, 0x2F, 0x30, 0x70, 0x92, 0x94, 0x96,
)  # fmt: skip
CALL_FRAME_CFA = 0x9C


def evaluate(
    expression: bytes, registers: Mapping[int, Ints], cfa: Ints, load: Load
) -> Iterator[tuple[Ints, Ints]]:
    """Yields stacks with their results. Those for which it makes no sense are left out.

    `registers` go by DWARF's numbers.
    """
    paths: list[tuple[int, Ints, list[Ints]]] = [(0, np.arange(len(cfa)), [])]
    for _ in range(MOST_STEPS):
        if not paths:
            return
        at, rows, stack = paths.pop()
        if at == len(expression):
            if stack:
                yield rows, stack[-1]
            continue
        reader = Reader(expression, at)
        try:
            operation = reader.byte()
            if operation in (BRA, SKIP):
                target = reader.fixed("<h") + reader.at
                taken = stack.pop() != 0 if operation == BRA else rows >= 0
                for start, own in ((target, taken), (reader.at, ~taken)):
                    if start >= 0 and own.any():
                        paths.append((start, rows[own], [value[own] for value in stack]))
                continue
            if operation == CALL_FRAME_CFA:
                stack.append(cfa[rows])
            else:
                _run(operation, reader, stack, rows, registers, load)
            paths.append((reader.at, rows, stack))
        except (*NONSENSE, OverflowError):
            continue


def _run(
    operation: int,
    reader: Reader,
    stack: list[Ints],
    rows: Ints,
    registers: Mapping[int, Ints],
    load: Load,
) -> None:
    if operation in _BINARY:
        right = stack.pop()
        stack.append(_BINARY[operation](stack.pop(), right).astype(np.int64))
    elif operation in _UNARY:
        stack.append(_UNARY[operation](stack.pop()))
    elif operation == PLUS_UCONST:
        stack.append(stack.pop() + reader.unsigned())
    elif BREG0 <= operation < BREG0 + 32 or operation == BREGX:
        number = reader.unsigned() if operation == BREGX else operation - BREG0
        stack.append(registers[number][rows] + reader.signed())
    elif operation in (DEREF, DEREF_SIZE):
        size = reader.byte() if operation == DEREF_SIZE else 8
        stack.append(load(rows, stack.pop()) & ((1 << 8 * size) - 1 if size < 8 else -1))
    elif operation in (*_PICKS, PICK):
        stack.append(stack[-1 - (reader.byte() if operation == PICK else _PICKS[operation])])
    elif operation == DROP:
        stack.pop()
    elif operation in (SWAP, ROT):
        stack.insert(-1 if operation == SWAP else -2, stack.pop())
    elif operation != NOP:
        stack.append(np.full(len(rows), _constant(operation, reader), np.int64))


def _constant(operation: int, reader: Reader) -> int:
    if LIT0 <= operation < LIT0 + 32:
        return operation - LIT0
    if operation in (CONSTU, CONSTS):
        return reader.unsigned() if operation == CONSTU else reader.signed()
    return reader.fixed("<" + _CONSTANTS[operation])
