"""x86-64."""

from functools import partial

from elfgen import Machine
from jitinject.machines import paths
from jitinject.machines.architecture import Architecture
from jitinject.machines.rules import WORD, Value
from jitinject.machines.x86_64 import calls, registers, spills, tracing

ARCHITECTURE = Architecture(
    name="x86_64",
    elf_machine=Machine.X86_64,
    registers=registers.REGISTERS,
    stack_pointer=registers.RSP,
    first_argument=registers.RDI,
    preserved=registers.PRESERVED,
    from_perf=registers.FROM_PERF,
    from_dwarf=registers.FROM_DWARF,
    by_frame_pointer=registers.FRAME_POINTER,
    frameless=Value(registers.RSP, WORD),
    tracer=tracing.Tracer,
    call_before=calls.call_before,
    reach_of=partial(paths.reach_of, tracing.Trace),
    reach_of_function=partial(paths.reach_of_function, tracing.Trace),
    spills_near=spills.spills_near,
)
