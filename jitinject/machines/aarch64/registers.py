"""The registers, as the processor numbers them, and what the ABI says of them."""

from jitinject.machines.rules import IP, WORD, Rule, Stop, Value, word_at

REGISTERS = 32
FP, LR, SP = 29, 30, 31
PRESERVED = (FP, *range(19, 29), LR)
"""A call does not preserve the link register, but a signal does."""
NUMBERED = dict(enumerate([*range(REGISTERS), IP]))
"""By DWARF and by perf alike."""
FOR_PERF = ",".join([*(f"x{number}" for number in range(LR)), "lr", "sp", "pc"])
"""With SVE, perf 6.1 also asks for the vector length, which no software event can give."""

FRAME_POINTER = Rule(
    Value(FP, 2 * WORD), word_at(FP, WORD), (word_at(FP),), caller=Stop.CALLED_BY_POINTER
)
"""The pair of saved registers can lie anywhere in its frame, and GCC puts it at the bottom."""
GUESSED_POINTER = FRAME_POINTER._replace(is_guess=True)
