"""Declares how a runtime reads the frames of a living process, without stopping or changing it.

All that it reads is untrusted, and changes meanwhile.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

from jitinject.formats.jitdump.growing import Load
from jitinject.formats.perfdata.live.records import UserState
from jitinject.formats.read_frames import FrameLog
from jitinject.machines.rules import IP
from jitinject.runtimes.origins import Read
from jitinject.support.report import Notice


class Loaded(Hashable, Protocol):
    """A binary at its place in a process."""

    @property
    def name(self) -> bytes: ...

    @property
    def shared(self) -> dict[str, object]:
        """For what holds in every process with this binary."""

    def symbol(self, name: bytes) -> range | None: ...

    def symbols(self, prefix: bytes) -> dict[bytes, range]: ...

    def is_part_of(self, address: int, function: range) -> bool:
        """Whether the code lies in a function, or in a piece that was split from it."""

    def spills(self, frame: "NativeFrame") -> list[int]:
        """Returns the addresses of those words of a frame that its code is using just now."""


class NativeFrame(NamedTuple):
    address: int
    start: int
    """Its stack pointer."""
    end: int
    registers: tuple[int, ...]
    """The machine's preserved ones."""
    binary: Loaded | None


class Subject(Protocol):
    """A process, up to its next exec."""

    pid: int
    writes_a_dump: bool
    address_mask: int
    """Takes the signature off a return address."""

    def read(self, address: int, size: int) -> bytes:
        """Returns less where the memory ends, and nothing if the process has."""

    def binary_at(self, address: int) -> Loaded | None: ...

    def is_in_arena(self, address: int) -> bool:
        """Whether a JIT may have code there."""

    def frames(
        self, state: UserState, start: tuple[int, int, int] | None = None
    ) -> Iterator[NativeFrame | None]:
        """From the innermost outwards. A last `None` says that the outer ones were not found.

        `start` has the return address, stack pointer and frame pointer of one to begin with.
        """


class Seen(NamedTuple):
    """A sample."""

    time: int
    tid: int
    state: UserState
    stack_pointer: int
    frame_pointer: int
    argument: int
    """The first of its system call, if it is of a wait; otherwise 0."""
    is_wait: bool
    link: int = 0
    """The link register, on a machine that has one."""

    def is_running(self, frame: NativeFrame) -> bool:
        """A frame has the sample's stack pointer also if it has called code without a frame."""
        return (frame.start, frame.address) == (self.stack_pointer, self.state.registers[IP])


class Notebook(Protocol):
    """Takes what the readers find."""

    frames: FrameLog

    def add_code(self, subject: Subject, load: Load, time: int) -> None:
        """It holds from just before this time."""

    def files_of(self, subject: Subject) -> Read: ...

    def warn(self, notice: Notice) -> None: ...


class Reader(Protocol):
    can_wait: bool
    """Whether samples may be gathered for a while, to save time."""

    def take(self, samples: Sequence[Seen]) -> None:
        """Logs the frames of new samples."""

    def look_again(self) -> bool:
        """Is called every few milliseconds after new samples, until it returns False."""

    def forked(self, child: Subject) -> "Reader": ...
