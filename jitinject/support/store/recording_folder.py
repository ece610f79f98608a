"""An output that may be a folder, as `perf record --kcore` writes one.

OUTPUT/data                                     the recording
OUTPUT/kcore_dir/{kallsyms,modules,kcore}       the recorded kernel; a guest's is in kcore_dir__PID

perf looks for the kernel's files there and nowhere else. A folder cannot be renamed over a file or
over another folder, so the earlier output is moved aside first: a kill just then leaves no output.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from jitinject.support.source import Source
from jitinject.support.store.atomic import Access, StagedFile

KERNEL_FOLDER = re.compile(r"kcore_dir(__\d+)?")
KERNEL_FILES = ("kallsyms", "modules", "kcore")


def kernel_files_in(folder: Path) -> list[str]:
    """Lists the kernel's files in a recording's folder, by their paths from there."""
    kernels = sorted(filter(KERNEL_FOLDER.fullmatch, os.listdir(folder)))
    paths = (f"{kernel}/{name}" for kernel in kernels for name in KERNEL_FILES)
    return [path for path in paths if os.path.lexists(folder / path)]


class StagedRecording(StagedFile):
    """A file, unless it is given a kernel's files. Either takes the place of either."""

    def __init__(self, path: Path, access: Access) -> None:
        super().__init__(path, access)
        self._stage = self._partial.with_name(f"{self._partial.name}.d")
        self._folder = self._stage / "new"
        shutil.rmtree(self._stage, ignore_errors=True)  # a killed run's, since we hold the lock

    def add_kernel_files(self, files: Mapping[str, Source]) -> None:
        """Copies the kernel's files of `perf record --kcore`.

        They show the kernel's addresses, so only the owner may read them, as perf has it.
        """
        for name, content in files.items():
            path = self._folder / name
            for folder in (self._stage, self._folder, path.parent):
                folder.mkdir(0o700, exist_ok=True)
            content.save(path, 0o400)

    def _may_be_replaced(self) -> bool:
        """Whether the folder holds such a recording and nothing else."""
        if not self.path.is_dir():
            return super()._may_be_replaced()
        kernel = {self.path / name for name in kernel_files_in(self.path)}
        known = {self.path / "data", *kernel, *(file.parent for file in kernel)}
        return bool(kernel) and all(path in known for path in self.path.rglob("*"))

    def commit(self) -> None:
        if not self._folder.exists() and not self.path.is_dir():
            super().commit()
            return
        self._check_place()
        self._stage.mkdir(0o700, exist_ok=True)
        new = self._partial
        earlier = self._stage / "earlier"
        if self._folder.exists():
            new = self._partial.rename(self._folder / "data").parent
        if self.path.exists():
            self.path.rename(earlier)
        try:
            new.rename(self.path)
        except OSError:
            if earlier.exists():
                earlier.rename(self.path)
            raise
        self._committed = True
        shutil.rmtree(self._stage, ignore_errors=True)

    def close(self) -> None:
        if not self._committed:
            shutil.rmtree(self._stage, ignore_errors=True)
        super().close()
