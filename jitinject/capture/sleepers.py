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
            if (machine := shapes.machine) and (found := _look_at(pid, tid)):
                when, (argument, *_, pointer, address), stack = found
                registers = {machine.first_argument: argument, machine.stack_pointer: pointer}
                state = UserState(registers | {IP: address}, stack)
                values = {Sample.IP: address, Sample.TID: pid, Sample.TIME: when}
                yield Record.SAMPLE, shapes.new_sample(event, values, tid, state, Misc.USER)


def _look_at(pid: int, tid: int) -> tuple[int, list[int], bytes] | None:
    """Returns the time, the system call's arguments with the two registers, and the stack."""
    call = Path(f"/proc/{pid}/task/{tid}/syscall")
    if len(words := call.read_bytes().split()) < 3:  # it runs
        return None
    when = time.monotonic_ns()
    numbers = [int(word, 16) for word in words[1:]]
    with open(f"/proc/{pid}/task/{tid}/mem", "rb", buffering=0) as memory:
        stack = os.pread(memory.fileno(), LARGEST_COPY, numbers[-2])
    is_unmoved = call.read_bytes().split() == words
    numbers = numbers if len(numbers) > 2 else [0, *numbers]
    return (when, numbers, stack[: len(stack) & -8]) if stack and is_unmoved else None
