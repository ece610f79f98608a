"""Decides how a command or process is to be recorded. Nothing is started or attached to here."""

import resource
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject import runtimes
from jitinject.capture import call_graphs, running
from jitinject.capture.command import users_environment
from jitinject.capture.defaults import chosen_call_graph, traces_hardware
from jitinject.capture.options import Option
from jitinject.capture.programs import commands_behind, programs_behind
from jitinject.runtimes import without_dump
from jitinject.runtimes.runtime import Launch
from jitinject.support.errors import JitinjectError

LEFT_TO_PERF = frozenset({
    "--threads", "--kcore", "--overwrite", "--switch-output-event", "--tail-synthesize",
    "--off-cpu", "--snapshot", "--aux-sample", "--aio",
})  # fmt: skip
"""With these, perf's output is no plain stream, and it writes the recording itself."""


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
    duration: float | None
    """Seconds."""

    @property
    def is_listened(self) -> bool:
        """With a limit on file sizes, all that perf passes to us would count as one file."""
        is_limited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
        is_left = any(option.name in LEFT_TO_PERF for option in self.perf_options)
        return not (is_limited or is_left or traces_hardware(self.perf_options))


def planned(request: Request, tools_dir: Path, dump_dir: Path) -> Launch:
    """Returns the command with each runtime's switches, the call graph, and the warnings."""
    command = request.command
    if command and not shutil.which(command[0]):
        raise JitinjectError(f"there is no command {command[0]}. Check its name and the PATH.")
    launch = Launch(
        command=tuple(command),
        environment=users_environment(),
        dump_dir=dump_dir,
        tools_dir=tools_dir,
        call_graph=chosen_call_graph(request.perf_options),
        methods=request.methods,
        programs=programs_behind(command),
        commands=commands_behind(command),
    )
    launch = call_graphs.chosen(launch)
    launch = replace(launch, is_read=launch.is_unwound and request.is_listened)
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
