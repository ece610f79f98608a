"""Declares what a runtime's module provides. The defaults describe a runtime without quirks."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from jitinject.formats.jitdump.code import Body, CodeFile, SourceLine, Tier
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.lines import OLD_TEXT_OFFSET, Entries
from jitinject.runtimes.machinery import Machinery
from jitinject.runtimes.origins import Origins, OriginsFactory
from jitinject.support.arrays import Ints
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.report import Kind, Notice, notice
from jitinject.support.source import Source
from jitinject.support.store.files import FileLayer

if TYPE_CHECKING:
    from jitinject.machines.architecture import Architecture
    from jitinject.machines.rules import Rule, Stop
    from jitinject.runtimes.reading import Loaded, Notebook, Reader, Subject


@dataclass(frozen=True)
class Launch:
    """A command that is about to be recorded."""

    command: tuple[str, ...]
    environment: Mapping[str, str]
    dump_dir: Path
    """A private folder for the dumps of runtimes that let us choose one. It is removed later."""
    tools_dir: Path
    """The folder for what has to be built, such as the JVM's agent. It is kept between runs."""
    call_graph: str | None = None
    """The value of perf's `--call-graph`, once it is chosen."""
    is_unwound: bool = False
    """Whether the stacks are copies that our own unwinder will read."""
    is_read: bool = False
    """Whether those copies pass through us, so that readers can work."""
    methods: bool = False
    """Whether the method view is wanted, as with `--methods`, `--flamegraph` and `--wall`."""
    programs: frozenset[str] = frozenset()
    """The names of the programs that it seems to run, also behind wrappers and scripts."""
    commands: tuple[tuple[str, ...], ...] = ()
    """The commands in which those programs were found, with their arguments."""
    warnings: tuple[Notice, ...] = ()
    """What will not work; the user is told before the recording begins."""

    @property
    def program(self) -> str:
        return Path(self.command[0]).name if self.command else ""

    def setting(self, **defaults: str) -> "Launch":
        """Returns the launch with these variables, except those that the user has set."""
        return replace(self, environment={**defaults, **self.environment})

    def with_options(self, *words: str, after: int = 1) -> "Launch":
        """Returns the launch with `words` after the command's first word."""
        return replace(self, command=(*self.command[:after], *words, *self.command[after:]))

    def warning(self, kind: Kind, detail: str, advice: str) -> "Launch":
        return replace(self, warnings=(*self.warnings, notice(kind, detail, advice)))

    def adding(self, variable: str, words: str, separator: str = " ") -> "Launch":
        """Puts `words` in front of what the variable holds, so that the user's own win."""
        value = separator.join(filter(None, (words, self.environment.get(variable))))
        return replace(self, environment={**self.environment, variable: value})


class Interpreted(Protocol):
    def lines_of(
        self, addresses: Ints, stored: Ints, live: Ints, times: Ints, lines: Numbering[SourceLine]
    ) -> Ints:
        """The number in `lines` of each frame, or -1. It has a method and two bytecode pointers."""


class OwnFrames(Protocol):
    """What a dump says of the frames of its code, which need no frame pointer then."""

    def rule_at(
        self,
        machine: "Architecture",
        load: int,
        offset: int,
        stop: "Stop",
        thorough: bool,
        body: Callable[[int], Body],
    ) -> "Rule": ...

    def interpreted(self, to_recorded_time: Callable[[Ints], Ints]) -> Interpreted: ...


class LoggedFrames(Protocol):
    def stacks(
        self, loads: Ints, offsets: Ints
    ) -> Iterable[tuple[list[int], Sequence[tuple[bytes, bytes, int]]]]:
        """Bytes of code that have the same frames, and each frame's method, file and line."""


class LogFinder(Protocol):
    other_words: list[str]
    """The values of `--dump` that are no logs."""

    def frames_of(
        self, file: CodeFile, dump: str, pid: int, origins: Origins, warn: Callable[[Notice], None]
    ) -> LoggedFrames:
        """For a file of the process that wrote `dump`, and knows itself as `pid`."""


class Logs(NamedTuple):
    """Files beside a dump, which say what was inlined."""

    finder: Callable[[Iterable[str], Path, FileLayer], LogFinder]
    our_name: re.Pattern[str]
    """Of those that `record` has switched on, with the group `pid`."""


class Runtime(NamedTuple):
    name: str
    switch: str
    """How a user switches jitdump on, in a few words."""
    traces: re.Pattern[bytes]
    """Found in the paths that a process of this runtime maps."""
    names: re.Pattern[bytes] | None = None
    """Found in the names of its dumps and perf maps."""
    stable_name: Callable[[bytes], bytes] = lambda name: name
    """From the name of a piece of code, that of its method: the same in every tier and run.

    A name that is stable already stays as it is.
    """
    machinery: Machinery = Machinery()
    origins: OriginsFactory | None = None
    """Traces stable names and lines back to the sources that a script was generated from."""
    inlining_switch: str | None = None
    """How to get a dump that has inlined frames, if there is a way."""
    enable: Callable[[Launch], Launch] = lambda launch: launch
    """Switches jitdump on for a command and its children."""
    attach: Callable[[int, Launch], None] | None = None
    """Switches it on in a running process."""
    detach: Callable[[int], None] | None = None
    """Switches it off again, unless removing the dump does that."""
    lacks_frame_pointers: bool = False
    """Whether most of its builds do."""
    own_frames: Callable[[Dump], OwnFrames | None] | None = None
    logs: Logs | None = None
    reader: "Callable[[Subject, Loaded, Notebook], Reader | None] | None" = None
    """For a process that has loaded this binary. Raises `Unavailable` with the remedy."""
    as_interpreted: Callable[[bytes], bytes] = lambda name: name
    """Gives one of its stable names the mark of that tier. Any other stays as it is."""
    tier_marks: tuple[tuple[Tier, bytes], ...] = ()
    """Patterns for the names of code in each tier."""
    flaws_of: Callable[[Source, int], Iterable[Notice]] = lambda dump, pid: ()
    """What a dump says will be wrong in the profile of its process."""
    adds_text_offset: bool = False
    """Whether it is known to add 0x40 to line addresses."""
    text_offset_on_32_bits: int = OLD_TEXT_OFFSET
    """What it adds instead in a 32-bit process."""
    misstates_machine: bool = False
    """Whether its dumps name one processor wherever they were written."""
    mend_lines: Callable[[bytes, Entries], Entries] | None = None
    """Given a load's name, repairs its line entries."""

    def runs_in(self, paths: Iterable[bytes]) -> bool:
        """Whether a process that maps these files is of this runtime."""
        return bool(self.traces.search(b"\n".join(paths) + b"\n"))

    def tier_of(self, written: bytes) -> Tier:
        """The tier that a name states. Stubs and builtins have none."""
        marked = (tier for tier, mark in self.tier_marks if re.match(mark, written))
        return next(marked, Tier.UNKNOWN)
