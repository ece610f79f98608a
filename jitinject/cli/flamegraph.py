"""`jitinject flamegraph`."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jitinject.cli import hottest, options, terminal
from jitinject.cli.startup import load_numpy, workers
from jitinject.cli.terminal import WrongCall

if TYPE_CHECKING:
    from jitinject.commands.flamegraph import Drawn
    from jitinject.outputs.summary import Overview

REGRESSED = 3
"""The exit code of `--fail-above`."""
_SECONDS = r" *(?:(\d{1,9}\.?\d{0,9}|\.\d{1,9})s?)? *"


@click.command()
@click.option(
    "-i",
    "--input",
    "inputs",
    type=options.PATH,
    multiple=True,
    default=("perf.data",),
    show_default=True,
    help="The recording, raw or rewritten; - is stdin. May repeat.",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default="flamegraph.html",
    show_default=True,
    help="The page; NAME.folded or - gets folded stacks, NAME.pb.gz or NAME.pprof gets pprof.",
)
@click.option(
    "--frames",
    type=click.Choice(["source", "all"]),
    help="Only the frames of the program's own language, or all.  "
    "[default: source for the page and the terminal, else all]",
)
@click.option(
    "--time", "period", metavar="START,END", help="Show only these seconds; either may be left out."
)
@click.option(
    "--diff",
    "bases",
    type=options.PATH,
    multiple=True,
    metavar="BASE",
    help="Compare with this earlier recording. May repeat.",
)
@click.option(
    "--fail-above",
    type=float,
    metavar="POINTS",
    help="Exit with 3 if a method has grown by more than this percentage of the base.",
)
@options.pid_list("--pid", "pids", help="Show only these processes.")
@click.option("-e", "--event", metavar="NAME", help="Show only this event.")
@options.source
@options.dump
@options.cache_dir
@click.option(
    "--symfs",
    type=options.PATH,
    metavar="DIR",
    help="Take binaries from below this folder, such as the root of an archive.",
)
@options.as_json
@options.quiet
@options.verbose
@options.force
def flamegraph(
    inputs: tuple[str, ...],
    output: str,
    period: str | None,
    as_json: bool,
    quiet: bool,
    verbose: int,
    **chosen: Any,
) -> int:
    """Draw a recording as one page that opens in any browser.

    The page has a timeline, a flame graph, and each method's hot lines, callers and callees. The
    terminal gets the ten hottest methods.
    """
    if as_json and output == "-":
        raise click.UsageError("--json and -o - both want standard output.")
    _check_comparison(inputs, chosen["bases"], chosen["fail_above"])
    time_range = None if period is None else _time_range(period)
    load_numpy()
    from jitinject.commands.flamegraph import flamegraph
    from jitinject.outputs import reporter_for

    if chosen["bases"] and (why_not := reporter_for(output).why_no_diff):
        raise WrongCall(f"--diff does not go with {why_not}")
    with terminal.progress_bar(quiet) as progress:
        drawn, overview, _ = flamegraph(
            inputs, output, **chosen, time_range=time_range,
            with_overview=not quiet, progress=progress, workers=workers(),
        )  # fmt: skip
    tell(drawn, overview, verbose)
    if as_json:
        terminal.show_json(drawn)
    if not drawn.comparison or not drawn.comparison.regressions:
        return 0
    for line in hottest.regressions(drawn.comparison):
        terminal.complain("regression", line)
    return REGRESSED


def _check_comparison(inputs: Sequence[str], bases: Sequence[str], points: float | None) -> None:
    if [*inputs, *bases].count("-") > 1:
        raise click.UsageError("only one recording can come from standard input.")
    for option, names in (("-i", inputs), ("--diff", bases)):
        if len({Path(name).absolute() for name in names}) < len(names):
            raise WrongCall(f"{option} names a recording twice. Repeats must be runs of their own.")
    if points is not None and not bases:
        raise WrongCall("--fail-above needs a base to compare with. Name one with --diff.")
    if points is not None and not 0 <= points < math.inf:
        raise WrongCall(f"--fail-above {points:g} is no number of points. Write it like 5 or 2.5.")


def _time_range(text: str) -> tuple[float, float]:
    if not (found := re.fullmatch(f"{_SECONDS},{_SECONDS}", text)):
        raise WrongCall(
            f"--time {text!r} is no range. "
            "Give seconds from the first sample, such as 2,7.5 or 30, or ,10."
        )
    start = float(found[1] or 0)
    end = float(found[2] or math.inf)
    if start >= end:
        raise WrongCall(f"--time {text} does not end after it begins. Write it as START,END.")
    return start, end


def page_of_piece(page: str, stamp: str) -> Path:
    """With `--switch-output`, each page has the time stamp of its piece."""
    path = Path(page)
    suffix = ".pb.gz" if page.endswith(".pb.gz") else path.suffix
    return path.with_name(path.name.removesuffix(suffix) + stamp + suffix)


def tell(drawn: "Drawn", overview: "Overview | None", verbose: int) -> None:
    from jitinject.cli.summary import warn

    if overview:
        terminal.tell(*hottest.summary(drawn, overview))
    warn(drawn.warnings, verbose > 0)
    if drawn.base_warnings:
        terminal.tell(f"In the base, {', '.join(drawn.bases)}:")
        warn(drawn.base_warnings, verbose > 0)
