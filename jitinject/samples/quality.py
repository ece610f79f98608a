"""How good the samples' stacks are: whether they hold JIT frames, and reach all callers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from jitinject import runtimes
from jitinject.codemap.discovery.markers import label
from jitinject.codemap.timeline.space import AddressSpace
from jitinject.formats.jitdump.code import CodeFile
from jitinject.support.report import Kind, Notices

MISLEADING, FEWEST = 0.02, 20
"""A warning takes this share of the samples, and so many."""
RARELY = 0.1
LARGEST_COPY = 65528
NEARLY_LARGEST = 60_000
"""The kernel shortens the largest copy, to fit it into a record."""


@dataclass
class StackCounts:
    """Samples of one process."""

    samples: int = 0
    unknown: int = 0
    """Whose stack only a viewer can put together."""
    with_jit_frame: int = 0
    """Of the others."""
    with_jit_caller: int = 0
    """Those outside JIT code that have two JIT frames or more."""
    copied: int = 0
    cut: int = 0
    cut_bytes: int = 0

    def add_counts(self, other: "StackCounts") -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(other, field.name))


def judge_stacks(
    processes: Sequence[tuple[AddressSpace, StackCounts]],
    files: Sequence[CodeFile],
    notices: Notices,
    is_unwound: bool = False,
) -> StackCounts:
    """Warns of stacks that mislead, and returns the counts of all processes together."""
    total = StackCounts()
    for _, counts in processes:
        total.add_counts(counts)
    enough = max(MISLEADING * total.samples, FEWEST)
    if total.cut >= enough:
        warn_of_cut_copies(total.cut, total.copied, total.cut_bytes // total.cut, notices)
    if is_unwound:  # The unwinder knows better what its chains lack.
        return total
    for space, counts in processes:
        seldom_called = counts.with_jit_caller < RARELY * counts.samples
        if seldom_called and not counts.unknown and counts.samples >= enough:
            _warn_if_only_stacks_show_it(space, files, notices)
    return total


def warn_of_cut_copies(cut: int, copied: int, size: int, notices: Notices) -> None:
    """Warns that `cut` of `copied` stacks were longer than their copy of `size` bytes."""
    remedy = f"Record with --call-graph dwarf,{LARGEST_COPY}."
    if size >= NEARLY_LARGEST:
        remedy = "No copy can be larger. Own times are right."
    notices.add(
        Kind.CUT_STACKS,
        f"{cut:,} of {copied:,} copied stacks were cut at {size:,} bytes",
        f"They lack their outer frames, so callers get too small a share. {remedy}",
    )


def _warn_if_only_stacks_show_it(
    space: AddressSpace, files: Sequence[CodeFile], notices: Notices
) -> None:
    writers = (runtimes.writer_of(files[layer.file]) for layer, _ in space.layers)
    if runtime := next((one for one in writers if one and one.lacks_frame_pointers), None):
        notices.add(
            Kind.MISSING_CALLERS,
            f"the stacks of {label(space.process)} lack most {runtime.name} frames, "
            "as they do without frame pointers",
            "Its functions' shares are wrong. Record with `jitinject record`, and without -g.",
        )
