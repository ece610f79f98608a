"""Finds a recording's binaries where they may have gone, for perf and for ourselves.

perf looks into one build-id folder only, so it gets one with links into all the others.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from jitinject.codemap.binaries import layout
from jitinject.codemap.binaries.build_ids import build_id_of, same_build_id
from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.errors import Unavailable
from jitinject.support.source import DELETED
from jitinject.support.store.files import FileLayer, Found

KERNELS = "[kernel.kallsyms]"
"""The folder in which perf keeps the symbols of kernels."""


def perfs_cache() -> Path:
    return Path(os.environ.get("PERF_BUILDID_DIR") or Path.home() / ".debug")


class Binaries:
    def __init__(
        self, folder: Path, recording: Recording, mappings: Iterable[Mapping], files: FileLayer
    ) -> None:
        self.folder = folder
        self._files = files
        self._ids = features.build_ids(recording.features, recording.order)
        self._ids |= {mapping.name: mapping.build_id for mapping in mappings if mapping.build_id}
        folder.mkdir()
        for name, build_id in self._ids.items():
            for path in files.rescued(name.removesuffix(DELETED)):
                with suppress(Unavailable, FileExistsError), files.lend(files.find(path)) as file:
                    if same_build_id(build_id, build_id_of(file)):
                        link = folder / layout.link_path(build_id)
                        link.parent.mkdir(parents=True, exist_ok=True)
                        link.symlink_to(os.fsdecode(path))

    def link_caches(self, caches: Sequence[Path]) -> None:
        """Of several that hold a binary, the first counts."""
        for cache in filter(Path.is_dir, caches):
            self._link(KERNELS, cache / KERNELS)
            for name, build_id in self._ids.items():
                link = layout.link_path(build_id)
                if name != layout.VDSO:
                    self._link(link, cache / link)
                elif (cache / link).exists() and not (self.folder / link).exists():
                    # perf tells the vDSO's entry from others by the text of its link.
                    entry = layout.entry_folder(name, build_id)
                    self._link(entry, cache / link)
                    (self.folder / link).parent.mkdir(parents=True, exist_ok=True)
                    (self.folder / link).symlink_to(layout.link_target(entry))

    def link_moved(self, names: Iterable[bytes], folder: Path) -> None:
        """Files that are no longer where the recording says may be in `folder`."""
        for name in names:
            if name in self._ids and not os.path.exists(name):
                moved = folder / os.fsdecode(os.path.basename(name))
                self._link(layout.link_path(self._ids[name]), moved)

    def _link(self, name: str | os.PathLike[str], target: Path) -> None:
        if os.path.exists(target) and not os.path.lexists(link := self.folder / name):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target.resolve())

    def options_for_symfs(self) -> list[str]:
        """Returns what perf needs for `--symfs`, with which it looks for no kernel by itself."""
        if not self._files.symfs:
            return []
        options = ["--symfs", os.fsdecode(self._files.symfs)]
        for name, build_id in self._ids.items():
            symbols = self.folder / KERNELS / build_id.hex() / "kallsyms"
            if name.startswith(KERNELS.encode()) and symbols.exists():
                return [*options, "--kallsyms", str(symbols)]
        return options

    def read(self, name: bytes) -> bytes | None:
        if found := self.find(name):
            with suppress(Unavailable), self._files.lend(found) as file:
                return file.read(0, file.size)
        return None

    def find(self, name: bytes) -> Found | None:
        """A mapped file; None if only another version of it, or none, is left."""
        places: list[bytes | Path] = [name]
        if build_id := self._ids.get(name):
            link = self.folder / layout.link_path(build_id)
            places += [link, link / layout.entry_name(name)]
        for place in places:
            with suppress(Unavailable), self._files.lend(found := self._files.find(place)) as file:
                if not build_id or same_build_id(build_id, build_id_of(file)):
                    return found
        return None
