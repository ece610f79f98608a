"""The folder of ELF files, which changes together with the output that points into it.

Invariant: the earlier output finds all its files unchanged for as long as it exists. New files
are staged; then those with new names move in, the output is replaced, and only then are old files
overwritten or deleted. Ours are told by their name and last bytes; no other is ever touched.

A kill during that overwriting leaves the new output with some old files of the same name. perf
rejects those by their build id, so names are missing until the next run, but none is wrong.
"""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from elfgen.layouts import SIGNATURE
from elfgen.sparse import Sparse
from jitinject.support.errors import EXHAUSTED, JitinjectError
from jitinject.support.source import write_all
from jitinject.support.store.atomic import (
    PARTIAL,
    Access,
    lock,
    new_group,
    partial_beside,
    uninterrupted,
)

NAME = re.compile(r"jitted-\d+-(pack-)?\d+\.so|jit-methods\.so")

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_PEEK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class ElfFolder:
    """Call `add` for each file, then `commit`; and `close` in any case."""

    def __init__(self, path: Path, access: Access) -> None:
        self.path = path
        self._access = access
        self._folder: int | None = None
        self._stage: int | None = None
        self._present: set[str] = set()
        self._wanted: set[str] = set()
        self._staged: list[str] = []
        self._mode = 0o600
        try:
            # Inside a folder that exists, since only that is sure to be writable and on its disk.
            self._stage_path = partial_beside(path)
            self._clear_leftover()
            if os.path.lexists(path):
                self._folder = os.open(path, _FOLDER)
                lock(self._folder, path)
                self._stage_path = path / PARTIAL
                self._clear_leftover()
                self._present = set(filter(NAME.fullmatch, os.listdir(self._folder)))
        except BaseException as error:
            self.close()
            raise self._explained(error) from None

    def add(self, name: str, content: Sparse) -> None:
        self._wanted.add(name)
        if name in self._present:
            found = self._peek(name, content.size + 1)
            if found == content.filled() and self._private_enough(name):
                return
            if not found.endswith(SIGNATURE):
                raise JitinjectError(
                    f"{self.path / name} is in the way, and jitinject did not write it. "
                    "Remove it, or choose another folder with --elf-dir."
                )
        stage = self._open_stage() if self._stage is None else self._stage
        self._staged.append(name)
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._mode, dir_fd=stage)
        try:
            for zeroes, run in content.runs():
                if zeroes:
                    os.lseek(fd, zeroes, os.SEEK_CUR)
                write_all(fd, run)
        finally:
            os.close(fd)

    def commit(self, replace_output: Callable[[], None], still_needed: Collection[str]) -> None:
        if self._folder is None:
            if self._stage is not None:
                self._stage_path.rename(self.path)
                self._stage_path = self.path  # so that `close` takes it back if the output fails
            replace_output()
            self._stage_path = partial_beside(self.path)
            self._staged = []
            return
        arrived = []
        try:
            for name in self._staged:
                if name not in self._present:
                    self._move_in(name)
                    arrived.append(name)
            replace_output()
        except BaseException:
            for name in arrived:
                os.unlink(name, dir_fd=self._folder)
            raise
        self._retire_old(still_needed)

    def _retire_old(self, still_needed: Collection[str]) -> None:
        for name in self._present.intersection(self._staged):
            self._move_in(name)
        self._staged = []
        if self._stage is not None:
            self._stage_path.rmdir()
        for name in self._present.difference(self._wanted, still_needed):
            if self._peek(name, len(SIGNATURE)) == SIGNATURE:
                os.unlink(name, dir_fd=self._folder)

    def close(self) -> None:
        if self._stage is not None:
            _remove(self._stage_path, self._stage, self._staged)
        for fd in (self._stage, self._folder):
            if fd is not None:
                os.close(fd)

    def _private_enough(self, name: str) -> bool:
        status = os.stat(name, dir_fd=self._folder)
        return not status.st_mode & 0o077 & ~self._access.file_mode(status.st_gid)

    def _move_in(self, name: str) -> None:
        os.replace(name, name, src_dir_fd=self._stage, dst_dir_fd=self._folder)

    def _peek(self, name: str, size: int) -> bytes:
        """Returns the last `size` bytes of a file in the folder, or none if it is unreadable."""
        try:
            fd = os.open(name, _PEEK, dir_fd=self._folder)
            try:
                return os.pread(fd, size, max(os.fstat(fd).st_size - size, 0))
            finally:
                os.close(fd)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            return b""

    def _open_stage(self) -> int:
        try:
            self._stage_path.parent.mkdir(parents=True, exist_ok=True)
            group = new_group(self._stage_path.parent)
            self._mode = self._access.file_mode(group)
            with uninterrupted():  # `close` removes only a stage that is open
                self._stage_path.mkdir(self._access.folder_mode(group))
                self._stage = os.open(self._stage_path, _FOLDER | os.O_NOFOLLOW)
        except OSError as error:
            raise self._explained(error) from None
        lock(self._stage, self.path)
        return self._stage

    def _clear_leftover(self) -> None:
        with suppress(FileNotFoundError):
            fd = os.open(self._stage_path, _FOLDER | os.O_NOFOLLOW)
            try:
                lock(fd, self.path)
                _remove(self._stage_path, fd, list(filter(NAME.fullmatch, os.listdir(fd))))
            finally:
                os.close(fd)

    def _explained(self, error: BaseException) -> BaseException:
        if not isinstance(error, OSError) or error.errno in EXHAUSTED:
            return error
        return JitinjectError(
            f"cannot use {self.path} for ELF files: {error.strerror}. "
            "Choose a folder with --elf-dir."
        )


def _remove(path: Path, fd: int, names: list[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=fd)
    with suppress(FileNotFoundError):
        path.rmdir()
