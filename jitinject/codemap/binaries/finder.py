"""Opens the binary behind a mapping, for the unwinder and for the names of native code."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jitinject.codemap.binaries import natives
from jitinject.codemap.binaries.cache import Cache
from jitinject.codemap.binaries.layout import VDSO
from jitinject.formats.elf import MAGIC
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.errors import Unavailable
from jitinject.support.report import Notices
from jitinject.support.source import Source
from jitinject.support.store.files import FileLayer


class BinaryFinder:
    """Finds the binaries of a recording, at their paths or in the caches."""

    def __init__(self, recording: Recording, files: FileLayer, caches: Sequence[Path]) -> None:
        self._recording = recording
        self._files = files
        self._caches = [None, *map(Cache, caches)]

    def content(self, mapping: Mapping, pid: int) -> Iterator[Source]:
        """Yields the binary once, if it can be found. It is open until the loop goes on."""
        users = natives.users_of([(mapping, pid)], self._recording, with_jit=True)
        for cache in self._caches:
            found = False
            for binary in natives.visit(users, self._recording, self._files, Notices(), cache):
                found = True
                yield binary.content
            if found:
                return
        if mapping.name == VDSO:  # That of another kernel is in no process here.
            yield from self._cached(build_id=next(iter(users)).build_id)
            return
        with suppress(Unavailable), self._files.lend(self._files.find(mapping.path)) as file:
            if file.read(0, len(MAGIC)) != MAGIC:  # as the libraries of .NET are
                yield file

    def _cached(self, build_id: bytes) -> Iterator[Source]:
        paths = (cache.file_of(build_id) for cache in self._caches if cache and build_id)
        if path := next(filter(None, paths), None):
            with suppress(Unavailable), self._files.lend(self._files.find(path)) as file:
                yield file
