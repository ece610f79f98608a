"""The registers, as the processor numbers them, and what the ABI says of them."""

from jitinject.machines.rules import IP, WORD, Rule, Value, word_at

REGISTERS = 16
RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(REGISTERS)
PRESERVED = (RBP, RBX, R12, R13, R14, R15)
FROM_DWARF = dict(enumerate([RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, *range(R8, REGISTERS), IP]))
FROM_PERF = dict(enumerate([RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, IP]))
FROM_PERF |= dict(enumerate(range(R8, REGISTERS), 16))

FRAME_POINTER = Rule(Value(RBP, 2 * WORD), word_at(RBP, WORD), (word_at(RBP),))
GUESSED_POINTER = FRAME_POINTER._replace(is_guess=True)
