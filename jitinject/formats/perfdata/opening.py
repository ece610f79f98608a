"""Opens the input, in whatever form and place, and takes the first look at it."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jitinject.formats.perfdata import pieces
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.formats.perfdata.lost import warn_of_losses
from jitinject.formats.perfdata.notes import BROKEN_OFF, SELF_CONTAINED, has_note
from jitinject.formats.perfdata.reader import read_recording
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.survey import Survey, survey
from jitinject.support.errors import JitinjectError, Unavailable
from jitinject.support.report import Kind, Notices
from jitinject.support.run import Run
from jitinject.support.source import CHUNK, STANDARD_STREAM, Source, write_all
from jitinject.support.store.atomic import Access
from jitinject.support.store.files import FileLayer, Found
from jitinject.support.store.recording_folder import kernel_files_in
from jitinject.support.store.scratch import Scratch


class Input(NamedTuple):
    survey: Survey
    folder: Path
    """Where it lies; for standard input, the working folder."""
    access: Access


def open_input(
    name: str,
    run: Run,
    unwinding: Unwinding = Unwinding.NEVER,
    *,
    force: bool = False,
    low_memory: bool = False,
) -> Input:
    """`force` allows an input that belongs to another user."""
    files, scratch, notices = run.files, run.scratch, run.notices
    paths = pieces.earlier_than(Path(name))
    if name == STANDARD_STREAM:
        recording = read_recording(_standard_input(scratch), scratch)
        access = Access()
    else:
        recording, access = _read(Path(name), files, scratch, force, unwinding)
        paths = [] if has_note(recording, SELF_CONTAINED) else paths
        if paths and recording.with_copies:  # Earlier records will be put in front of the copies.
            recording, _ = _read(Path(name), files, scratch, force, Unwinding.NEVER)
        if os.path.isdir(name):
            recording = replace(recording, kernel_files=_kernel(Path(name), files, notices, force))
    surveyed = survey(recording, low_memory, run.progress)
    if has_note(recording, BROKEN_OFF):
        notices.add(
            Kind.UNFINISHED_RECORDING,
            f"{recording.name} breaks off before its recording was to end",
            f"It has the {surveyed.samples:,} samples up to then.",
        )
    elif recording.unfinished:
        notices.add(
            Kind.UNFINISHED_RECORDING,
            f"perf did not finish {recording.name}",
            f"All its whole records, with {surveyed.samples:,} samples, were salvaged. "
            "End perf record with Ctrl-C or SIGTERM, not with SIGKILL.",
        )
    warn_of_losses(surveyed, notices)
    if paths:
        earlier = _readable(paths, files, scratch, notices, force)
        surveyed = pieces.continued(surveyed, earlier, scratch, low_memory)
    return Input(surveyed, Path(name).parent, access)


def _readable(
    earlier_pieces: list[Path], files: FileLayer, scratch: Scratch, notices: Notices, force: bool
) -> Iterator[Survey]:
    for path in earlier_pieces:
        try:
            yield survey(_read(path, files, scratch, force, Unwinding.ALWAYS)[0], low_memory=True)
        except JitinjectError as error:
            notices.add(
                Kind.UNREAD_PIECE,
                f"an earlier piece was left out: {error}",
                "Code and threads that only it describes have no names. "
                "If it is from another run, move it away.",
            )


def _read(
    path: Path, files: FileLayer, scratch: Scratch, force: bool, unwinding: Unwinding
) -> tuple[Recording, Access]:
    if path.is_dir():
        if not (path / "data").exists():
            raise JitinjectError(f"{path} is a folder without a recording in it. Name the file.")
        path /= "data"
    found = _find(path, files, force)
    lanes = _lanes(path, files, force)
    recording = read_recording(_held(found, files), scratch, lanes, unwinding)
    return recording, Access.like(found.status)


def _kernel(folder: Path, files: FileLayer, notices: Notices, force: bool) -> dict[str, Source]:
    found = {}
    for name in kernel_files_in(folder):
        try:
            files.find(folder / name)
            found[name] = files.hold(_find(folder / name, files, force))
        except Unavailable as why:
            advice = "The kernel's frames may have no names, or those of the running kernel."
            notices.add(Kind.MISSING_BINARY, f"cannot use {folder / name}: {why}", advice)
    return found


def _find(path: Path, files: FileLayer, force: bool) -> Found:
    try:
        found = files.find(path)
    except Unavailable as why:
        remedy = "Check the name of the recording."
        if "FIFO" in str(why):
            remedy = "Pipe it to standard input, and give - as its name."
        raise JitinjectError(f"cannot read {path}: {why}. {remedy}") from None
    if not force and found.status.st_uid not in (0, os.geteuid()):
        raise JitinjectError(
            f"{path} belongs neither to you nor to root, and it decides which files are read. "
            "Use -f if you trust it."
        )
    return found


def _held(found: Found, files: FileLayer) -> Source:
    try:
        return files.hold(found)
    except Unavailable as why:
        raise JitinjectError(f"cannot read {found.name}: {why}. Check who may read it.") from None


def _lanes(header: Path, files: FileLayer, force: bool) -> Iterator[Source]:
    names = [name for name in os.listdir(header.parent) if re.fullmatch(r"data\.\d+", name)]
    for name in sorted(names, key=lambda name: (len(name), name)):
        yield _held(_find(header.with_name(name), files, force), files)


def _standard_input(scratch: Scratch) -> Source:
    if os.isatty(0):
        raise JitinjectError(
            "standard input is a terminal. Pipe a recording in, or name a file in place of -."
        )
    fd = 0
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        fd = scratch()
        while chunk := os.read(0, CHUNK):
            write_all(fd, chunk)
    return Source("standard input", fd, os.fstat(fd).st_size)
