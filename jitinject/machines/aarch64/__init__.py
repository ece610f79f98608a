"""64-bit Arm. A call leaves its return address in the link register, and not on the stack."""

from functools import partial

from elfgen import Machine
from jitinject.machines import paths
from jitinject.machines.aarch64 import instructions, registers, tracing
from jitinject.machines.architecture import Architecture
from jitinject.machines.rules import Value

ARCHITECTURE = Architecture(
    name="aarch64",
    elf_machine=Machine.AARCH64,
    registers=registers.REGISTERS,
    stack_pointer=registers.SP,
    first_argument=0,
    preserved=registers.PRESERVED,
    from_perf=registers.NUMBERED,
    from_dwarf=registers.NUMBERED,
    by_frame_pointer=registers.FRAME_POINTER,
    frameless=Value(registers.SP),
    tracer=tracing.Tracer,
    call_before=instructions.call_before,
    reach_of=partial(paths.reach_of, tracing.Trace),
    reach_of_function=partial(paths.reach_of_function, tracing.Trace),
    spills_near=instructions.spills_near,
    link_register=registers.LR,
    signs_addresses=True,
    largest_overlap=4096,
    registers_for_perf=registers.FOR_PERF,
)
