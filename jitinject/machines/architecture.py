"""What the unwinder needs to know of a kind of processor."""

from collections.abc import Callable, Container, Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol

from elfgen import Machine
from jitinject.machines.rules import Rule, Stop, Value


class Lead(IntEnum):
    NO_CALL = 0
    ELSEWHERE = 1
    PERHAPS = 2
    SURELY = 3


class Text(NamedTuple):
    """Machine code, with the address of its first byte."""

    code: bytes
    start: int


class Reach(NamedTuple):
    """Where a function can get to without a call."""

    addresses: Container[int]
    """Of its instructions."""
    jumps: list[int]
    """To addresses outside the text."""
    is_open: bool
    """Whether it also jumps to places that cannot be known."""


class Tracer(Protocol):
    """Works out rules from the instructions of one piece of code. Places are offsets in it."""

    code: bytes

    def guess(self, offset: int, stop: Stop, thorough: bool) -> Rule: ...

    def by_return(self, offset: int) -> Rule | None:
        """For code that returns within a few instructions."""

    def by_frame_pointer(self, offset: int) -> Rule | None:
        """For code that begins by building a frame."""

    def starts_a_stack(self, offset: int) -> bool:
        """Whether a return address is that of a thread's outermost frame."""


class Architecture(NamedTuple):
    """Registers go by the numbers of the machine's own module."""

    name: str
    """As uname has it."""
    elf_machine: Machine
    registers: int
    stack_pointer: int
    first_argument: int
    preserved: tuple[int, ...]
    """Those that a function gives back to its caller unchanged, the frame pointer first."""
    from_perf: Mapping[int, int]
    from_dwarf: Mapping[int, int]
    by_frame_pointer: Rule
    frameless: Value
    """The caller's stack pointer, in a function that has no frame."""
    tracer: Callable[[bytes], Tracer]
    call_before: Callable[[Text, int], Lead | int]
    """The address that a direct call goes to. Otherwise `PERHAPS` for a call, or `NO_CALL`."""
    reach_of: Callable[[Text, int], Reach]
    reach_of_function: Callable[[Text, range, Callable[[int], bool]], Reach]
    spills_near: Callable[[Text, int], list[Value]]
    link_register: int | None = None
    """Where a call leaves its return address, unless that is the stack."""
    signs_addresses: bool = False
    """Whether a return address can hold a signature, in the bits above the highest address."""
    largest_overlap: int = 0
    """By so many bytes an interpreter may build its callee's frame inside its own."""
    registers_for_perf: str = ""
    """The value of `--user-regs`, where perf's own choice would not do."""

    @property
    def frame_pointer(self) -> int:
        return self.preserved[0]

    def address_mask(self, highest: int) -> int:
        """Takes the signature off a return address, in a process with this highest address."""
        return (1 << highest.bit_length()) - 1 if self.signs_addresses else -1
