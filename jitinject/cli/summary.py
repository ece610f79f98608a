"""The lines that a run ends with."""

from collections.abc import Iterable, Iterator

from jitinject.cli.terminal import complain, counted, size_text, tell, word
from jitinject.report import Notice, Report

USUAL_DESCRIPTOR_LIMIT = 1024
PROCESSES_LISTED = 8


def warn(notices: Iterable[Notice], verbose: bool) -> None:
    """Each kind once, with a count."""
    for notice in notices:
        more = f" ({notice.count:,} of this kind)" if notice.count > 1 else ""
        complain("warning", f"{notice.details[0]}{more}. {notice.advice}")
        if verbose:
            tell(*(f"  also: {detail}" for detail in notice.details[1:]))


def summary(report: Report, verbose: bool, packed: bool) -> Iterator[str]:
    yield from _processes(report, verbose)
    written = "standard output" if report.output == "-" else report.output
    if report.elf_dir:
        size = f"{counted(report.elf_files, 'file')}, {size_text(report.elf_bytes)}"
        written += f" and {report.elf_dir}/ ({size})"
    if report.processes:
        named = f"{report.named_samples:,} of {counted(report.jit_samples, 'sample')} in JIT memory"
        late = f", {report.late_samples:,} of them by late loads" if report.late_samples else ""
        yield f"Named {named}{late}; wrote {written} in {report.seconds:.1f} s"
    else:
        yield f"Copied {counted(report.samples, 'sample')}; wrote {written} in {report.seconds:.1f} s"
    if report.cache_dir:
        yield f"{report.cache_dir} holds {counted(report.cached_binaries, 'sampled binary', 'sampled binaries')}"
    if report.output != "-":
        yield _next(report)
    if report.elf_files > USUAL_DESCRIPTOR_LIMIT and not packed:
        yield "hotspot holds every ELF file open, and may run out of descriptors: use --pack for it."


def _processes(report: Report, verbose: bool) -> Iterator[str]:
    busiest = sorted(report.processes, key=lambda process: -process.jit_samples)
    listed = busiest if verbose else busiest[:PROCESSES_LISTED]
    labels = [f"{process.name or 'process'} (pid {process.pid})" for process in listed]
    width = max(map(len, labels), default=0)
    for label, process in zip(labels, listed, strict=True):
        yield (
            f"{label:{width}}   {counted(process.loads, 'method')} compiled, "
            f"{process.selected:,} selected, {counted(process.remaps_trimmed, 'remap')} trimmed"
        )
        if verbose:
            yield from (f"  from {dump}" for dump in process.dumps)
    if len(listed) < len(busiest):
        yield f"and {counted(len(busiest) - len(listed), 'more process', 'more processes')} (-v lists all)"


def _next(report: Report) -> str:
    output = word(report.output)
    if not report.cache_dir:
        return f"Next: perf report -i {output}   or   hotspot {output}"
    cache = word(report.cache_dir)
    hotspot = f"hotspot --debugPaths {cache}:/usr/lib/debug {output}"
    return f"Next: perf --buildid-dir {cache} report -i {output}   or   {hotspot}"
