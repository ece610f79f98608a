"""Records with perf, with jitdump switched on and the files of containers kept.

All that can be checked is checked first: an agent, once loaded, stays in a JVM for good.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject.capture import leftovers, perf, running, wall
from jitinject.capture.leftovers import Before, Leftover
from jitinject.capture.plan import OTHER_TARGETS, Request, perf_options, planned
from jitinject.capture.watching import run_watched
from jitinject.codemap.binaries import cache
from jitinject.commands.reading import unwinding_for
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.formats.perfdata.noted_end import note_end
from jitinject.formats.perfdata.opening import Input, open_input
from jitinject.formats.perfdata.sideband import SideBand
from jitinject.runtimes.runtime import Launch
from jitinject.support.errors import JitinjectError, explained
from jitinject.support.report import Kind, Notice, Notices, notice
from jitinject.support.run import Run
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.places import TIDY
from jitinject.support.store.scratch import Scratch, scratch_files

FILE_CLOCK_LAG = 20_000_000
"""Nanoseconds. A file's time is that of the kernel's last tick."""

NO_KERNEL = notice(
    Kind.NO_KERNEL,
    "kernel frames are left out, since kernel.perf_event_paranoid forbids them to this user",
    "Time in system calls and page faults is missing from the profile. "
    "For it, run as root, or: sudo sysctl kernel.perf_event_paranoid=1",
)


@dataclass(frozen=True)
class Recorded:
    exit_code: int
    recordings: dict[Path, Path]
    """What perf wrote, each with the name for its rewrite; several with `--switch-output`."""
    leftovers: list[Leftover]
    """The dumps and perf maps that were written for it."""
    cache_dir: Path
    """The usual one, unless the user has no home."""
    opened: tuple[Input, tuple[Notice, ...]] | None
    """The only recording with its warnings, which its rewrite need not read again."""


def record(
    request: Request, files: Files, scratch: Scratch, warn: Callable[[Notice], None]
) -> Recorded:
    """Runs perf. `warn` is told beforehand what will not work.

    Containers' files are held in `files`, which the rewrite must be given.
    """
    output = request.output
    pids = list(dict.fromkeys(map(running.process_of, request.pids)))
    request = replace(request, pids=pids)
    with explained("recording"), leftovers.without_empty_log_folder():
        program = perf.find_perf()
        launch = planned(request)
        options = perf_options(request, launch, program.grammar)
        permitted = perf.try_out(program, options)
        if request.wall and permitted.hides_kernel:
            raise wall.refusal(perf.paranoia())
        for warning in (*launch.warnings, NO_KERNEL) if permitted.hides_kernel else launch.warnings:
            warn(warning)

        earlier = _recordings(output)
        usual = (Path(), Path("/tmp"), launch.dump_dir)
        before = Before.look(usual, time.time_ns() - FILE_CLOCK_LAG)
        _attach(pids, launch, warn)
        exit_code, ended = run_watched(
            request, launch, program, [*options, *permitted.options], files, warn
        )
        new = [path for path, state in _recordings(output).items() if earlier.get(path) != state]
        if not new:
            raise JitinjectError("perf wrote no recording. Its message above says why.")
        if request.wall:
            note_end(new[-1], ended)

        opened, side_band = _first_look(new, unwinding_for(request.methods), files, scratch)
        ours = {one.pid for one in side_band}
        if any(option.name in OTHER_TARGETS for option in options):
            ours = {*pids, *(leftovers.started_by_perf(side_band) if launch.command else ())}
        left = leftovers.dumps_and_maps(ours, side_band, before)
        leftovers.make_logs_private(left)
        if not pids:
            leftovers.remove_litter(left, before)
        if request.tidy:
            left = list(leftovers.gathered(left, output.with_name(output.name + TIDY)))
    rewritten = rewritten_name(output).name
    names = (output.with_name(rewritten + path.name.removeprefix(output.name)) for path in new)
    home = cache.home() if os.access(cache.home(), os.W_OK) else launch.tools_dir
    cache_dir = home / cache.default_folder().name
    return Recorded(exit_code, dict(zip(new, names, strict=True)), left, cache_dir, opened)


def rewritten_name(recording: Path) -> Path:
    """`NAME.data` is rewritten to `NAME.jit.data`."""
    return recording.parent / (recording.name.removesuffix(".data") + ".jit.data")


def _attach(pids: Sequence[int], launch: Launch, warn: Callable[[Notice], None]) -> None:
    for pid in pids:
        for flaw in running.attach(pid, launch):
            if flaw.kind != Kind.NO_FRAME_POINTERS or not launch.is_unwound:
                warn(flaw)


def _recordings(output: Path) -> dict[Path, tuple[int, int]]:
    """Finds the output and its time-stamped pieces, except empty ones."""
    found = {}
    for name in sorted(os.listdir(output.parent)):
        if re.fullmatch(re.escape(output.name) + r"(\.\d{16})?", name):
            with suppress(FileNotFoundError):
                if (status := output.with_name(name).stat()).st_size:
                    found[output.with_name(name)] = status.st_ino, status.st_mtime_ns
    return found


def _first_look(
    recordings: list[Path], unwinding: Unwinding, files: Files, scratch: Scratch
) -> tuple[tuple[Input, tuple[Notice, ...]] | None, list[SideBand]]:
    """Returns the side band of all. A damaged recording is for its rewrite to report."""
    only = None
    side_band: list[SideBand] = []
    for path in recordings:
        with suppress(JitinjectError), ExitStack() as cleanup:
            own = scratch if len(recordings) == 1 else scratch_files(path.parent, cleanup)
            run = Run(layer_for_run(files), own, Notices())
            opened = open_input(str(path), run, unwinding)
            side_band += opened.survey.side_band
            only = (opened, run.notices.all()) if len(recordings) == 1 else None
    return only, side_band
