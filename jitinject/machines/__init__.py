"""How a processor keeps its stack, and the rules that lead from a frame to its caller."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitinject.machines.architecture import Architecture

UNWOUND = ("x86_64", "aarch64")
"""The machines whose copied stacks we can unwind. Each has a module, which is imported late."""
IN_WORDS = "x86-64 and 64-bit Arm"


def named(name: str) -> "Architecture | None":
    return import_module(f"{__name__}.{name}").ARCHITECTURE if name in UNWOUND else None
