"""`jitinject record` and `jitinject jvm-agent`."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from jitinject.cli import flamegraph, options, terminal
from jitinject.cli.rewrite import Options, rewrite
from jitinject.cli.startup import load_numpy
from jitinject.cli.terminal import WrongCall
from jitinject.errors import JitinjectError, explained

if TYPE_CHECKING:
    from jitinject.capture.leftovers import Leftover
    from jitinject.capture.options import Grammar, Option
    from jitinject.report import Notice

FOLDERS_LISTED = 3


class _PassingThrough(click.Command):
    """Reads our options and perf's by one grammar, since they may share a word, as in `-ag`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from jitinject.capture.options import split
        from jitinject.capture.perf import find_perf

        try:
            perfs = find_perf().grammar
        except JitinjectError:  # `--help` must work all the same, and `record` says it again
            perfs = {}
        ours = self._grammar(ctx)
        given, command = split(args, {**perfs, **ours}, exact=ours.keys() - perfs.keys())
        ctx.meta["given"] = given
        ctx.meta["perf_options"] = [option for option in given if option.name not in ours]
        words = [option.word for option in given if option.name in ours]
        return super().parse_args(ctx, [*words, "--", *command] if command else words)

    def _grammar(self, ctx: click.Context) -> "Grammar":
        from jitinject.capture.options import Declaration, Value

        grammar: Grammar = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option):
                value = Value.NONE if option.is_flag or option.count else Value.REQUIRED
                for names in (option.opts, option.secondary_opts):
                    grammar |= {name: Declaration(max(names, key=len), value) for name in names}
        return grammar


@click.command(cls=_PassingThrough, options_metavar="[OPTIONS] [PERF OPTIONS] --")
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
    "-p", "--pid", "attach_to", help="Record running processes; a JVM gets the agent."
)
@click.option("-a", "--all-cpus", is_flag=True, help="Record the whole system.")
@click.option(
    "--wall", is_flag=True, help="Also record where threads wait, and how long. Implies --methods."
)
@click.option("--tidy", is_flag=True, help="Gather the dumps in the folder OUTPUT.dumps.")
@click.option(
    "--flamegraph",
    "page",
    type=options.PATH,
    metavar="FILE",
    help="Also draw the recording as this page. Implies --methods.",
)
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
    tidy: bool,
    page: str | None,
    strict: bool,
    as_json: bool,
    quiet: bool,
    verbose: int,
    **chosen: Unpack[Options],
) -> int:
    """Record a command with perf, then rewrite the recording.

    Switches jitdump on for the JVM, Node, CPython, .NET and other runtimes, in child processes too.
    Options that are not listed here go to perf record. Exits as the command did.
    """
    if not (command or attach_to or all_cpus or context.meta["perf_options"]):
        raise click.UsageError("say what to record: -- COMMAND, -p PID or -a.")
    load_numpy()
    from jitinject.capture.options import Option
    from jitinject.capture.wall import contradiction
    from jitinject.cli.summary import warn
    from jitinject.record import Request, record
    from jitinject.report import Notices
    from jitinject.store.files import Files
    from jitinject.store.scratch import scratch_files

    perf_options = list(context.meta["perf_options"])
    if wall and (why := contradiction(perf_options)):
        raise WrongCall(why)
    _check_places(recording, page, command, chosen["dumps"])
    if all_cpus:
        perf_options.append(Option("--all-cpus"))
    if quiet:
        perf_options.append(Option("--quiet"))
    methods = chosen["methods"] = chosen["methods"] or wall or bool(page)
    request = Request(command, attach_to, Path(recording), perf_options, methods, wall, tidy)
    told = Notices()

    def warn_now(notice: "Notice") -> None:
        warn([notice], verbose=False)
        told.extend([notice])

    with Files() as files, ExitStack() as cleanup:
        recorded = record(request, files, scratch_files(Path(recording).parent, cleanup), warn_now)
        chosen["_opened"] = None if chosen["low_memory"] else recorded.opened
        if not quiet:
            terminal.tell(*_where_they_are(recorded.leftovers, tidy))
        if not chosen["cache"]:
            chosen["cache_dir"] = None
        elif not chosen["cache_dir"]:
            chosen["cache_dir"] = str(recorded.cache_dir)
        chosen["files"] = files
        chosen["build_ids"] = True
        advice = _advice(context.meta["given"], command, told.all())
        after = _Afterwards(strict, as_json, quiet, verbose, told.all(), advice, chosen)
        codes = []
        for piece, result in recorded.recordings.items():
            stamp = piece.name.removeprefix(Path(recording).name)
            own_page = flamegraph.page_of_piece(page, stamp) if page else None
            codes.append(after.finish(piece, result, own_page))
    return recorded.exit_code or max(codes)


