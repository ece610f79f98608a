"""`jitinject record`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jitinject.cli import flamegraph, options, terminal
from jitinject.cli.afterwards import Afterwards, where_they_are
from jitinject.cli.passing_through import PassingThrough
from jitinject.cli.rewrite import Telling
from jitinject.cli.startup import load_numpy
from jitinject.cli.terminal import WrongCall
from jitinject.support.errors import explained

if TYPE_CHECKING:
    from jitinject.support.report import Notice


@click.command(cls=PassingThrough, options_metavar="[OPTIONS] [PERF OPTIONS] --")
@click.option(
    "-o",
    "--output",
    "recording",
    type=options.PATH,
    default="perf.data",
    show_default=True,
    help="The recording; NAME.data is rewritten to NAME.jit.data.",
)
@options.pid_list(
    "-p", "--pid", "attach_to", help="Record running processes and their descendants."
)
@click.option("-a", "--all-cpus", is_flag=True, help="Record the whole system.")
@click.option(
    "--wall", is_flag=True, help="Also record where threads wait, and how long. Implies --methods."
)
@click.option(
    "--duration",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="End the recording after so long. A command goes on.",
)
@click.option(
    "--tidy", is_flag=True, expose_value=False, help="Gather the dumps in OUTPUT.dumps, as always."
)
@click.option(
    "--flamegraph",
    "page",
    type=options.PATH,
    metavar="FILE",
    help="Also draw the recording as this page, NAME.folded or NAME.pb.gz. Implies --methods.",
)
@options.source
@options.dump
@options.rewriting
@click.option("--cache/--no-cache", default=True, help="Keep sampled binaries.  [default: on]")
@options.cache_dir
@options.cache_size
@options.as_json
@options.quiet
@options.verbose
@click.argument("command", nargs=-1)
@click.pass_context
def record(
    context: click.Context,
    /,
    command: tuple[str, ...],
    recording: str,
    attach_to: tuple[int, ...],
    all_cpus: bool,
    wall: bool,
    duration: float | None,
    page: str | None,
    source: bool,
    source_dirs: tuple[str, ...],
    strict: bool,
    as_json: bool,
    quiet: bool,
    verbose: int,
    **chosen: Any,
) -> int:
    """Record a command with perf, then rewrite the recording.

    Switches jitdump on for the JVM, Node, CPython, .NET and other runtimes, in child processes too.
    Options that are not listed here go to perf record. Exits as the command did.
    """
    if not (command or attach_to or all_cpus or context.meta["perf_options"]):
        raise click.UsageError("say what to record: -- COMMAND, -p PID or -a.")
    load_numpy()
    from jitinject.capture.options import Option
    from jitinject.capture.plan import Request
    from jitinject.capture.wall import contradiction
    from jitinject.cli.summary import warn
    from jitinject.commands.detail import Detail
    from jitinject.commands.finishing import Outputs
    from jitinject.commands.record import record
    from jitinject.commands.rewrite import Settings
    from jitinject.support.report import Notices
    from jitinject.support.store.files import Files

    perf_options = list(context.meta["perf_options"])
    if wall and (why := contradiction(perf_options)):
        raise WrongCall(why)
    detail = Detail.of(source, source_dirs)
    if detail.with_source and not page:
        raise WrongCall("--source is for the page. Name that with --flamegraph FILE.")
    _check_places(recording, page, command, chosen["dumps"])
    if all_cpus:
        perf_options.append(Option("--all-cpus"))
    methods = chosen["methods"] = chosen["methods"] or wall or bool(page)
    request = Request(command, attach_to, Path(recording), perf_options, methods, wall, duration)
    told = Notices()

    def warn_now(notice: "Notice") -> None:
        warn([notice], verbose=False)
        told.extend([notice])

    def tell(*lines: str) -> None:
        if not quiet:
            terminal.tell(*lines)

    with Files() as files, record(request, files, warn_now, tell) as recorded:
        opened = None if chosen["low_memory"] else recorded.opened
        cache_dir = chosen["cache_dir"] or str(recorded.cache_dir)
        chosen["cache_dir"] = cache_dir if chosen["cache"] else None
        chosen["build_ids"] = True
        telling = Telling(strict, as_json, quiet, verbose)
        after = Afterwards(Settings(**chosen), telling, told.all(), files)
        codes = []
        for piece, result in recorded.recordings.items():
            stamp = piece.name.removeprefix(Path(recording).name)
            own_page = flamegraph.page_of_piece(page, stamp) if page else None
            codes.append(after.finish(piece, opened, Outputs(result, own_page, detail)))
        tell(*where_they_are(recorded.leftovers, Path(recording)))
        if recorded.still_running:
            tell(f"The recording is over. Waiting for the command, pid {recorded.still_running}.")
        return recorded.exit_code() or max(codes)


def _check_places(
    recording: str, page: str | None, command: Sequence[str], dumps: Sequence[str]
) -> None:
    """Refuses outputs that would cost the user a file, before the command is started."""
    from jitinject.commands.record import rewritten_name
    from jitinject.support.store.replacing import Output, check_output

    if recording == "-":
        raise click.UsageError("the recording must be a file.")
    reads = [*filter(os.path.isfile, command), *dumps]
    with explained("checking the outputs"):
        check_output(recording, Output.RECORDING, reads)
        outputs = [recording, str(rewritten_name(Path(recording)))]
        if os.path.exists(recording):
            outputs.append(f"{recording}.old")  # an earlier recording is moved there
        for output in outputs[1:]:
            check_output(output, Output.RECORDING, reads)
        if page is None:
            return
        if page.startswith("-") or os.path.realpath(page) in map(os.path.realpath, outputs):
            raise click.UsageError("--flamegraph needs a file of its own, such as flamegraph.html.")
        check_output(page, Output.PROFILE, reads, "--flamegraph")
