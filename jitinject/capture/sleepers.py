"""Makes a sample for each thread that waits already, without waking it.

perf takes a wait's stack when it begins. For a thread that is stuck, /proc has the stack pointer
and the address. The other registers are unknown, and the unwinder finds them on the stack.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from jitinject.formats.perfdata.events import Event
from jitinject.formats.perfdata.layouts import Misc, Record, Sample
from jitinject.formats.perfdata.live.records import LARGEST_COPY, Shapes, UserState
from jitinject.machines.rules import IP


def samples_of_sleepers(
    threads: Iterable[tuple[int, int]], event: Event, shapes: Shapes
) -> Iterator[tuple[int, bytes]]:
    for pid, tid in threads:
        with suppress(OSError, OverflowError):  # it has ended, or is not ours to read
            if shapes.machine and (found := _look_at(pid, tid)):
                when, pointer, address, stack = found
                state = UserState({shapes.machine.stack_pointer: pointer, IP: address}, stack)
                values = {Sample.IP: address, Sample.TID: pid, Sample.TIME: when}
                yield Record.SAMPLE, shapes.new_sample(event, values, tid, state, Misc.USER)


def _look_at(pid: int, tid: int) -> tuple[int, int, int, bytes] | None:
    """Returns None for a thread that runs, or belongs to the kernel."""
    call = Path(f"/proc/{pid}/task/{tid}/syscall")
    if len(words := call.read_bytes().split()) < 3:
        return None
    when = time.monotonic_ns()
    pointer, address = (int(word, 16) for word in words[-2:])
    with open(f"/proc/{pid}/task/{tid}/mem", "rb", buffering=0) as memory:
        stack = os.pread(memory.fileno(), LARGEST_COPY, pointer)
    is_unmoved = call.read_bytes().split() == words
    return (when, pointer, address, stack[: len(stack) & -8]) if stack and is_unmoved else None
