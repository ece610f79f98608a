"""`jitinject flamegraph`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

import click

from jitinject.cli import options, terminal
from jitinject.cli.startup import load_numpy, workers

if TYPE_CHECKING:
    from jitinject.flamegraph import Drawn
    from jitinject.report import Notice
    from jitinject.reporters.summary import Change, HotMethod

LONGEST_NAME = 100


class Options(TypedDict, total=False):
    """The keywords of `flamegraph` that a command sets."""

    base: str | None
    pids: tuple[int, ...]
    event: str | None
    dumps: tuple[str, ...]
    cache_dir: str | None
    force: bool
    warnings: Sequence["Notice"]


@click.command()
@click.option(
    "-i",
    "--input",
    type=options.PATH,
    default="perf.data",
    show_default=True,
    help="The recording, raw or rewritten; - is stdin.",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default="flamegraph.html",
    show_default=True,
    help="The page; NAME.folded or - gets folded stacks.",
)
@click.option(
    "--diff", "base", type=options.PATH, metavar="BASE", help="Compare with this earlier recording."
)
@options.pid_list("--pid", "pids", help="Show only these processes.")
@click.option("-e", "--event", metavar="NAME", help="Show only this event.")
@options.dump
@options.cache_dir
@options.as_json
@options.quiet
@options.verbose
@options.force
def flamegraph(
    input: str, output: str, as_json: bool, quiet: bool, verbose: int, **chosen: Unpack[Options]
) -> None:
    """Draw a recording as one page that opens in any browser.

    The page has a flame graph, and each method's hot lines, callers and callees. The terminal gets
    the ten hottest methods. Needs perf, which names the native frames.
    """
    if as_json and output == "-":
        raise click.UsageError("--json and -o - both want standard output.")
    if input == chosen["base"] == "-":
        raise click.UsageError("-i - and --diff - both want standard input.")
    drawn = _draw(input, output, quiet, **chosen)
    _tell(drawn, quiet, verbose)
    if as_json:
        terminal.show_json(drawn)


def page_of_piece(page: str, stamp: str) -> Path:
    """With `--switch-output`, each page has the time stamp of its piece."""
    return Path(page).with_stem(Path(page).stem + stamp)


def draw_recorded(
    rewritten: Path,
    page: Path,
    told: Sequence["Notice"],
    cache_dir: str | None,
    quiet: bool,
    verbose: int,
) -> None:
    """The page gets all warnings; the terminal has had those of `record` and of the rewrite."""
    from jitinject.profile.gaps import KINDS

    drawn = _draw(str(rewritten), str(page), quiet, cache_dir=cache_dir, warnings=told)
    news = set(KINDS).difference(one.kind for one in told)
    untold = tuple(one for one in drawn.warnings if one.kind in news)
    _tell(replace(drawn, warnings=untold), quiet, verbose)


def _draw(input: str, output: str, quiet: bool, **chosen: Unpack[Options]) -> "Drawn":
    load_numpy()
    from jitinject.flamegraph import flamegraph

    with terminal.progress_bar(quiet) as progress:
        return flamegraph(input, output, **chosen, progress=progress, workers=workers())


def _tell(drawn: "Drawn", quiet: bool, verbose: int) -> None:
    from jitinject.cli.summary import warn

    warn(drawn.warnings, verbose > 0)
    if drawn.base_warnings:
        terminal.tell(f"In the base, {drawn.base}:")
        warn(drawn.base_warnings, verbose > 0)
    if not quiet:
        terminal.tell(*_summary(drawn))


def _summary(drawn: "Drawn") -> Iterator[str]:
    yield "  self   total  method, and its hottest lines"
    for method in drawn.methods:
        yield f"{method.self_share:6.1%}  {method.total_share:6.1%}  {_name(method)}"
        if method.lines:
            yield f"{'':18}{_lines(method)}"
    if drawn.base:
        yield "  self    base  change  method that changed most"
    for one in drawn.changes:
        shares = f"{one.self_share:6.1%}  {one.base_self_share:6.1%}"
        yield f"{shares} {one.self_share - one.base_self_share:+7.1%}  {_name(one)}"
    written = "standard output" if drawn.output == "-" else drawn.output
    samples = f"{terminal.counted(drawn.samples, 'sample')} of {drawn.event}"
    yield f"Wrote {written} from {samples} in {drawn.seconds:.1f} s"


def _name(method: "HotMethod | Change") -> str:
    name, binary = method.name, method.binary
    short = name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 3] + "..."
    binary = (binary or "").strip("[]")
    return f"{short}  ({binary})" if binary and name != f"[{binary}]" else short


def _lines(method: "HotMethod") -> str:
    places = ((one.file.rpartition("/")[2], one.line, one.self_share) for one in method.lines)
    return "   ".join(f"{file}:{line} {share:.1%}" for file, line, share in places)
