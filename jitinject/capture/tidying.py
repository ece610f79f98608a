"""Switches off what we have switched on, and gathers its files beside the recording."""

import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from jitinject.capture import leftovers, running
from jitinject.capture.leftovers import Before, Leftover
from jitinject.capture.loans import Loan
from jitinject.formats.perfdata.sideband import SideBand
from jitinject.runtimes.runtime import Launch
from jitinject.support.errors import JitinjectError
from jitinject.support.processes import is_alive
from jitinject.support.report import Kind, Notice, notice

FILE_CLOCK_LAG = 20_000_000
"""Nanoseconds. A file's time is that of the kernel's last tick."""


class Tidying:
    def __init__(self, folder: Path, dump_dir: Path) -> None:
        self._folder = folder
        self._dump_dir = dump_dir
        usual = (Path(), Path("/tmp"), dump_dir.parent, dump_dir)
        self._before = Before.look(usual, time.time_ns() - FILE_CLOCK_LAG)
        self._loans: list[Loan] = []
        self._family: Collection[int] = ()
        self._side_band: Sequence[SideBand] = ()
        self._is_done = False

    def attach(
        self, pid: int, launch: Launch, is_needed: bool, warn: Callable[[Notice], None]
    ) -> None:
        """A process that the user has not named must not cost the recording."""
        try:
            self._loans += filter(None, [running.attach(pid, launch)])
        except JitinjectError as why:
            if is_needed:
                raise
            warn(notice(Kind.NOT_SWITCHED_ON, f"the methods of {pid} will have no names", str(why)))
        for flaw in running.flaws_of(pid):
            if flaw.kind != Kind.NO_FRAME_POINTERS or not launch.is_unwound:
                warn(flaw)

    def gather(self, family: Collection[int], side_band: Sequence[SideBand]) -> list[Leftover]:
        """`family` are the processes that we have started. Returns each file where it is now."""
        self._family, self._side_band = family, side_band
        survivors = (
            running.loan_of_survivor(pid, self._dump_dir) for pid in filter(is_alive, family)
        )
        loans, self._loans = [*self._loans, *filter(None, survivors)], []
        taken = [leftover for loan in loans for leftover in loan.end(self._folder)]
        left = leftovers.dumps_and_maps(family, side_band, self._before)
        leftovers.make_logs_private(left)
        left = list(leftovers.gathered(left, self._folder))
        self._is_done = all(one.path.parent == self._folder.absolute() for one in left)
        return [*taken, *left]

    def close(self) -> None:
        """The recording may have failed, or the command may have gone on after it."""
        if not self._is_done:
            self.gather(self._family, self._side_band)