@dataclass(frozen=True)
class _Afterwards:
    """What is done with each recording that perf wrote. One that fails does not cost the others."""

    strict: bool
    as_json: bool
    quiet: bool
    verbose: int
    told: Sequence["Notice"]
    """The warnings that the user had before the recording."""
    advice: Mapping[str, str]
    chosen: Options

    def finish(self, recording: Path, result: Path, page: Path | None) -> int:
        """Rewrites and draws a recording. Returns the exit code for a command that succeeded."""
        chosen: Options = {**self.chosen, "input": recording, "output": result}
        drawing = page and flamegraph.RecordedPage(
            recording, page, self.told, chosen["cache_dir"], chosen["files"]
        )
        if drawing:
            chosen["_afterwards"] = drawing.read
        try:
            code = rewrite(
                self.strict, self.as_json, self.quiet, self.verbose,
                told=self.told, advice=self.advice, **chosen,
            )  # fmt: skip
        except JitinjectError as error:
            terminal.complain("error", str(error))
            return 1
        if not drawing:
            return code
        try:
            drawing.draw(self.quiet, self.verbose)
        except JitinjectError as error:
            terminal.complain("warning", f"{page} was not drawn: {error}")
            return int(self.strict)
        return code


def _check_places(
    recording: str, page: str | None, command: Sequence[str], dumps: Sequence[str]
) -> None:
    """Refuses outputs that would cost the user a file, before the command is started."""
    from jitinject.record import rewritten_name
    from jitinject.store.replacing import Output, check_output

    if recording == "-":
        raise click.UsageError("the recording must be a file.")
    reads = [*filter(os.path.isfile, command), *dumps]
    with explained("checking the outputs"):
        check_output(recording, Output.RECORDING, reads)
        outputs = [recording, str(rewritten_name(Path(recording)))]
        if os.path.exists(recording):
            outputs.append(f"{recording}.old")  # perf moves an earlier recording there
        for output in outputs[1:]:
            check_output(output, Output.RECORDING, reads)
        if page is None:
            return
        if page.startswith("-") or os.path.realpath(page) in map(os.path.realpath, outputs):
            raise click.UsageError("--flamegraph needs a file of its own, such as flamegraph.html.")
        check_output(page, Output.PROFILE, reads, "--flamegraph")


def _where_they_are(leftovers: Sequence["Leftover"], tidy: bool) -> Iterator[str]:
    folders = sorted({str(leftover.path.parent) for leftover in leftovers})
    if not folders:
        return
    size = terminal.size_text(sum(leftover.size for leftover in leftovers))
    places = ", ".join(folders[:FOLDERS_LISTED])
    if len(folders) > FOLDERS_LISTED:
        places += f" and {len(folders) - FOLDERS_LISTED:,} more"
    line = f"Dumps and perf maps: {terminal.counted(len(leftovers), 'file')}, {size}, in {places}"
    yield line if tidy else f"{line}; --tidy gathers those of ended processes beside the recording"


def _advice(
    given: Sequence["Option"], command: Sequence[str], told: Sequence["Notice"]
) -> dict[str, str]:
    """Returns better advice, by kind of warning, where a rewrite's would be to use `record`."""
    from jitinject.capture.defaults import COPYING_RATE
    from jitinject.report import Kind
    from jitinject.runtimes import cpython

    words = [option.word for option in given if option.name not in ("-g", "--call-graph")]
    words.append(f"--call-graph={cpython.CALL_GRAPH}")
    if all(option.name not in ("--freq", "--count") for option in given):
        words.append(f"--freq={COPYING_RATE}")
    again = shlex.join(["jitinject", "record", *words, *(["--", *command] if command else [])])
    foreseen = next((one.advice for one in told if one.kind == Kind.NOT_SWITCHED_ON), None)
    return {
        Kind.MISSING_CALLERS: f"The shares of Python functions are wrong. Record again: {again}",
        Kind.NO_MARKER: foreseen
        or "Either no JIT ran, or its runtime is too old (Python needs 3.13), was running "
        "already, or did not get the environment, which holds the switches.",
    }


@click.command()
def jvm_agent() -> None:
    """Print the path of the JVM agent, building it if need be.

    Use it as: java -agentpath:$(jitinject jvm-agent)[=DUMP_FOLDER] -XX:+PreserveFramePointer
    """
    load_numpy()
    from jitinject.binaries.cache import home
    from jitinject.capture.folders import for_tools
    from jitinject.runtimes.jvm_tools import build_agent

    with explained("building the JVM agent"):
        terminal.show(str(build_agent(for_tools(home()))))
