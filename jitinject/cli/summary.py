"""The lines that a run ends with."""

import os
from collections.abc import Iterable, Iterator

from jitinject.cli.terminal import complain, counted, size_text, tell, word
from jitinject.support.report import Kind, Notice, Report

MOST_FILES_FOR_HOTSPOT = 1000
"""With more it takes twice as long as on the input, and nears the usual limit on descriptors."""
FRAMES_PERF_SHOWS = 127
FEW = 0.02


def warn(notices: Iterable[Notice], verbose: bool, is_strict: bool = False) -> None:
    """Prints each kind of warning once, with a count. What was not cached costs nothing today."""
    for notice in notices:
        if notice.kind == Kind.NOT_CACHED and not (verbose or is_strict):
            continue
        more = f" ({notice.count:,} of this kind)" if notice.count > 1 else ""
        complain("warning", f"{notice.details[0]}{more}. {notice.advice}")
        if verbose:
            tell(*(f"  also: {detail}" for detail in notice.details[1:]))


def summary(report: Report, verbose: bool, packed: bool) -> Iterator[str]:
    written = "standard output" if report.output == "-" else report.output
    if report.elf_dir:
        size = f"{counted(report.elf_files, 'file')}, {size_text(report.elf_bytes)}"
        written += f" and {report.elf_dir}/ ({size})"
    done, *more = _what_was_named(report)
    yield f"{done}; wrote {written} in {report.seconds:.1f} s"
    yield from more
    if verbose:
        yield from _bookkeeping(report)
    better_layout = _layout_for_hotspot(report, packed)
    if report.output != "-":
        perf, hotspot = _viewers(report)
        yield f"Next: {perf}" if better_layout else f"Next: {perf}   or   {hotspot}"
    if better_layout:
        yield (
            f"For hotspot, rewrite with {better_layout}: "
            "with so many ELF files it is slow, and may run out of descriptors"
        )


def _what_was_named(report: Report) -> Iterator[str]:
    """In a dump, Python's functions are callers only: hardly a sample lies in them."""
    if report.read_samples:
        samples = counted(report.samples, "sample")
        yield f"Gave {report.read_samples:,} of {samples} the frames that were read from memory"
    elif not report.processes:
        yield f"Copied {counted(report.samples, 'sample')}"
    if not report.processes:
        return
    in_stacks = report.jit_stack_samples or 0
    selected = sum(process.selected for process in report.processes)
    has_callers = in_stacks > report.named_samples or (report.copied_stacks and selected)
    unnamed = report.jit_samples - report.named_samples
    if has_callers and not unnamed and report.jit_samples < FEW * report.samples:
        yield f"Named {counted(selected, 'method')} that the stacks point to"
    else:
        late = f", {report.late_samples:,} by late loads" if report.late_samples else ""
        samples = counted(report.jit_samples, "sample")
        yield f"Named {report.named_samples:,} of {samples} in JIT memory{late}"
    if report.copied_stacks:
        yield "The stacks are copies, so only a viewer can count the samples with a JIT frame"
    elif has_callers:
        yield f"{in_stacks:,} of {counted(report.samples, 'sample')} have a JIT frame in the stack"


def _bookkeeping(report: Report) -> Iterator[str]:
    busiest = sorted(report.processes, key=lambda process: -process.jit_samples)
    labels = [f"{process.name or 'process'} (pid {process.pid})" for process in busiest]
    width = max(map(len, labels), default=0)
    for label, process in zip(labels, busiest, strict=True):
        yield (
            f"{label:{width}}   {counted(process.loads, 'method')} compiled, "
            f"{process.selected:,} selected, {counted(process.remaps_trimmed, 'remap')} trimmed"
        )
        yield from (f"  from {dump}" for dump in process.dumps)
    if report.cache_dir:
        binaries = counted(report.cached_binaries, "sampled binary", "sampled binaries")
        yield f"The cache holds {binaries} of this recording"
    if report.method_view:
        yield "The method view has no machine code: for perf annotate, rewrite without --methods"


def _layout_for_hotspot(report: Report, packed: bool) -> str | None:
    """Returns the option that would spare hotspot most files, if there are too many."""
    if report.elf_files <= MOST_FILES_FOR_HOTSPOT:
        return None
    if report.copied_stacks or any(one.kind == Kind.REAL_ADDRESSES for one in report.warnings):
        return None if packed else "--pack"
    return "--methods" if packed else "--methods or --pack"


def _viewers(report: Report) -> tuple[str, str]:
    """Returns the commands that open the output in perf and in hotspot."""
    output = word(report.output)
    file = word(os.path.join(report.output, "data")) if os.path.isdir(report.output) else output
    deep = (
        f" --max-stack {report.longest_chain}" if report.longest_chain > FRAMES_PERF_SHOWS else ""
    )
    if not report.cache_dir or not report.only_cached_binaries:
        return f"perf report -i {output}{deep}", f"hotspot {file}"
    cache = word(report.cache_dir)
    hotspot = f"hotspot --debugPaths {cache}:/usr/lib/debug {file}"
    return f"perf --buildid-dir {cache} report -i {output}{deep}", hotspot
