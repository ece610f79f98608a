"""Runs perf, and meanwhile watches the recorded processes for what perf does not keep.

`keeper` holds the files of containers, `governor` bounds the cost of waits, and a runtime may have
a watcher of its own.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing

from jitinject import runtimes
from jitinject.capture import call_graphs, perf
from jitinject.capture.governor import governed
from jitinject.capture.keeper import MOST_COPIED, POLL, Keeper
from jitinject.capture.live_pids import LivePids
from jitinject.capture.options import Option
from jitinject.capture.plan import OTHER_TARGETS, Request
from jitinject.runtimes.runtime import Launch
from jitinject.support.report import Kind, Notice, notice
from jitinject.support.store.files import Files, layer_for_run

PAUSES_ONE_EVENT = "--buildid-mmap"
"""A perf with this option (5.12) can pause a single event; an older one would pause them all."""
NOT_KEPT = notice(
    Kind.NOT_KEPT,
    f"containers had more files than could be held open, and {MOST_COPIED >> 30} GiB were copied",
    "The others have no names if their container has gone. "
    "Raise the limit on open files (ulimit -n), or record fewer containers.",
)


def run_watched(
    request: Request,
    launch: Launch,
    program: perf.Perf,
    options: list[Option],
    files: Files,
    warn: Callable[[Notice], None],
) -> perf.Outcome:
    live_pids = LivePids()
    earlier = live_pids.now()
    ignored = set() if Option("--all-cpus") in options else earlier.difference(request.pids)
    keeper = Keeper(layer_for_run(files), ignored)
    governor = None
    names = {option.name for option in options}
    copy_size = call_graphs.copy_size(launch.call_graph)
    can_pause = PAUSES_ONE_EVENT in program.grammar and names.isdisjoint(("--control", "--delay"))

    def look() -> None:
        live = live_pids.now()
        keeper.look(live)
        if governor:
            governor.look()
        for watcher in watchers:
            watcher.look(live)

    with ExitStack() as cleanup:
        if request.wall and copy_size and can_pause:
            is_wide = not names.isdisjoint(set(OTHER_TARGETS) - {"--pid"})
            roots = None if is_wide else request.pids or [os.getpid()]
            governor = cleanup.enter_context(governed(copy_size, roots))
            options = [*options, governor.option, Option("--quiet")]  # or perf prints each pause
        watchers = [
            cleanup.enter_context(closing(one.watcher(request.pids, earlier)))
            for one in runtimes.RUNTIMES
            if one.watcher
        ]
        words = program.words([*options, Option("--output", str(request.output))])
        outcome = perf.run(words, launch.command, launch.environment, POLL, look)
    if keeper.gave_up:
        warn(NOT_KEPT)
    return outcome
