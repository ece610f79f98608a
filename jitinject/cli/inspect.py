"""`jitinject inspect`."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from jitinject.cli import options, terminal
from jitinject.cli.startup import load_numpy, workers
from jitinject.cli.terminal import counted

if TYPE_CHECKING:
    from jitinject.commands.inspect import DumpFindings, RecordingFindings

PROCESSES_LISTED = 20


@click.command()
@click.argument("file", type=options.PATH, default="perf.data")
@options.dump
@click.option("--records", "with_records", is_flag=True, help="List every record of a dump.")
@options.as_json
@options.verbose
@options.force
def inspect(
    file: str, dumps: tuple[str, ...], with_records: bool, as_json: bool, verbose: int, force: bool
) -> None:
    """Explain a recording or a dump: why are there still hex addresses?"""
    load_numpy()
    from dataclasses import asdict

    from jitinject.cli.summary import warn
    from jitinject.commands.inspect import DumpFindings, inspected

    with ExitStack() as stack:
        with terminal.progress_bar(quiet=False) as progress:
            findings, records = stack.enter_context(
                inspected(file, dumps, force, progress, workers())
            )
        if as_json:
            terminal.show_json(
                asdict(findings) | ({"records": list(records)} if with_records else {})
            )
        elif isinstance(findings, DumpFindings):
            terminal.show(*_dump_lines(findings))
            for record in records if with_records else ():
                terminal.show(*_record_lines(record))
        else:
            terminal.show(*_recording_lines(findings, verbose > 0))
            warn(findings.warnings, verbose > 0)


def _recording_lines(found: "RecordingFindings", verbose: bool) -> Iterator[str]:
    traits = ", compressed" if found.compressed else ""
    traits += ", unfinished" if found.unfinished else ""
    yield f"{found.path}: a recording in the {found.form} form{traits}"
    yield f"  events   {', '.join(found.events)}"
    hint = "" if found.clock == "monotonic" else " (for dumps, record with -k mono)"
    yield f"  clock    {found.clock}{hint}"
    yield f"  samples  {found.samples:,}, of which {found.jit_samples:,} in JIT memory"
    if found.jit_samples:
        share = 10_000 * found.named_samples // found.jit_samples / 100  # never rounded up to 100
        yield f"  named    {found.named_samples:,} of those ({share:g}%)"
    if found.read_samples:
        yield f"  read     {found.read_samples:,} have frames that `record` has read from memory"
    yield from ("", "JIT processes" if found.processes else "No process ran JIT code.")
    for process in found.processes[: None if verbose else PROCESSES_LISTED]:
        runtime = f", {process.runtime}" if process.runtime else ""
        named = f"{process.named_samples:,} of {counted(process.jit_samples, 'sample')} named"
        yield f"  {process.name} (pid {process.pid}{runtime}): {named}"
        if process.injected:
            yield "    rewritten already"
        yield from (f"    found {dump}" for dump in process.dumps)
        yield from (f"    no dump at {place}: {why}" for place, why in process.not_found.items())
    if not verbose and len(found.processes) > PROCESSES_LISTED:
        yield f"  and {len(found.processes) - PROCESSES_LISTED:,} more; -v lists them all"
    yield from ("", "Busiest ranges without a name") if found.unnamed else ()
    for gap in found.unnamed:
        yield f"  {gap.samples:>9,}  {gap.start:x}-{gap.end:x} (pid {gap.pid}): {gap.cause}"
        yield f"  {'':9}  {gap.remedy}"
    yield from ("", "Hottest methods") if found.hottest else ()
    yield from (f"  {one.samples:>9,}  {one.name} (pid {one.pid})" for one in found.hottest)
    if any(process.dumps for process in found.processes):
        yield from ("", f"Viewers show these names after: jitinject -i {terminal.word(found.path)}")


def _dump_lines(found: "DumpFindings") -> Iterator[str]:
    yield f"{found.path}: a jitdump of version {found.version}, by pid {found.pid}"
    yield f"  runtime  {found.runtime or 'not recognised'}"
    yield f"  machine  {found.machine}, {found.byte_order}-endian"
    yield f"  clock    {found.clock}"
    yield f"  records  {', '.join(f'{count:,} {kind}' for kind, count in found.counts.items())}"
    yield f"  code     {terminal.size_text(found.code_bytes)}"
    if found.line_address_bias:
        yield f"  lines    {found.line_address_bias:#x} bytes late, which a rewrite corrects"
    for damage in found.damage:
        yield f"  damage   {damage['size']} bytes at offset {damage['offset']}: {damage['what']}"
    if not found.damage:
        yield "  damage   none"


def _record_lines(record: dict[str, Any]) -> Iterator[str]:
    def spelled(fields: dict[str, Any]) -> str:
        return " ".join(
            f"{key}={value:#x}" if key.endswith(("address", "vma")) else f"{key}={value}"
            for key, value in fields.items()
            if not isinstance(value, list)
        )

    offset = record.pop("offset")
    kind = record.pop("type")
    yield f"{offset:>10}  {kind:14}  {spelled(record)}"
    for table in (value for value in record.values() if isinstance(value, list)):
        yield from (f"{'':28}{spelled(row) if isinstance(row, dict) else row}" for row in table)
