"""How the ELF file of the method view stands for frames. Stored outputs depend on this.

Each sampled line of a method has a slot: a few bytes inside the method's symbol.
"""

FILE_NAME = "jit-methods.so"
"""samply takes any `jitted-*.so` for a single function, and labels all frames in it alike."""
SLOT_SIZE = 8
IN_SLOT = 4
"""Where frames point. Viewers look a caller up one byte early, or one instruction."""
CALLED = 0x90
INLINED = 0xCC
"""A slot's bytes say how its frame was entered. samply wants the text to have bytes."""
TIER_AT = 0
"""This byte holds the `Tier` instead, where that is known. Format version 2 had none."""
