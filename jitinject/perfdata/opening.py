"""Opens the input, in whatever form and place, and takes the first look at it."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from jitinject import workers as parallel
from jitinject.errors import JitinjectError, Unavailable
from jitinject.perfdata import pieces
from jitinject.perfdata.processes import Processes
from jitinject.perfdata.reader import read_recording
from jitinject.perfdata.recording import Recording
from jitinject.perfdata.survey import Survey, survey
from jitinject.report import Kind, Notices, Progress
from jitinject.source import CHUNK, Source, write_all
from jitinject.store.atomic import Access
from jitinject.store.files import FileLayer, Found
from jitinject.store.scratch import nameless_file

STANDARD_STREAM = "-"


@dataclass(frozen=True)
class Run:
    """What all steps of one run share."""

    files: FileLayer
    notices: Notices
    progress: Progress
    cleanup: ExitStack
    force: bool = False
    low_memory: bool = False
    scratch_dir: Path | None = None

    @property
    def in_parallel(self) -> bool:
        return not self.low_memory and parallel.is_possible()

    def scratch(self) -> int:
        fd = nameless_file(self.scratch_dir)
        self.cleanup.callback(os.close, fd)
        return fd


@dataclass(frozen=True)
class Input:
    survey: Survey
    processes: Processes
    folder: Path
    """Where it lies; for standard input, the working folder."""
    access: Access

    @property
    def recording(self) -> Recording:
        return self.survey.recording


def open_input(name: str, run: Run) -> Input:
    if name == STANDARD_STREAM:
        recording, access = read_recording(_standard_input(run), run.scratch), Access()
    else:
        recording, access = _read(Path(name), run)
    surveyed = survey(recording, run.low_memory, run.progress)
    if recording.unfinished:
        run.notices.add(
            Kind.UNFINISHED_RECORDING,
            f"perf did not finish {recording.name}",
            f"All its whole records, with {surveyed.samples:,} samples, were salvaged. "
            "End perf record with Ctrl-C or SIGTERM, not with SIGKILL.",
        )
    earlier = pieces.earlier_than(Path(name))
    if history := earlier and pieces.history_for(surveyed, (_read(p, run)[0] for p in earlier)):
        surveyed = survey(pieces.continued(history, surveyed, run.scratch()), run.low_memory)
    processes = Processes(surveyed.side_band, surveyed.sampled_pids)
    return Input(surveyed, processes, Path(name).parent, access)


def _read(path: Path, run: Run) -> tuple[Recording, Access]:
    if path.is_dir():
        if not (path / "data").exists():
            raise JitinjectError(f"{path} is a folder without a recording in it. Name the file.")
        path /= "data"
    found = find_input(path, run)
    recording = read_recording(_held(found, run), run.scratch, _lanes(path, run))
    return recording, Access.like(found.status)


def find_input(path: Path, run: Run) -> Found:
    try:
        found = run.files.find(path)
    except Unavailable as why:
        remedy = "Pipe it to -i -." if "FIFO" in str(why) else "Name the recording with -i."
        raise JitinjectError(f"cannot read {path}: {why}. {remedy}") from None
    if not run.force and found.status.st_uid not in (0, os.geteuid()):
        raise JitinjectError(
            f"{path} belongs neither to you nor to root, and it decides which files are read. "
            "Use -f if you trust it."
        )
    return found


def _held(found: Found, run: Run) -> Source:
    try:
        return run.files.hold(found)
    except Unavailable as why:
        raise JitinjectError(f"cannot read {found.name}: {why}. Check who may read it.") from None


def _lanes(header: Path, run: Run) -> Iterator[Source]:
    names = [name for name in os.listdir(header.parent) if re.fullmatch(r"data\.\d+", name)]
    for name in sorted(names, key=lambda name: (len(name), name)):
        yield _held(find_input(header.with_name(name), run), run)


def _standard_input(run: Run) -> Source:
    if os.isatty(0):
        raise JitinjectError(
            "standard input is a terminal. Pipe a recording in, or name it with -i."
        )
    fd = 0
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        fd = run.scratch()
        while chunk := os.read(0, CHUNK):
            write_all(fd, chunk)
    return Source("standard input", fd, os.fstat(fd).st_size)
