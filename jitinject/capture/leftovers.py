"""The files that the recorded runtimes leave behind: dumps, perf maps and logs.

Only a file is touched that is new, regular, and named after a process that we started.
"""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, filterfalse
from pathlib import Path
from typing import NamedTuple

from jitinject import runtimes
from jitinject.formats import read_frames
from jitinject.formats.jitdump.code import is_dump_path
from jitinject.formats.perfdata.sideband import Fork, Mapping, SideBand
from jitinject.support.processes import all_pids, is_alive, open_files

LOGS = runtimes.LOGS.values()
_OF_A_PID = re.compile(r"(?:jit|perf|perfinfo)-(\d+)\.(?:dump|map)")


class Leftover(NamedTuple):
    path: Path
    pid: int
    """In the recording; in a container, the name has another."""
    size: int


@dataclass(frozen=True)
class Before:
    """What was there before the recording."""

    folders: tuple[Path, ...]
    """Where runtimes usually write."""
    files: frozenset[Path]
    """Without the dumps and maps of ended processes, which the next one with that pid rewrites."""
    time: int
    """By the clock of files, for other folders."""

    @classmethod
    def look(cls, folders: Iterable[Path], time: int) -> "Before":
        folders = tuple(dict.fromkeys(folder.resolve() for folder in folders))
        files = (path for one in folders for path in _listing(one))
        return cls(folders, frozenset(filterfalse(_is_of_an_ended_process, files)), time)

    def size_if_new(self, path: Path) -> int | None:
        with suppress(OSError):
            status = path.lstat()
            is_new = path not in self.files and status.st_mtime_ns >= self.time
            if is_new and stat.S_ISREG(status.st_mode):
                return status.st_size
        return None


def is_named_like_one(name: str) -> bool:
    first = re.sub(r"\.\d+$", "", name)
    is_log = any(one.our_name.fullmatch(name) for one in LOGS)
    return (
        is_log
        or name.endswith(read_frames.SUFFIX)
        or is_dump_path(os.fsencode(first))
        or bool(_OF_A_PID.fullmatch(first))
    )


def family_of(pid: int, side_band: Sequence[SideBand]) -> set[int]:
    """Returns a process and the descendants that it got while it was recorded."""
    family = {pid}
    for fork in sorted((one for one in side_band if isinstance(one, Fork)), key=lambda f: f.time):
        if fork.parent in family:
            family.add(fork.pid)
        elif fork.time:
            family.discard(fork.pid)
    return family


def dumps_and_maps(
    pids: Collection[int], side_band: Iterable[SideBand], before: Before
) -> list[Leftover]:
    """Finds the new files of `pids`: those that a marker announces, and those named after them."""
    writers = {
        Path(os.fsdecode(one.path)): one.pid
        for one in side_band
        if isinstance(one, Mapping) and one.pid in pids and is_dump_path(one.path)
    }
    for folder in before.folders:
        for path in _listing(folder):
            if (named := _OF_A_PID.fullmatch(path.name)) and int(named[1]) in pids:
                writers.setdefault(path, int(named[1]))
    writers |= _logs(before.folders, pids)
    sizes = {path: before.size_if_new(path) for path in sorted(writers)}
    return [Leftover(path, writers[path], size) for path, size in sizes.items() if size is not None]


def _logs(folders: Iterable[Path], pids: Collection[int]) -> dict[Path, int]:
    """Returns the logs that we have switched on, with their writers."""
    paths = [path for folder in folders for path in _listing(folder)]
    named = ((path, one.our_name.fullmatch(path.name)) for path in paths for one in LOGS)
    return {path: int(name["pid"]) for path, name in named if name and int(name["pid"]) in pids}


def make_logs_private(leftovers: Iterable[Leftover]) -> None:
    """Logs hold the program's source code."""
    for leftover in leftovers:
        if any(one.our_name.fullmatch(leftover.path.name) for one in LOGS):
            with suppress(OSError, NotImplementedError):  # the latter is for a link
                leftover.path.chmod(0o600, follow_symlinks=False)


def gathered(leftovers: Collection[Leftover], folder: Path) -> Iterator[Leftover]:
    """Moves the files that are not in use into `folder`. Yields each where it is afterwards."""
    in_use = _open_elsewhere()
    for leftover in leftovers:
        is_free = str(leftover.path) not in in_use and not is_alive(leftover.pid)
        is_there = leftover.path.parent == folder.absolute()
        if (
            is_free
            and not is_there
            and (target := place_in(folder, leftover.path.name, leftover.size))
        ):
            try:
                shutil.move(leftover.path, target)
                leftover = leftover._replace(path=target)
            except OSError:
                with suppress(OSError):
                    target.unlink()  # a copy that is not whole
        yield leftover


def place_in(folder: Path, name: str, size: int) -> Path | None:
    """Returns a new path for a file, unless it would fill the disk, or could not be found there.

    Dumps of one name are numbered, and told apart by what they hold.
    """
    later = (f"{name}.{number}" for number in count(1))
    with suppress(OSError):
        if shutil.disk_usage(folder.parent).free > 2 * size:
            folder.mkdir(0o700, exist_ok=True)
            names = chain([name], later if is_dump_path(os.fsencode(name)) else ())
            return next(filterfalse(os.path.lexists, map(folder.absolute().joinpath, names)), None)
    return None


def _open_elsewhere() -> set[str]:
    """Finds the files that living processes have open.

    A fork can go on writing to the dump of a process that has ended.
    """
    others = (pid for pid in all_pids() if pid != os.getpid())
    return {path for pid in others for path in open_files(pid).values()}


def _is_of_an_ended_process(path: Path) -> bool:
    named = _OF_A_PID.fullmatch(path.name)
    return named is not None and not is_alive(int(named[1]))


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
