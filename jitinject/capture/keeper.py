"""Keeps hold of containers' dumps and binaries during a recording, before they vanish.

It watches /proc, not the events: nothing stands between perf and the disk. A process is looked at
often while it is young, and less often as it ages.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from jitinject.formats.jitdump.code import is_dump_path
from jitinject.support.errors import Unavailable
from jitinject.support.processes import executable_files
from jitinject.support.store.files import FileLayer, Found, Identity
from jitinject.support.store.roots import pid_in_container

POLL = 0.01
"""Seconds between two looks at a young process."""
SLOWEST = 0.1
"""Between two looks at an old one in a container; others are looked at ten times less often."""
MOST_COPIED = 4 << 30
"""Once the descriptors are used up, no more than this is copied."""


@dataclass
class _Watched:
    since: float
    due: float = 0
    kept: set[bytes] = field(default_factory=set)
    growing: list[Found] = field(default_factory=list)


class Keeper:
    def __init__(self, files: FileLayer, ignored: set[int]) -> None:
        """Watches all processes except the `ignored` ones."""
        self._files = files
        self._ignored = ignored
        self._watched: dict[int, _Watched] = {}
        self._finished: dict[Identity, Found] = {}
        """Held files that no longer change, so that a copy would do as well."""
        self.gave_up = False
        """Whether a file was left for want of room."""

    def look(self, live: set[int]) -> None:
        now = time.monotonic()
        self._ignored &= live
        for pid in self._watched.keys() - live:
            ended = self._watched.pop(pid).growing
            in_use = {one.identity for other in self._watched.values() for one in other.growing}
            self._finished.update(
                (one.identity, one) for one in ended if one.identity not in in_use
            )
        for pid in live - self._ignored:
            watched = self._watched.setdefault(pid, _Watched(now))
            if watched.due <= now:
                inner = pid_in_container(pid)
                watched.due = now + min((now - watched.since) / 10, SLOWEST * (1 if inner else 10))
                if inner:
                    self._keep_all(pid, inner, watched)

    def _keep_all(self, pid: int, inner: int, watched: _Watched) -> None:
        perf_map = b"/tmp/perf-%d.map" % inner
        for path in {*executable_files(pid), perf_map} - watched.kept:
            if self._files.is_full and not self._make_room():
                self.gave_up = True
                return
            with suppress(Unavailable):
                found = self._files.keep(path, pid)
                watched.kept.add(path)
                if path == perf_map or is_dump_path(path):
                    watched.growing.append(found)
                    self._finished.pop(found.identity, None)
                else:
                    self._finished[found.identity] = found

    def _make_room(self) -> bool:
        """Copies the smallest files until a descriptor is free."""
        for found in sorted(self._finished.values(), key=lambda found: found.status.st_size):
            if not self._files.is_full or self._files.copied_bytes > MOST_COPIED:
                break
            self._files.settle(self._finished.pop(found.identity))
        return not self._files.is_full
