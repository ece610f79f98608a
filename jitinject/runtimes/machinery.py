"""Lets a runtime say which code is its own machinery, and no part of the program that it runs."""

import re
from enum import IntEnum
from typing import NamedTuple

NOTHING = re.compile(r"(?!)")


class Work(NamedTuple):
    """How to recognise a kind of a runtime's work in a stack."""

    functions: re.Pattern[str] = NOTHING
    """Matches the start of the name of a native function that does it."""
    threads: re.Pattern[str] = NOTHING
    """Matches the start of the name of a thread that does nothing else."""


class Reason(IntEnum):
    """What a thread was blocked for. Where a stack shows several, the last of these counts."""

    UNKNOWN = 0
    CHILD = 1
    INPUT = 2
    DISK = 3
    LOCK = 4
    THREAD = 5
    IDLE = 6
    SLEEP = 7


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
    waits: tuple[tuple[Reason, str], ...] = ()
    """Patterns that are found in the name of some function on the stack of such a wait."""
    takes_work: re.Pattern[str] = NOTHING
    """Matches a pool's loop, which is idle when it is blocked in no other method."""
    less_garbage: str = "See which methods allocate most."
    """The next step where the collector takes much time."""
    compiles_per_thread: bool = False
    """Whether each thread that runs a function compiles it for itself."""
