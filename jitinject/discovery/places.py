"""Where a process's dump or perf map may lie, the most trusted places first."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from jitinject.discovery.markers import Claim
from jitinject.errors import JitinjectError, Unavailable
from jitinject.jitdump.dump import Dump, is_dump
from jitinject.jitdump.perfmap import PerfMap
from jitinject.store.files import FileLayer, Identity

TIDY = ".dumps"
"""The suffix of the folder in which `record --tidy` gathers dumps."""

_NUMBERED = re.compile(r".*?(jit|perf)-(\d{1,10})(\D.*)?\.(dump|map)(\.\d+)?")
_FOR_PID = re.compile(r"(\d{1,10})=(.+)", re.DOTALL)
_THROUGH_PROC = re.compile(rb"/proc/(\d{1,10})/root(/.*)", re.DOTALL)


class Place(NamedTuple):
    path: str | bytes | Path
    pid: int | None = None
    """The process in whose root the path is meant."""

    def __str__(self) -> str:
        return ("" if self.pid is None else f"/proc/{self.pid}/root") + os.fsdecode(self.path)


def places_of(path: bytes, pid: int, files: FileLayer) -> list[Place]:
    """Where a path that a process used may lead."""
    if through := _THROUGH_PROC.fullmatch(path):
        return [Place(through[2], int(through[1]))]
    return [Place(path, pid), Place(path)] if files.in_container(pid) else [Place(path)]


def _tidy_folders(beside: Path, recording: str) -> list[Path]:
    """That of `record --tidy -o NAME` serves NAME, its pieces and NAME.old."""
    folders = sorted(beside.glob(f"*{TIDY}"))
    return [one for one in folders if str(Path(recording)).startswith(str(one).removesuffix(TIDY))]


class Finder:
    """Reads each dump and perf map once, and knows those that the user named."""

    def __init__(
        self, given: Iterable[str], beside: Path, recording: str, files: FileLayer
    ) -> None:
        self._files, self._nearby = files, [beside, *_tidy_folders(beside, recording)]
        self._read: dict[Identity, Dump | PerfMap | str] = {}
        self.named: list[Dump | PerfMap] = []
        """The files that were given one by one."""
        self._assigned: dict[tuple[type, int], list[Place]] = defaultdict(list)
        self._offered: dict[tuple[type, int], list[Place]] = defaultdict(list)
        for word in given:
            for_pid = None if os.path.lexists(word) else _FOR_PID.fullmatch(word)
            if for_pid:
                self._assigned[type(self._take(for_pid[2])), int(for_pid[1])].append(
                    Place(for_pid[2])
                )
            elif os.path.isdir(word):
                self._offer_folder(word)
            else:
                self._offer_file(word)

    def _take(self, path: str) -> Dump | PerfMap:
        try:
            self.named.append(self.read(Place(path)))
        except Unavailable as why:
            raise JitinjectError(
                f"cannot use --dump {path}: {why}. Name a jitdump, a perf map, or a folder of them."
            ) from None
        return self.named[-1]

    def _offer_file(self, path: str) -> None:
        file = self._take(path)
        named = _NUMBERED.fullmatch(os.path.basename(path))
        pids = {int(named[2])} if named else set()
        for pid in pids | ({file.pid} if isinstance(file, Dump) else set()):
            self._offered[type(file), pid].append(Place(path))

    def _offer_folder(self, folder: str) -> None:
        for parent, folders, names in os.walk(folder):
            folders.sort()
            for named in filter(None, map(_NUMBERED.fullmatch, sorted(names))):
                kind = Dump if named[1] == "jit" else PerfMap
                self._offered[kind, int(named[2])].append(Place(os.path.join(parent, named[0])))

    def read(self, place: Place) -> Dump | PerfMap:
        found = self._files.find(*place)
        if found.identity not in self._read:
            try:
                file = self._files.hold(found)
                as_dump = found.path.endswith(b".dump") or is_dump(file)
                self._read[found.identity] = Dump(file) if as_dump else PerfMap(file)
            except Unavailable as why:
                self._read[found.identity] = str(why)
        if isinstance(read := self._read[found.identity], str):
            raise Unavailable(read)
        return read

    def inode(self, place: Place) -> int:
        return self._files.find(*place).status.st_ino

    def assigned(self, kind: type, pid: int) -> list[Place]:
        """What was given as PID=FILE."""
        return self._assigned.get((kind, pid), [])

    def dump_places(self, claim: Claim, likely: bool) -> Iterator[list[Place]]:
        """Groups of equal rank. Unless a dump is `likely`, only the user's word counts."""
        yield self.assigned(Dump, claim.process.pid)
        yield self._offered.get((Dump, claim.inner_pid), [])
        if likely:
            recorded = claim.marker.path if claim.marker else b"/tmp/" + claim.file_name.encode()
            yield from ([place] for place in places_of(recorded, claim.process.pid, self._files))
            yield from ([Place(folder / claim.file_name)] for folder in self._nearby)
            if not claim.marker and (chosen := os.environ.get("JITDUMPDIR")):
                yield [Place(Path(chosen, claim.file_name))]

    def perf_map_places(self, claim: Claim, dump: Dump | None) -> Iterator[Place]:
        """A map holds nothing to check it by, so one that bears a container's pid is taken only
        from inside that container, or from beside the dump that has proved to be its own."""
        pid = claim.process.pid
        yield from self.assigned(PerfMap, pid)
        yield from self._offered.get((PerfMap, pid), [])
        if self._files.in_container(pid):
            inner = claim.inner_pid if claim.marker else self._files.inner_pid(pid)
            yield Place(f"/tmp/perf-{inner}.map", pid)
        if dump and not dump.name.startswith("/proc/"):
            yield Place(Path(dump.name).with_name(f"perf-{claim.inner_pid}.map"))
        yield Place(f"/tmp/perf-{pid}.map")
        yield from (Place(folder / f"perf-{pid}.map") for folder in self._nearby)
