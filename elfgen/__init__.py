"""Machine code, names, lines and unwind tables in; the bytes of an ELF file out.

>>> from elfgen import Function, Machine, Target, build
>>> build([Function(b"answer", 1, b"\\xc3")], Target(Machine.X86_64))[:4]
b'\\x7fELF'
"""

from elfgen.layouts import TEXT_OFFSET, Machine
from elfgen.model import Function, Lines, Target
from elfgen.writer import build

__all__ = ["TEXT_OFFSET", "Function", "Lines", "Machine", "Target", "build"]
