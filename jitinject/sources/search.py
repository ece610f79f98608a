"""Decides which text is that of a recorded file, or why none can be trusted to be."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from jitinject.runtimes.jvm import source_files
from jitinject.sources.extents import OUT_OF_PLACE, SampledMethod, is_in_place, misfit
from jitinject.sources.guard import Absent
from jitinject.sources.shelf import Entry, Shelf, Text
from jitinject.support.errors import Unavailable

NOT_FOUND = "it was not found; name its folder with --source-dir"
MAPPED = (".ts", ".mts", ".cts", ".tsx", ".jsx", ".js", ".mjs", ".vue", ".svelte", ".coffee")


class RecordedFile(NamedTuple):
    path: str
    package: str | None
    """None unless it is a JVM's."""
    root: str
    """That of its process."""


class Wanted(NamedTuple):
    file: RecordedFile
    methods: Sequence[SampledMethod]
    change_since: Callable[[float], str]
    """Says what a text that was written at this time is too new for; empty if it is not."""


class Search:
    def __init__(
        self, shelf: Shelf, files: Iterable[RecordedFile], binaries: Sequence[str]
    ) -> None:
        self._shelf = shelf
        self._jdks = source_files.archives_of(binaries)
        self._misfits: dict[str, list[bool]] = defaultdict(list)
        self._namesakes = defaultdict(set)
        for file in files:
            self._namesakes[os.path.basename(file.path)].add(file.path)

    def text_of(self, wanted: Wanted) -> Text:
        """Tries one place after another. Raises `Unavailable` with the first true objection."""
        places = (self._at_its_path, self._in_source_maps, self._by_path)
        objections = []
        for place in places if wanted.file.package is None else (self._in_jdk, self._by_package):
            try:
                return self._the_one(list(place(wanted)), wanted)
            except Absent:
                continue
            except Unavailable as objection:
                objections.append(str(objection))
        raise Unavailable(objections[0] if objections else NOT_FOUND)

    def is_of_another_version(self, archive: str) -> bool:
        """Ask it last. In such an archive, a file with few samples may fit by chance."""
        misfits = self._misfits[archive]
        return bool(archive) and sum(misfits) > OUT_OF_PLACE * len(misfits)

    def _the_one(self, texts: Collection[Text], wanted: Wanted) -> Text:
        if not texts:
            raise Absent(NOT_FOUND)
        first, *others = sorted(texts, key=lambda text: text.modified)
        if other := next((one for one in others if one.lines != first.lines), None):
            raise Unavailable(
                f"it could be {first.origin} or {other.origin}; name only the right one's folder "
                "with --source-dir"
            )
        if event := wanted.change_since(first.modified):
            raise Unavailable(f"{first.origin} has been written since {event}")
        is_wrong = misfit(first.lines, wanted.methods)
        self._misfits[first.archive].append(is_wrong)
        if is_wrong:
            raise Unavailable(f"{first.origin} has its methods at other lines than the program had")
        return first

    def _at_its_path(self, wanted: Wanted) -> Iterator[Text]:
        path, _, root = wanted.file
        if os.path.isabs(path):
            yield self._shelf.read(path, root)

    def _in_source_maps(self, wanted: Wanted) -> Iterable[Text]:
        path = wanted.file.path
        return self._shelf.in_source_maps(path) if path.endswith(MAPPED) else ()

    def _by_path(self, wanted: Wanted) -> Iterator[Text]:
        """For a checkout in another place. The two paths must be each other's best match."""
        path = wanted.file.path
        name = os.path.basename(path)
        entries = self._shelf.files_named(name)
        best = max((_common(path, one.path) for one in entries), default=0)
        for entry in entries:
            rivals = (_common(other, entry.path) for other in self._namesakes[name] - {path})
            if _common(path, entry.path) == best > max(rivals, default=0):
                text = entry.read()
                if any(is_in_place(text.lines, one) for one in wanted.methods) or best > 1:
                    yield text

    def _in_jdk(self, wanted: Wanted) -> Iterator[Text]:
        name = os.path.basename(wanted.file.path)
        archives = (self._shelf.in_archive(path, wanted.file.root) for path in self._jdks)
        return _of_package([one for own in archives for one in own.get(name, ())], wanted)

    def _by_package(self, wanted: Wanted) -> Iterator[Text]:
        """A copy of the JDK's sources that merely lies about is most likely of another version."""
        name = os.path.basename(wanted.file.path)
        if self._shelf.is_named or not source_files.comes_with_the_jdk(wanted.file.package or ""):
            entries = [*self._shelf.files_named(name), *self._shelf.members_named(name)]
            yield from _of_package(entries, wanted)


def _of_package(entries: Iterable[Entry], wanted: Wanted) -> Iterator[Text]:
    texts = (entry.read() for entry in entries)
    return (one for one in texts if source_files.package_in(one.lines) == wanted.file.package)


def _common(path: str, other: str) -> int:
    """Counts the names at the end of two paths that are the same."""
    pairs = map(str.__eq__, path.split("/")[::-1], other.split("/")[::-1])
    return sum(takewhile(bool, pairs))
