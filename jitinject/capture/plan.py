"""Decides how a command or process is to be recorded. Nothing is started or attached to here."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject import runtimes
from jitinject.capture import call_graphs, folders, running, wall
from jitinject.capture.defaults import COMPRESSION, chosen_call_graph, default_options
from jitinject.capture.options import Grammar, Option, values_of
from jitinject.capture.programs import commands_behind, programs_behind
from jitinject.capture.starter import users_environment
from jitinject.codemap.binaries import cache
from jitinject.runtimes import without_dump
from jitinject.runtimes.runtime import Launch
from jitinject.support.errors import JitinjectError
from jitinject.support.report import Kind

OTHER_TARGETS = ("--all-cpus", "--cgroup", "--cpu", "--pid", "--tid", "--uid")
"""With one of these, perf records more than the command, or something else."""
IN_PIECES = ("--switch-output", "--switch-output-event")


@dataclass(frozen=True)
class Request:
    """What the user wants recorded."""

    command: Sequence[str]
    pids: Sequence[int]
    """Running processes. With these, the command only says for how long."""
    output: Path
    perf_options: Sequence[Option]
    methods: bool
    """Whether the recording is for the method view."""
    wall: bool
    tidy: bool


def planned(request: Request) -> Launch:
    """Returns the command with each runtime's switches, the call graph, and the warnings."""
    command = request.command
    if command and not shutil.which(command[0]):
        raise JitinjectError(f"there is no command {command[0]}. Check its name and the PATH.")
    tools_dir = folders.for_tools(cache.home())
    launch = Launch(
        command=tuple(command),
        environment=users_environment(),
        dump_dir=folders.for_dumps(tools_dir),
        tools_dir=tools_dir,
        call_graph=chosen_call_graph(request.perf_options),
        methods=request.methods,
        programs=programs_behind(command),
        commands=commands_behind(command),
    )
    launch = call_graphs.chosen(launch)
    if _is_in_pieces(request) and values_of(COMPRESSION, request.perf_options):
        launch = launch.warning(
            Kind.NOT_COMPRESSED,
            "-z is left out, since with --switch-output only the first piece could be read",
            "The pieces are larger. To limit their space, add --switch-max-files.",
        )
    if request.pids:
        for pid in request.pids:
            launch = running.checked(pid, launch)
        return launch
    launch = replace(
        launch, warnings=(*launch.warnings, *without_dump.among_programs(launch.programs))
    )
    if command:
        for runtime in runtimes.RUNTIMES:
            launch = runtime.enable(launch)
    return launch


def perf_options(request: Request, launch: Launch, grammar: Grammar) -> list[Option]:
    given = request.perf_options
    options = [*default_options(given, launch.call_graph, grammar, request.wall), *given]
    if request.wall:
        options += [option for option in wall.OPTIONS if option not in given]
    if request.pids:
        options.append(Option("--pid", ",".join(map(str, request.pids))))
    if _is_in_pieces(request):  # perf would run one compressed stream through all of them
        return [option for option in options if option.name != COMPRESSION]
    return options


def _is_in_pieces(request: Request) -> bool:
    return any(values_of(name, request.perf_options) for name in IN_PIECES)
