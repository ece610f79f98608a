"""Lists where a process's dump or perf map may lie, the most trusted places first."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from jitinject.codemap.discovery.markers import Claim
from jitinject.formats.jitdump.code import DUMP_NAME
from jitinject.formats.jitdump.dump import Dump, is_dump
from jitinject.formats.jitdump.perfmap import PerfMap
from jitinject.formats.read_frames import ReadFrames, read_frames
from jitinject.support.errors import JitinjectError, Unavailable
from jitinject.support.source import CHUNK, Source
from jitinject.support.store.files import FileLayer, Identity
from jitinject.support.store.places import TIDY, Place, places_of

HEAD_COMPARED = 256

_NUMBERED = re.compile(r".*?(jit|perf)-(\d{1,10})(\D.*)?\.(dump|map)(\.\d+)?")
_FOR_PID = re.compile(r"(\d{1,10})=(.+)", re.DOTALL)


class OwnDump(NamedTuple):
    """A dump that a process wrote to, and the pid under which it did."""

    dump: Dump
    inner_pid: int


def _pids_in(name: str) -> set[int]:
    """The pids that a file's name may stand for: of two numbers, it can be either."""
    numbered = _NUMBERED.fullmatch(name)
    plain = DUMP_NAME.fullmatch(os.fsencode(name))
    return {int(found) for found in (numbered and numbered[2], plain and plain[1]) if found}


def _tidy_folders(beside: Path, recording: str) -> list[Path]:
    """That of `record -o NAME` serves NAME, its pieces, and NAME.old if that has none itself."""
    folders = sorted(beside.glob(f"*{TIDY}"), key=lambda folder: -len(folder.name))
    return [one for one in folders if str(Path(recording)).startswith(str(one).removesuffix(TIDY))]


class Finder:
    """Reads each dump and perf map once, and knows those that the user named."""

    def __init__(
        self, given: Iterable[str], beside: Path, recording: str, files: FileLayer
    ) -> None:
        self._files = files
        self._nearby = [beside, *_tidy_folders(beside, recording)]
        self._read: dict[Identity, Dump | PerfMap | str] = {}
        self._dumps: dict[tuple[int, bytes], list[Dump]] = defaultdict(list)
        self._given_folders: list[Path] = []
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
                self._given_folders.append(Path(word))
                self._offer_folder(word)
            else:
                self._offer_file(word)

    def _take(self, path: str) -> Dump | PerfMap:
        try:
            self.named.append(self.read(Place(path)))
        except Unavailable as why:
            raise JitinjectError(
                f"cannot use --dump {path}: {why}. Name a jitdump, a perf map, "
                "a log of V8, or a folder of them."
            ) from None
        return self.named[-1]

    def _offer_file(self, path: str) -> None:
        file = self._take(path)
        pids = _pids_in(os.path.basename(path))
        for pid in pids | ({file.pid} if isinstance(file, Dump) else set()):
            self._offered[type(file), pid].append(Place(path))

    def _offer_folder(self, folder: str) -> None:
        for parent, folders, names in os.walk(folder):
            folders.sort()
            for named in filter(None, map(_NUMBERED.fullmatch, sorted(names))):
                kind = Dump if named[1] == "jit" else PerfMap
                for pid in _pids_in(named[0]):
                    self._offered[kind, pid].append(Place(os.path.join(parent, named[0])))

    def read(self, place: Place) -> Dump | PerfMap:
        found = self._files.find(*place)
        if found.identity not in self._read:
            try:
                file = self._files.hold(found)
                as_dump = found.path.endswith(b".dump") or is_dump(file)
                self._read[found.identity] = self._dump_in(file) if as_dump else PerfMap(file)
            except Unavailable as why:
                self._read[found.identity] = str(why)
        if isinstance(read := self._read[found.identity], str):
            raise Unavailable(read)
        return read

    def _dump_in(self, file: Source) -> Dump:
        """A copy of a dump is that same dump."""
        alike = self._dumps[file.size, file.read(0, HEAD_COMPARED)]
        for dump in alike:
            if _same_content(dump.file, file):
                return dump
        alike.append(Dump(file))
        return alike[-1]

    def status(self, place: Place) -> os.stat_result:
        return self._files.find(*place).status

    def assigned(self, kind: type, pid: int) -> list[Place]:
        """Returns the files that the user gave as PID=FILE."""
        return self._assigned.get((kind, pid), [])

    def offered_dumps(self, inner_pid: int) -> list[Place]:
        """Returns the dumps that the user gave without a pid, and that bear this one."""
        return self._offered.get((Dump, inner_pid), [])

    def recorded_places(self, claim: Claim) -> list[Place]:
        path = claim.marker.path if claim.marker else b"/tmp/" + claim.file_name.encode()
        return places_of(path, claim.process.pid, self._files)

    def nearby_places(self, claim: Claim) -> list[Place]:
        folders = list(self._nearby)
        if not claim.marker and (chosen := os.environ.get("JITDUMPDIR")):
            folders.append(Path(chosen))
        places = [Place(folder / claim.file_name) for folder in folders]
        for folder in self._nearby[1:]:  # `record` numbers further dumps of one name
            numbered = (folder / f"{claim.file_name}.{number}" for number in count(1))
            places += map(Place, takewhile(os.path.exists, numbered))
        return places

    def frames(self, name: str) -> ReadFrames:
        """Reads the file that a recording names. Raises `Unavailable`."""
        folders = (*self._given_folders, *self._nearby)
        if not (path := next(filter(os.path.lexists, (one / name for one in folders)), None)):
            raise Unavailable("it is not beside the recording, nor in its folder of dumps")
        with self._files.lend(self._files.find(path)) as file:
            return read_frames(file)

    def given_perf_maps(self, pid: int) -> list[Place]:
        return [*self.assigned(PerfMap, pid), *self._offered.get((PerfMap, pid), [])]

    def perf_map_places(self, pid: int, own: OwnDump | None) -> Iterator[Place]:
        """A map holds little to check it by. So one that bears a container's pid is taken only
        from inside that container, or from beside the dump that has proved to be its own, and
        `/tmp`, where other runs leave theirs, comes last."""
        yield from self.given_perf_maps(pid)
        if self._files.in_container(pid):
            inner = own.inner_pid if own else self._files.inner_pid(pid)
            yield Place(f"/tmp/perf-{inner}.map", pid)
        if own and not own.dump.name.startswith("/proc/"):
            yield Place(Path(own.dump.name).with_name(f"perf-{own.inner_pid}.map"))
        yield from (Place(folder / f"perf-{pid}.map") for folder in self._nearby)
        yield Place(f"/tmp/perf-{pid}.map")


def _same_content(one: Source, other: Source) -> bool:
    chunks = range(0, one.size, CHUNK)
    return all(one.read(at, CHUNK) == other.read(at, CHUNK) for at in chunks)
