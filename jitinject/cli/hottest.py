"""What the terminal says of a profile: the hottest methods, what changed, and the findings."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from jitinject.cli import terminal

if TYPE_CHECKING:
    from jitinject.commands.flamegraph import Drawn
    from jitinject.outputs.summary import HotMethod, Overview
    from jitinject.profile.comparing.comparison import Comparison, Difference

LONGEST_NAME = 100
NAME_WITH_FOLDERS = 70
"""A longer name keeps only the last folder of its path."""
VISIBLE = 0.0005
"""A smaller share would be printed as 0.0%."""
DIFFERENCES_LISTED = 10
POOLS_LISTED = 4
LONG_WAIT = 0.01
"""Of all time. A line that was blocked for less is not listed."""
STATE_HEADS = "   running   blocked preempted"

_FOLDERS = re.compile(r"(?<=[ :])(?:file://)?/\S*/(?=[^/\s]+/[^/\s]+$)")
"""All of a path but its last folder and its file."""


def summary(drawn: "Drawn", overview: "Overview") -> Iterator[str]:
    has_waits = overview.has_waits
    heads = STATE_HEADS * has_waits
    yield f"  self   total{heads}  method, and its hottest lines"
    for method in overview.methods:
        waits = _seconds_by_state(method, drawn) if has_waits else ""
        shares = f"{method.self_share:6.1%}  {method.total_share:6.1%}{waits}"
        yield f"{shares}  {_name(method)}"
        if lines := _lines(method):
            yield f"{'':{len(shares)}}    {lines}"
    if overview.branches:
        yield "The time is spread over many methods. These are the largest parts of the program:"
        for method in overview.branches:
            yield f"{'':6}  {method.total_share:6.1%}{'':{len(heads)}}  {_name(method)}"
    if outside := [f"{one:.1%} {name}" for name, one in overview.headings if one >= VISIBLE]:
        yield f"Outside the program's own code: {', '.join(outside)}"
    yield from _waits(drawn)
    if drawn.idle_threads:
        yield _idle(drawn.idle_threads)
    if drawn.comparison:
        yield from _comparison(drawn.comparison)
    for finding in drawn.findings:
        remedy = _without_start(drawn, finding.seconds or 0) if finding.kind == "warm-up" else ""
        yield finding.text + remedy
    written = "standard output" if drawn.output == "-" else drawn.output
    samples = f"{terminal.counted(drawn.samples, 'sample')} of {drawn.event}"
    yield f"Wrote {written} from {samples} in {drawn.seconds:.1f} s"


def _seconds_by_state(method: "HotMethod", drawn: "Drawn") -> str:
    """Splits the method's own time. For repeats, these are the seconds of one run."""
    running = max(method.self_share - method.blocked_share - method.preempted_share, 0)
    whole = drawn.weight / len(drawn.inputs) / 1e9
    shares = (running, method.blocked_share, method.preempted_share)
    return "".join(f"{share * whole:8.2f} s" for share in shares)


def _waits(drawn: "Drawn") -> Iterator[str]:
    least = LONG_WAIT * drawn.weight / len(drawn.inputs) / 1e9
    if waits := [one for one in drawn.waits if one.seconds >= least]:
        yield "Where the program was blocked:"
    for one in waits:
        place = f"  {(one.file or '').rpartition('/')[2]}:{one.line}" if one.line else ""
        yield f"{one.seconds:8.2f} s  {_shortened(one.name)}{place}"


def _idle(pools: Mapping[str, int]) -> str:
    names = [name if count == 1 else f"{name} ({count:,})" for name, count in pools.items()]
    listed = ", ".join(names[:POOLS_LISTED]) + " and others" * (len(names) > POOLS_LISTED)
    return f"Not counted: {terminal.counted(sum(pools.values()), 'idle thread')}: {listed}"


def _without_start(drawn: "Drawn", seconds: float) -> str:
    named = () if drawn.inputs == ("perf.data",) else drawn.inputs
    inputs = "".join(f"-i {terminal.word(one)} " for one in named)
    return f" To leave it out: jitinject flamegraph {inputs}--time {seconds:g},"


def regressions(comparison: "Comparison") -> Iterator[str]:
    for one in comparison.regressions:
        where = " with what it calls" if one.measure == "total" else ""
        yield (
            f"{_name(one)} grew by {one.points:.1f} points{where}, "
            f"which is more than --fail-above {comparison.fail_above:g}"
        )


def _comparison(comparison: "Comparison") -> Iterator[str]:
    if comparison.scaled_by == "unchanged":
        factor = f"{comparison.factor:.3g}"
        yield f"The base is scaled by {factor}, so that the methods that did not change agree."
    else:
        yield "No majority of the methods stayed the same, so shares are compared."
    if not comparison.differences:
        yield "No method changed by more than chance."
        return
    yield "change    base  method that changed by more than chance, in points of the scaled base"
    for one in comparison.differences[:DIFFERENCES_LISTED]:
        notes = f"  ({one.verdict})" if one.verdict in ("new", "gone") else ""
        notes += "  (several functions, compared as one)" if one.ambiguous else ""
        yield f"{one.points:+6.1f}  {one.base_points:6.1f}  {_name(one)}{notes}"
    if (more := len(comparison.differences) - DIFFERENCES_LISTED) > 0:
        yield f"and {more:,} more"


def _shortened(name: str) -> str:
    if len(name) > NAME_WITH_FOLDERS:
        name = _FOLDERS.sub(".../", name[: 10 * LONGEST_NAME])
    if len(name) > LONGEST_NAME:
        name = name[: LONGEST_NAME - 3] + "..."
    return name


def _name(method: "HotMethod | Difference") -> str:
    name = _shortened(method.name)
    binary = (method.binary or "").strip("[]")
    return f"{name}  ({binary})" if binary and name != f"[{binary}]" else name


def _lines(method: "HotMethod") -> str:
    places = ((one.file.rpartition("/")[2], one.line, one.self_share) for one in method.lines)
    return "   ".join(
        f"{file}:{line} {share:.1%}" for file, line, share in places if share >= VISIBLE
    )
