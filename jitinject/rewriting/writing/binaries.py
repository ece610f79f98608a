"""Lists the build ids of the native binaries that samples hit, and caches those binaries."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from jitinject.codemap.binaries import build_ids, layout
from jitinject.codemap.binaries.cache import Cache
from jitinject.codemap.binaries.natives import KERNEL, Binary, Users, recorded_here, users_of, visit
from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.layouts import Misc
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notices
from jitinject.support.store.files import FileLayer

LONGEST_NAME = 4096


def hit_mappings(selections: Iterable[Selection], survey: Survey) -> Iterator[tuple[Mapping, int]]:
    """Each mapping with the process that hit it, which may have inherited it."""
    for selection in selections:
        space = selection.space
        hit = selection.binaries.total().keys.tolist()
        numbers = range(len(space.mappings)) if survey.has_trace else hit
        yield from ((space.mappings[number], space.process.pid) for number in numbers)


class BuildIds:
    """New entries for a recording's list of build ids, which has one id for a name."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._listed = features.build_ids(recording.features, recording.order)
        self._new: dict[bytes, set[bytes]] = defaultdict(set)

    def add(self, name: bytes, build_id: bytes) -> None:
        if build_id and name not in self._listed and len(name) <= LONGEST_NAME:
            self._new[name].add(build_id)

    def add_kernel(self) -> None:
        if recorded_here(self._recording):
            self.add(KERNEL, build_ids.kernel_build_id())

    def records(self) -> list[bytes]:
        """A name that stands for several binaries is left to the ids in its mappings."""
        order = self._recording.order
        return [
            features.build_id_record(
                name, min(ids), order, Misc.KERNEL if name == KERNEL else Misc.USER
            )
            for name, ids in sorted(self._new.items())
            if len(ids) == 1
        ]


@dataclass(frozen=True)
class Natives:
    """What became of the native binaries."""

    build_ids: list[bytes] = field(default_factory=list)
    cached: int = 0
    only_cached: int = 0
    """Those of them that are not at their own path."""


def list_and_cache(
    selections: Sequence[Selection],
    survey: Survey,
    files: FileLayer,
    notices: Notices,
    cache: Cache | None,
    list_all: bool,
) -> Natives:
    """Lists the build ids of the binaries with hits, or of all, and caches those with hits."""
    hit = users_of(hit_mappings(selections, survey), survey.recording)
    mapped = ((one, process.pid) for process in survey.processes for one in process.mappings)
    listed = users_of(mapped if list_all else (), survey.recording)
    ids = BuildIds(survey.recording)
    cached = set()
    ids.add_kernel()
    hit_names = {wanted.name for wanted in hit}
    with cache.locked() if cache else nullcontext():
        unknown: Users = {}
        unchecked: set[tuple[bytes, bytes]] = set()  # not yet seen at their own path
        for wanted, pids in {**listed, **hit}.items():
            ids.add(wanted.name, wanted.build_id)
            if cache and wanted in hit and wanted.build_id and cache.touch(wanted.build_id):
                cached.add(wanted.build_id.hex())
                unchecked.add((wanted.name, wanted.build_id))
            elif not wanted.build_id or (cache and wanted in hit):
                unknown[wanted] = pids
        for name, build_id, content in visit(unknown, survey.recording, files, notices):
            ids.add(name, build_id)
            if cache and name in hit_names:
                _put(cache, Binary(name, build_id, content), cached, notices)
                if content.name != os.fsdecode(name):
                    unchecked.add((name, build_id))
        if cache:
            cached -= {entry.build_id for entry in cache.prune(cache.size)}
    only_cached = {own.hex() for name, own in unchecked if not _is_at(name, own, files)} & cached
    return Natives(ids.records(), len(cached), len(only_cached))


def _is_at(name: bytes, build_id: bytes, files: FileLayer) -> bool:
    """Whether a viewer finds the binary without the cache; it has a vDSO of its own."""
    if name == layout.VDSO:
        return True
    try:
        with files.lend(files.find(name)) as content:
            return build_ids.same_build_id(build_id, build_ids.build_id_of(content))
    except Unavailable:
        return False


def _put(cache: Cache, binary: Binary, cached: set[str], notices: Notices) -> None:
    try:
        if len(binary.build_id) < 2:
            raise Unavailable("it has no build id")
        if not cache.touch(binary.build_id):
            cache.add(*binary, spare=cached)
        cached.add(binary.build_id.hex())
    except Unavailable as why:
        advice = "Viewers will look for it at its own path."
        notices.add(Kind.NOT_CACHED, f"{os.fsdecode(binary.name)} is not cached: {why}", advice)
