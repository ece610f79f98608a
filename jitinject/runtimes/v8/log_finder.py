"""Finds the logs in which V8 says what it has inlined. Only the method view reads them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from jitinject.formats.jitdump.code import CodeFile
from jitinject.runtimes.origins import Origins
from jitinject.runtimes.runtime import LoggedFrames
from jitinject.runtimes.v8.log_names import FIRST_WORD, LOG_NAME, PLAIN_LOG_NAME, PRIVATE_FOLDER
from jitinject.support.errors import Unavailable
from jitinject.support.report import Notice
from jitinject.support.store.files import FileLayer, Found
from jitinject.support.store.places import TIDY, Place, places_of

if TYPE_CHECKING:
    from jitinject.runtimes.v8.logged_frames import ParsedLogs


class V8Logs:
    """Offers candidates. A log's content shows whether it belongs to a dump."""

    def __init__(self, given: Iterable[str], beside: Path, files: FileLayer) -> None:
        """`given` are the values of `--dump`, and `beside` is the recording's folder."""
        self.files = files
        self._beside = beside
        self._parsed: ParsedLogs | None = None
        self._listings: dict[str, dict[int | None, list[str]]] = {}
        self.named: list[str] = []
        """The logs that were given one by one."""
        self.other_words: list[str] = []
        """The values of `--dump` that are no logs."""
        for word in given:
            (self.named if self._is_log(word) else self.other_words).append(word)

    def frames_of(
        self, file: CodeFile, dump: str, pid: int, origins: Origins, warn: Callable[[Notice], None]
    ) -> LoggedFrames:
        from jitinject.runtimes.v8.logged_frames import ParsedLogs  # only V8's code needs it

        self._parsed = self._parsed or ParsedLogs(self, warn)
        return self._parsed.frames_of(file, dump, pid, origins)

    def of(self, code_file: str, inner_pid: int) -> list[Found]:
        """Returns the logs that the writer of a dump or perf map may have left."""
        own = os.path.dirname(code_file)
        paths = [word for word in self.named if _pid_in(word) in (inner_pid, None)]
        for folder in (own, os.path.join(own, PRIVATE_FOLDER), *self._common_folders):
            listing = self._listing(folder)
            paths += listing.get(inner_pid, []) or listing.get(None, [])
        found = {one.identity: one for path in paths for one in self._found(path)}
        return sorted(found.values(), key=lambda one: one.status.st_mtime_ns)

    @cached_property
    def _common_folders(self) -> list[str]:
        nearby = [self._beside, self._beside / PRIVATE_FOLDER, *self._beside.glob(f"*{TIDY}")]
        given = [parent for word in self.other_words for parent, _, _ in os.walk(word)]
        return [*map(str, nearby), *given]

    def _listing(self, folder: str) -> dict[int | None, list[str]]:
        """Returns the logs in a folder, by the pid in their names."""
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError):
                for name in os.listdir(folder or "."):
                    if LOG_NAME.fullmatch(name) or name == PLAIN_LOG_NAME:
                        self._listings[folder][_pid_in(name)].append(os.path.join(folder, name))
        return self._listings[folder]

    def _found(self, path: str) -> Iterator[Found]:
        """Follows a path through /proc/PID/root without leaving that root."""
        in_container = path.startswith("/proc/")
        place = places_of(os.fsencode(path), 0, self.files)[0] if in_container else Place(path)
        with suppress(Unavailable):
            yield self.files.find(*place)

    def _is_log(self, word: str) -> bool:
        with suppress(Unavailable):
            return self.files.hold(self.files.find(word)).read(0, len(FIRST_WORD)) == FIRST_WORD
        return False


def _pid_in(path: str) -> int | None:
    named = LOG_NAME.fullmatch(os.path.basename(path))
    return int(named["pid"]) if named else None
