"""What a run tells its caller. The field names are the keys of `--json`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from jitinject.support.errors import JitinjectError

Progress = Callable[[str, int, int], None]
"""Called with the name of a step, the work done in it and its total."""

DETAILS_KEPT = 20


def no_progress(step: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not watch."""


class Kind(StrEnum):
    """The kinds of warning."""

    NO_MARKER = "no-marker"
    ALREADY_INJECTED = "already-injected"
    NOT_INJECTED = "not-injected"
    UNFINISHED_RECORDING = "unfinished-recording"
    MISSING_DUMP = "missing-dump"
    FOREIGN_DUMP = "foreign-dump"
    AMBIGUOUS_DUMP = "ambiguous-dump"
    UNUSED_DUMP = "unused-dump"
    DAMAGED_DUMP = "damaged-dump"
    DAMAGED_PERF_MAP = "damaged-perf-map"
    BAD_LINES = "bad-lines"
    ESTIMATED_CLOCK = "estimated-clock"
    UNKNOWN_CLOCK = "unknown-clock"
    UNTIMED_WAITS = "untimed-waits"
    MISSING_BINARY = "missing-binary"
    CHANGED_BINARY = "changed-binary"
    NOT_CACHED = "not-cached"
    UNKNOWN_PID = "unknown-pid"
    NOT_SWITCHED_ON = "not-switched-on"
    NOT_KEPT = "not-kept"
    NO_KERNEL = "no-kernel"
    CUT_STACKS = "cut-stacks"
    MISSING_CALLERS = "missing-callers"
    NO_FRAME_POINTERS = "no-frame-pointers"
    INEXACT_LINES = "inexact-lines"
    LOST_SAMPLES = "lost-samples"
    UNNAMED_CODE = "unnamed-code"
    UNKNOWN_CODE = "unknown-code"
    OTHER_MACHINE = "other-machine"
    REAL_ADDRESSES = "real-addresses"
    NO_INLINED_FRAMES = "no-inlined-frames"
    BAD_INLINED_FRAMES = "bad-inlined-frames"
    UNUSED_SOURCE_MAP = "unused-source-map"
    SHORTENED_CHAINS = "shortened-chains"
    UNFINISHED_STACKS = "unfinished-stacks"
    UNNAMED_INTERPRETED = "unnamed-interpreted"
    VIRTUAL_THREADS = "virtual-threads"
    AGENT_COST = "agent-cost"
    UNUSED_LOG = "unused-log"
    TOO_FEW_SAMPLES = "too-few-samples"
    SLEEPING_THREADS = "sleeping-threads"
    MANY_SWITCHES = "many-switches"
    UNKNOWN_WAITS = "unknown-waits"
    UNREAD_PIECE = "unread-piece"
    NOT_COMPRESSED = "not-compressed"
    NOT_SAMPLED = "not-sampled"
    DAEMON = "daemon"


OF_THE_RECORDING = (
    *(Kind.NO_MARKER, Kind.NOT_SWITCHED_ON, Kind.NO_KERNEL, Kind.CUT_STACKS, Kind.MISSING_CALLERS),
    *(Kind.NO_FRAME_POINTERS, Kind.INEXACT_LINES, Kind.REAL_ADDRESSES, Kind.NO_INLINED_FRAMES),
    *(Kind.UNFINISHED_STACKS, Kind.UNNAMED_INTERPRETED, Kind.VIRTUAL_THREADS, Kind.AGENT_COST),
    *(Kind.SLEEPING_THREADS, Kind.MANY_SWITCHES, Kind.UNKNOWN_WAITS, Kind.NOT_COMPRESSED),
    *(Kind.NOT_KEPT, Kind.TOO_FEW_SAMPLES, Kind.NOT_SAMPLED, Kind.DAEMON, Kind.OTHER_MACHINE),
)
"""Only recording again mends these."""
HARMLESS = frozenset(
    {*OF_THE_RECORDING, Kind.ALREADY_INJECTED, Kind.UNNAMED_CODE, Kind.UNKNOWN_CODE}
)
"""Nothing was skipped or guessed."""


@dataclass(frozen=True)
class Notice:
    """All warnings of one kind."""

    kind: str
    count: int
    details: tuple[str, ...]
    """What happened and where, for the first few."""
    advice: str
    """The effect and the remedy."""
    share: float | None = None
    """The part of the samples that it concerns, where that is known."""


def notice(kind: Kind, detail: str, advice: str, share: float | None = None) -> Notice:
    return Notice(kind.value, 1, (detail,), advice, share)


@dataclass
class Notices:
    """Collects the warnings of a run, and stops it once there are more than `limit`."""

    limit: int | None = None
    _by_kind: dict[Kind, Notice] = field(default_factory=dict)

    def add(
        self, kind: Kind, detail: str, advice: str, count: int = 1, share: float | None = None
    ) -> None:
        before = self._by_kind.get(kind) or Notice(kind.value, 0, (), advice, share)
        details = (*before.details, detail)[:DETAILS_KEPT]
        self._by_kind[kind] = replace(before, count=before.count + count, details=details)
        errors = sum(notice.count for notice in self.all() if notice.kind not in HARMLESS)
        if self.limit is not None and errors >= max(self.limit, 1):
            raise JitinjectError(
                f"stopped after {errors} error(s), as --max-errors asks. "
                f"The last: {detail}. {advice}"
            )

    def extend(self, notices: Iterable[Notice]) -> None:
        """With notices of one warning each."""
        for one in notices:
            self.add(Kind(one.kind), one.details[0], one.advice, share=one.share)

    def withdraw(self, kind: Kind) -> None:
        """Takes back the warnings of a kind, once a later stage has made up for their cause."""
        self._by_kind.pop(kind, None)

    def all(self) -> tuple[Notice, ...]:
        return tuple(self._by_kind.values())


@dataclass(frozen=True)
class ProcessReport:
    """One process that ran JIT code."""

    pid: int
    name: str
    dumps: tuple[str, ...]
    """The dumps and perf maps that were used."""
    loads: int
    """Pieces of code that those describe."""
    selected: int
    """Those of them that the output maps."""
    remaps_trimmed: int
    jit_samples: int
    named_samples: int


@dataclass(frozen=True)
class Report:
    """The outcome of `inject()`."""

    input: str
    output: str
    elf_dir: str | None
    """None if no ELF file was needed."""
    elf_files: int
    elf_bytes: int
    samples: int
    jit_samples: int
    """Samples whose instruction lay in JIT memory."""
    named_samples: int
    late_samples: int
    """Those named samples that came before their code's load."""
    build_ids_added: int
    cache_dir: str | None
    cached_binaries: int
    processes: tuple[ProcessReport, ...]
    warnings: tuple[Notice, ...]
    seconds: float
    method_view: bool = False
    """Whether samples were rewritten, and no longer hold the addresses of JIT code."""
    longest_chain: int = 0
    """The number of entries in the longest call chain of a method view."""
    jit_stack_samples: int | None = None
    """Samples with a JIT frame anywhere in their stack; None if only a viewer can tell."""
    copied_stacks: int = 0
    only_cached_binaries: int = 0
    """Those cached binaries that a viewer would not find at their own path."""
    read_samples: int = 0
    """Samples with frames that `record` has read from a process's memory."""

    @property
    def exact(self) -> bool:
        """Whether nothing had to be skipped or guessed."""
        return all(notice.kind in HARMLESS for notice in self.warnings)
