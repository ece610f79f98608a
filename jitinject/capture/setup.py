"""Decides what perf is told, and which of its options we carry out ourselves."""

import os
from dataclasses import dataclass

from jitinject.capture import gears, wall
from jitinject.capture.call_graphs import copy_size
from jitinject.capture.defaults import COMPRESSION, default_options
from jitinject.capture.options import Option, values_of
from jitinject.capture.perf import Perf
from jitinject.capture.pieces import CARRIED_OUT, Writing
from jitinject.capture.plan import Request
from jitinject.runtimes.runtime import Launch
from jitinject.support.report import Kind, Notice, notice

WIDE = frozenset({"--all-cpus", "--cgroup", "--cpu", "--uid"})
"""With one of these, perf records more than the command."""
OTHER_TARGETS = WIDE | {"--pid", "--tid"}
WITHOUT_GEARS = frozenset({
    "--event", "--count", "--clockid", "--control", "--delay", "--cgroup", "--group", "--stat",
    "--no-period", "--no-samples", "--no-timestamp", "--raw-samples", "--running-time",
})  # fmt: skip
_BY_CLOCK = frozenset({"--event", "--count", "--branch-any", "--branch-filter"})
"""Without these, the event is ours to choose."""
NOT_COMPRESSED = notice(
    Kind.NOT_COMPRESSED,
    "-z is left out, since perf writes these pieces itself, and only the first could be read",
    "The pieces are larger. To limit their space, add --switch-max-files.",
)


@dataclass(frozen=True)
class Setup:
    options: list[Option]
    """As if perf did everything."""
    words: list[str]
    """The same as a command line."""
    is_listened: bool
    writing: Writing
    has_waits: bool
    clock: Option | None
    """The event that gears may replace."""
    rates: list[int]
    warnings: list[Notice]

    @property
    def is_wide(self) -> bool:
        return any(option.name in WIDE for option in self.options)

    @property
    def has_command_in_it(self) -> bool:
        return all(option.name not in OTHER_TARGETS - {"--all-cpus"} for option in self.options)

    @property
    def for_trial(self) -> list[Option]:
        return [option for option in self.options if option.name not in CARRIED_OUT]

    def for_perf(self, command: int | None) -> list[Option]:
        options = self.for_trial if self.is_listened else list(self.options)
        if all(option.name not in OTHER_TARGETS for option in options):
            options.append(Option("--pid", str(command)) if command else Option("--all-cpus"))
        return options


def set_up(request: Request, launch: Launch, perf: Perf) -> Setup:
    given = list(request.perf_options)
    names = {option.name for option in given}
    if not (request.command or request.pids or names & OTHER_TARGETS):
        given.append(Option("--all-cpus"))
        names.add("--all-cpus")
    options = [*default_options(given, launch.call_graph, perf.grammar, request.wall), *given]
    has_copies = copy_size(launch.call_graph) > 0
    clock = Option("--event", "cpu-clock:I" if names & WIDE and not request.wall else "cpu-clock")
    has_clock = request.wall or (has_copies and not names & _BY_CLOCK)
    if has_clock:
        options.insert(0, clock)
    if request.wall:
        options += [option for option in wall.OPTIONS if option not in given]
    if request.pids:
        options.append(Option("--pid", ",".join(map(str, request.pids))))
    if "--no-bpf-event" in perf.grammar and not names & WIDE:  # which costs a second at the end
        options.append(Option("--no-bpf-event"))

    warnings = []
    if not request.is_listened and names & {"--switch-output", "--switch-output-event"}:
        warnings = [NOT_COMPRESSED] if COMPRESSION in names else []
        options = [option for option in options if option.name != COMPRESSION]
    rate = (values_of("--freq", options) or [""])[-1]
    is_geared = has_clock and has_copies and rate.isdecimal() and not names & WITHOUT_GEARS
    return Setup(
        options=options,
        words=[*perf.words([*options, Option("--output", os.fspath(request.output))])]
        + ["--", *launch.command] * bool(launch.command),
        is_listened=request.is_listened,
        writing=Writing.asked_by(options),
        has_waits=request.wall,
        clock=clock if is_geared else None,
        rates=gears.rates_for(int(rate)) if is_geared else [],
        warnings=warnings,
    )
