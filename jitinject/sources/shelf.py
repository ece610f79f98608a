"""The source files that are at hand: in folders, in archives and in source maps."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jitinject.runtimes.v8.embedded_sources import SCRIPTS, sources_in
from jitinject.sources.guard import CONTAINERS, SUFFIXES, Guard
from jitinject.support.errors import Unavailable

LARGEST_FILE = 64 << 20
MOST_IN_THE_WORKING_FOLDER = 200_000
"""It may be a home, or the root. A folder that the user has named is searched to its end."""
ARCHIVES = (".jar", ".zip")
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError)


class Text(NamedTuple):
    origin: str
    """Where it was read from."""
    lines: list[str]
    modified: float
    archive: str
    """That in which it lies, if any."""

    @classmethod
    def of(cls, origin: str, text: str, modified: float, archive: str = "") -> "Text":
        """Form feeds and the like end no line for a compiler, so `splitlines` would not do."""
        lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
        return cls(origin, lines, modified, archive)


class Entry(NamedTuple):
    path: str
    read: Callable[[], Text]
    """Raises `Unavailable`."""


class Shelf:
    """Without named folders, it searches the working one. Nothing is listed until it is needed."""

    def __init__(self, folders: Sequence[Path], cleanup: ExitStack) -> None:
        self.is_named = bool(folders)
        self._folders = folders
        self._guard = Guard(folders)
        self._cleanup = cleanup
        self._archives: dict[tuple[str, str], dict[str, list[Entry]]] = {}

    def read(self, path: str, root: str = "/") -> Text:
        content, modified = self._content(path, root)
        return Text.of(path, content.decode("utf-8-sig", "replace"), modified)

    def files_named(self, name: str) -> list[Entry]:
        return [Entry(path, partial(self.read, path)) for path in self._paths.get(name, ())]

    def members_named(self, name: str) -> list[Entry]:
        """Looks into the archives in the folders."""
        return [one for path in self._found_archives for one in self.in_archive(path).get(name, ())]

    def in_archive(self, path: str, root: str = "/") -> dict[str, list[Entry]]:
        """By name. A member counts as old as its archive: reproducible builds make up its time."""
        if (path, root) not in self._archives:
            members = self._archives[path, root] = defaultdict(list)
            with suppress(Unavailable, *_DAMAGE):
                file = self._cleanup.enter_context(self._guard.opened(path, root))
                archive, modified = zipfile.ZipFile(file), os.fstat(file.fileno()).st_mtime
                for one in filter(lambda name: name.endswith(SUFFIXES), archive.namelist()):
                    read = partial(_member, archive, path, one, modified)
                    members[os.path.basename(one)].append(Entry(one, read))
        return self._archives[path, root]

    def in_source_maps(self, path: str) -> list[Text]:
        return self._embedded.get(path, [])

    @cached_property
    def _embedded(self) -> dict[str, list[Text]]:
        texts = defaultdict(list)
        for path in self._ending_in((".map", *SCRIPTS)):
            with suppress(Unavailable):
                content, modified = self._content(path, "/")
                for source, text in sources_in(path, content):
                    texts[source].append(Text.of(f"the source map in {path}", text, modified))
        return texts

    @cached_property
    def _found_archives(self) -> list[str]:
        return self._ending_in(ARCHIVES)

    def _ending_in(self, suffixes: tuple[str, ...]) -> list[str]:
        return [one for name, own in self._paths.items() if name.endswith(suffixes) for one in own]

    def _content(self, path: str, root: str) -> tuple[bytes, float]:
        with self._guard.opened(path, root) as file:
            if (status := os.fstat(file.fileno())).st_size > LARGEST_FILE:
                raise Unavailable(f"it is larger than {LARGEST_FILE >> 20} MiB")
            return file.read(LARGEST_FILE), status.st_mtime

    @cached_property
    def _paths(self) -> dict[str, list[str]]:
        """By name."""
        everything: Iterable[str] = (path for one in self._folders for path in _files_in(one))
        if not self._folders:
            everything = islice(_files_in(Path(), "node_modules"), MOST_IN_THE_WORKING_FOLDER)
        paths = defaultdict(list)
        for path in dict.fromkeys(everything):
            if path.endswith((*SUFFIXES, *CONTAINERS)):
                paths[os.path.basename(path)].append(path)
        return paths


def _files_in(top: Path, left_out: str = "") -> Iterator[str]:
    """`top` may be an archive instead of a folder."""
    if top.is_file():
        yield os.path.abspath(top)
    for folder, folders, names in os.walk(os.path.abspath(top)):
        folders[:] = sorted(one for one in folders if one[0] != "." and one != left_out)
        yield from (os.path.join(folder, name) for name in sorted(names))


def _member(archive: zipfile.ZipFile, path: str, name: str, modified: float) -> Text:
    try:
        with archive.open(name) as member:
            text = member.read(LARGEST_FILE).decode("utf-8-sig", "replace")
    except _DAMAGE:
        raise Unavailable(f"{path} is damaged") from None
    return Text.of(f"{path}!/{name}", text, modified, path)
