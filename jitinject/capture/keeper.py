"""Keeps hold of the files that recorded processes map, since they may be gone at the end.

A container takes its files with it. Elsewhere a library is unpacked and removed, or built anew.
"""

import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field

from jitinject.formats.jitdump.code import is_dump_path
from jitinject.formats.perfdata.live.observer import Observer
from jitinject.formats.perfdata.live.records import Change, Ended
from jitinject.formats.perfdata.sideband import Fork, Mapping
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, notice
from jitinject.support.source import Source
from jitinject.support.store.files import FileLayer, Found, Identity
from jitinject.support.store.roots import pid_in_container
from jitinject.support.store.scratch import nameless_file

MOST_COPIED = 4 << 30
"""Of containers' files, once the descriptors are used up."""
NOT_KEPT = notice(
    Kind.NOT_KEPT,
    f"containers had more files than could be held open, and {MOST_COPIED >> 30} GiB were copied",
    "The others have no names if their container has gone. "
    "Raise the limit on open files (ulimit -n), or record fewer containers.",
)
MAP_INTERVAL = 0.1
"""Seconds between two looks for a perf map, which no record announces."""
FRESH = 24 * 3600
"""Seconds. A younger binary may well be overwritten."""
LARGEST_COPY = 32 << 20
MOST_BINARIES = 400
MOST_OF_BINARIES_COPIED = 256 << 20


@dataclass
class _Contained:
    inner_pid: int
    kept: set[bytes] = field(default_factory=set)
    growing: list[Found] = field(default_factory=list)

    @property
    def perf_map(self) -> bytes:
        return b"/tmp/perf-%d.map" % self.inner_pid


class Keeper(Observer):
    def __init__(self, files: FileLayer) -> None:
        self._files = files
        self._binaries = _Binaries()
        self._contained: dict[int, _Contained] = {}
        self._finished: dict[Identity, Found] = {}
        """Held files that no longer change, so that a copy would do as well."""
        self._due = 0.0
        self.gave_up = False
        """Whether a file was left for want of room."""

    def changed(self, change: Change) -> None:
        match change:
            case Mapping(pid=pid, executable=True, user=True, anonymous=False):
                if not change.name.startswith(b"/"):
                    return
                if self._enter(pid):
                    self._keep(pid, change.path)
                elif not is_dump_path(change.path):
                    self._binaries.hold(change)
            case Fork(pid=pid, parent=parent) if parent in self._contained and self._enter(pid):
                for path in self._contained[parent].kept:
                    self._keep(pid, path)
            case Ended(_, pid, tid) if pid == tid and pid in self._contained:
                ended = self._contained.pop(pid).growing
                in_use = {one.identity for its in self._contained.values() for one in its.growing}
                self._finished |= {one.identity: one for one in ended if one.identity not in in_use}

    def caught_up(self, now: float) -> None:
        if now >= self._due:
            self._due = now + MAP_INTERVAL
            for pid, contained in self._contained.items():
                self._keep(pid, contained.perf_map)

    def finish(self) -> None:
        self._binaries.hand_over(self._files)

    def _enter(self, pid: int) -> bool:
        """Returns whether the process is in a container, which it may have entered just now."""
        if pid not in self._contained and (inner := pid_in_container(pid)):
            self._contained[pid] = _Contained(inner)
        return pid in self._contained

    def _keep(self, pid: int, path: bytes) -> None:
        contained = self._contained[pid]
        if path in contained.kept:
            return
        if self._files.is_full and not self._make_room():
            self.gave_up = True
            return
        with suppress(Unavailable):
            found = self._files.keep(path, pid)
            contained.kept.add(path)
            if path == contained.perf_map or is_dump_path(path):
                contained.growing.append(found)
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


class _Binaries:
    """Those outside containers."""

    def __init__(self) -> None:
        self._seen: set[tuple[bytes, bytes, int]] = set()
        self._held: list[tuple[bytes, os.stat_result, int]] = []
        self._copied = 0
        usual = filter(os.path.exists, ("/", "/usr", "/opt", "/var", "/home", "/tmp", "."))
        self._lasting = {os.stat(folder).st_dev for folder in usual}
        """Any other device may be the program's to unmount, which an open file would prevent."""

    def hold(self, mapping: Mapping) -> None:
        key = mapping.path, mapping.build_id, mapping.inode
        if key in self._seen or len(self._held) >= MOST_BINARIES or mapping.may_be_memory:
            return
        self._seen.add(key)
        mapped = b"/proc/%d/map_files/%x-%x" % (mapping.pid, mapping.start, mapping.end)
        for path in (mapped, mapping.path):  # the first takes root
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    self._take(mapping.path, status, os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                    return

    def _take(self, path: bytes, status: os.stat_result, fd: int) -> None:
        is_lasting = status.st_dev in self._lasting
        has_room = status.st_size <= min(LARGEST_COPY, MOST_OF_BINARIES_COPIED - self._copied)
        with open(fd, "rb") as file:
            if has_room and (not is_lasting or status.st_mtime > time.time() - FRESH):
                with open(nameless_file(), "wb") as copy:
                    Source("", file.fileno(), status.st_size).copy_to(copy.fileno())
                    self._held.append((path, status, os.dup(copy.fileno())))
                self._copied += status.st_size
            elif is_lasting:
                self._held.append((path, status, os.dup(fd)))

    def hand_over(self, files: FileLayer) -> None:
        for path, then, fd in self._held:
            with suppress(OSError):
                now = os.stat(path)
                if os.path.samestat(now, then) and now.st_mtime_ns == then.st_mtime_ns:
                    os.close(fd)
                    continue
            files.rescue(path, fd)
        self._held.clear()
