"""Lets a runtime say which code is its own machinery, and no part of the program that it runs."""

import re
from typing import NamedTuple

NOTHING = re.compile(r"(?!)")


class Work(NamedTuple):
    """How to recognise a kind of a runtime's work in a stack."""

    functions: re.Pattern[str] = NOTHING
    """Matches the start of the name of a native function that does it."""
    threads: re.Pattern[str] = NOTHING
    """Matches the start of the name of a thread that does nothing else."""


def is_pythons(name: str) -> bool:
    """Its functions always count as interpreted. Those in a dump only lead into the interpreter."""
    return name.startswith("py::")


class Machinery(NamedTuple):
    code: re.Pattern[str] = NOTHING
    """Found in the stable names of builtins, stubs, trampolines and start-up code."""
    collector: Work = Work()
    compiler: Work = Work()
    library: re.Pattern[str] = NOTHING
    """Found in the names of the methods that come with the runtime."""
    takes_lock: re.Pattern[str] = NOTHING
    """Matches the start of a function whose waits are for a lock, and never for work."""
    compiles_per_thread: bool = False
    """Whether each thread that runs a function compiles it for itself."""
