"""What the terminal says of a profile: the hottest methods, what changed, and the findings."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from jitinject.cli import terminal

if TYPE_CHECKING:
    from jitinject.commands.flamegraph import Drawn
    from jitinject.outputs.summary import HotMethod, Overview
    from jitinject.profile.comparing.comparison import Comparison, Difference

LONGEST_NAME = 80
"""A longer name loses its parameters, then its package, and then its end."""
LONGEST_TEXT = 100
OBJECTIONS_LISTED = 3
DIFFERENCES_LISTED = 10
POOLS_LISTED = 4
LONG_WAIT = 0.01
"""Of all time. A line that was blocked for less is not listed."""
STATE_HEADS = "   running   blocked preempted"


def summary(drawn: "Drawn", overview: "Overview") -> Iterator[str]:
    from jitinject.outputs.summary import VISIBLE

    has_waits = overview.has_waits
    heads = STATE_HEADS * has_waits
    yield f"  self   total{heads}  method, and its hottest lines"
    for method in overview.methods:
        waits = _seconds_by_state(method, drawn) if has_waits else ""
        shares = f"{method.self_share:6.1%}  {method.total_share:6.1%}{waits}"
        yield f"{shares}  {_name(method)}"
        yield from (f"{'':{len(shares)}}    {line}" for line in _lines(method, VISIBLE))
    if overview.branches:
        yield "The time is spread over many methods. These are the largest parts of the program:"
        for method in overview.branches:
            yield f"{'':6}  {method.total_share:6.1%}{'':{len(heads)}}  {_name(method)}"
    if outside := [f"{one:.1%} {name}" for name, one in overview.headings if one >= VISIBLE]:
        yield f"Outside the program's own code: {', '.join(outside)}"
    yield from _waits(drawn)
    if drawn.idle_threads:
        yield _idle(drawn.idle_threads)
    if drawn.idle_seconds >= 0.01:
        yield f"Not counted: {drawn.idle_seconds:,.2f} s in which the other threads waited for work"
    if drawn.comparison:
        yield from _comparison(drawn.comparison)
    yield from _findings(drawn)
    for file, objection in overview.objections[:OBJECTIONS_LISTED]:
        yield f"{file.rpartition('/')[2]} is not shown: {objection}"
    written = "standard output" if drawn.output == "-" else drawn.output
    samples = f"{terminal.counted(drawn.samples, 'sample')} of {drawn.event}"
    yield f"Wrote {written} from {samples} in {drawn.seconds:.1f} s"


def _findings(drawn: "Drawn") -> Iterator[str]:
    """The longest wait is in the table of waits already."""
    for one in drawn.findings:
        text = one.text.replace(one.method, _readable(one.method), 1) if one.method else one.text
        if one.kind == "warm-up":
            yield text + _without_start(drawn, one.seconds or 0)
        elif one.kind != "waiting":
            yield text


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
        reason = f"  waiting for {one.waited_for}" if one.waited_for else ""
        yield f"{one.seconds:8.2f} s  {_readable(one.name, with_place=not place)}{place}{reason}"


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
    changes = sorted(  # A caller that is the cause goes before the helper in which it shows.
        (*comparison.callers, *comparison.differences),
        key=lambda one: -abs(one.points) * (2 if one.measure == "total" else 1),
    )
    if not changes:
        yield "No method changed by more than chance."
        return
    yield "change    base  method that changed by more than chance, in points of the scaled base"
    for one in changes[:DIFFERENCES_LISTED]:
        notes = f"  ({one.verdict})" if one.verdict in ("new", "gone") else ""
        notes += "  (in what it calls)" if one.measure == "total" else ""
        notes += "  (several functions, compared as one)" if one.ambiguous else ""
        yield f"{one.points:+6.1f}  {one.base_points:6.1f}  {_name(one)}{notes}"
    if (more := len(changes) - DIFFERENCES_LISTED) > 0:
        yield f"and {more:,} more"


def _readable(name: str, binary: str | None = None, with_place: bool = True) -> str:
    from jitinject.profile.spelling import spelling_of

    spelled = spelling_of(name, binary)
    choices = (spelled.qualified + spelled.parameters, spelled.qualified, spelled.short)
    cut = spelled.short[: LONGEST_NAME - 3] + "..."
    shown = next((one for one in choices if len(one) <= LONGEST_NAME), cut) + spelled.remark
    return f"{shown}  {spelled.place}" if spelled.place and with_place else shown


def _name(method: "HotMethod | Difference") -> str:
    name = _readable(method.name, method.binary)
    binary = (method.binary or "").strip("[]")
    return f"{name}  ({binary})" if binary and name != f"[{binary}]" else name


def _lines(method: "HotMethod", least: float) -> list[str]:
    """They share one row, unless they have their text."""
    lines = [one for one in method.lines if one.self_share >= least]
    places = [f"{one.file.rpartition('/')[2]}:{one.line} {one.self_share:.1%}" for one in lines]
    if not any(one.text for one in lines):
        return ["   ".join(places)] if places else []
    width = max(map(len, places))
    texts = ((one.text or "").strip()[:LONGEST_TEXT] for one in lines)
    return [f"{place:{width}}   {text}".rstrip() for place, text in zip(places, texts, strict=True)]
