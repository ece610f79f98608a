"""Records with perf, with each runtime switched on, and leaves nothing behind.

All that can be checked is checked first: an agent, once loaded, stays in a JVM for good.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject.capture import daemons, folders, leftovers, perf, place, running, wall
from jitinject.capture.command import Command
from jitinject.capture.keeper import NOT_KEPT, Keeper
from jitinject.capture.leftovers import Leftover
from jitinject.capture.plan import Request, planned
from jitinject.capture.session import Session
from jitinject.capture.setup import set_up
from jitinject.capture.tidying import Tidying
from jitinject.codemap.binaries import cache
from jitinject.commands.reading import unwinding_for
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.formats.perfdata.opening import Input, open_input
from jitinject.formats.perfdata.sideband import SideBand
from jitinject.support.errors import JitinjectError, explained
from jitinject.support.processes import descendants, described
from jitinject.support.report import Kind, Notice, Notices, notice
from jitinject.support.run import Run
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.scratch import Scratch, scratch_files

NO_KERNEL = notice(
    Kind.NO_KERNEL,
    "kernel frames are left out, since kernel.perf_event_paranoid forbids them to this user",
    "Time in system calls and page faults is missing from the methods. "
    "For it, run as root, or: sudo sysctl kernel.perf_event_paranoid=1",
)
DESCENDANTS_LISTED = 8


@dataclass(frozen=True)
class Recorded:
    recordings: dict[Path, Path]
    """Each with the name for its rewrite; several with `--switch-output`."""
    leftovers: list[Leftover]
    """The dumps and perf maps that were written for it."""
    cache_dir: Path
    """The usual one, unless the user has no home."""
    opened: tuple[Input, tuple[Notice, ...]] | None
    """The only recording with its warnings, which its rewrite need not read again."""
    still_running: int | None
    """The command's pid, if it has outlasted its recording."""
    exit_code: Callable[[], int]
    """Waits for the command."""


@contextmanager
def record(
    request: Request, files: Files, warn: Callable[[Notice], None], tell: Callable[[str], None]
) -> Iterator[Recorded]:
    """`warn` is told beforehand what will not work.

    Files that have gone meanwhile are held in `files`, which the rewrite must be given.
    """
    output = request.output
    with ExitStack() as cleanup:
        with explained("recording"):
            program = perf.find_perf()
            named = list(dict.fromkeys(map(running.process_of, request.pids)))
            request = replace(request, pids=[*named, *_taken_in(named, request, tell)])
            cleanup.enter_context(place.claimed(output))
            tools_dir = folders.for_tools(cache.home())
            dump_dir = cleanup.enter_context(folders.for_dumps(tools_dir))
            launch = planned(request, tools_dir, dump_dir)
            setup = set_up(request, launch, program)
            trial = perf.try_out(program, setup.for_trial)
            if request.wall and trial.hides_kernel:
                raise wall.refusal(perf.paranoia())
            is_denied = trial.hides_kernel and not perf.asks_for_user_mode(setup.for_trial)
            for warning in (*launch.warnings, *setup.warnings, *[NO_KERNEL] * is_denied):
                warn(warning)

            earlier = place.recordings_at(output)
            tidying = cleanup.enter_context(closing(Tidying(place.dumps_of(output), dump_dir)))
            for pid in request.pids:
                tidying.attach(pid, launch, pid in named, warn)
            command = None
            if launch.command:
                command = cleanup.enter_context(
                    closing(Command(launch.command, launch.environment))
                )
            keeper = Keeper(layer_for_run(files))
            peers = daemons.Peers(command.pid) if command and not request.pids else None
            observers = [keeper, *filter(None, [peers])]
            session = Session(
                program, setup, trial, output, command, request.duration, observers, warn
            )
            ending = session.run()
            found = place.recordings_at(output).items()
            if not (new := [path for path, version in found if earlier.get(path) != version]):
                raise JitinjectError(f"perf wrote no {output}. Check the options for it.")

            scratch = scratch_files(output.parent, cleanup)
            opened, side_band = _first_look(new, unwinding_for(request.methods), files, scratch)
            family = leftovers.family_of(command.pid, side_band) if command else set()
            left = tidying.gather(family if not request.pids else set(), side_band)
            has_ended = command is None or command.exit_code() is not None
            late = [NOT_KEPT] * keeper.gave_up
            if command and peers and not setup.is_wide:
                late += peers.busy_ones(command.seconds, family)
                late += daemons.survivors(family) if has_ended and not ending.received else ()
            for warning in late:
                warn(warning)
        rewritten = rewritten_name(output).name
        names = (output.with_name(rewritten + one.name.removeprefix(output.name)) for one in new)
        home = cache.home() if os.access(cache.home(), os.W_OK) else tools_dir
        yield Recorded(
            recordings=dict(zip(new, names, strict=True)),
            leftovers=left,
            cache_dir=home / cache.default_folder().name,
            opened=opened,
            still_running=command.pid if command and not has_ended else None,
            exit_code=ending.exit_code,
        )


def rewritten_name(recording: Path) -> Path:
    """`NAME.data` is rewritten to `NAME.jit.data`."""
    return recording.parent / (recording.name.removesuffix(".data") + ".jit.data")


def _taken_in(pids: Sequence[int], request: Request, tell: Callable[[str], None]) -> list[int]:
    """Returns the descendants that the processes have already. perf follows later ones itself."""
    is_wanted = pids and all(option.name != "--no-inherit" for option in request.perf_options)
    if found := descendants(pids) if is_wanted else []:
        listed = ", ".join(map(described, found[:DESCENDANTS_LISTED]))
        more = len(found) - DESCENDANTS_LISTED
        tell(f"Also recording the descendants {listed}" + f" and {more:,} more" * (more > 0))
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
