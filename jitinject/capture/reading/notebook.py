"""Keeps what the readers find, in the recording's folder of dumps."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jitinject.capture.pieces import Pieces
from jitinject.formats.jitdump.growing import GrowingDump, Load
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.live.records import Shapes
from jitinject.formats.read_frames import SUFFIX, FrameLog
from jitinject.runtimes import origins
from jitinject.runtimes.reading import Subject
from jitinject.support.report import Notice
from jitinject.support.source import write_all
from jitinject.support.store.files import FileLayer

MARKER = range(0x1000, 0x2000)
"""The recording is told that a dump is mapped there, below all that a process may map."""
NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Notebook:
    def __init__(
        self, folder: Path, pieces: Pieces, shapes: Shapes, warn: Callable[[Notice], None]
    ) -> None:
        self.frames = FrameLog()
        self._folder = folder.absolute()
        self._pieces = pieces
        self._shapes = shapes
        self._warn = warn
        self._files = FileLayer()
        self._fd: int | None = None
        self._dumps: dict[Subject, tuple[Path, GrowingDump]] = {}

    def add_code(self, subject: Subject, load: Load, time: int) -> None:
        if subject not in self._dumps:
            assert self._shapes.machine
            # The first number keeps it apart from the dumps of other processes with this pid.
            path = self._folder / f"jit-{10**8 + secrets.randbelow(10**8)}-{subject.pid}.dump"
            dump = GrowingDump(subject.pid, self._shapes.machine.elf_machine, time - 3)
            self._dumps[subject] = path, dump
            marker = self._shapes.new_mapping(subject.pid, time - 3, MARKER, bytes(path))
            self._pieces.add([(Record.MMAP2, marker)])
        self._dumps[subject][1].add(load, time - 1)

    def files_of(self, subject: Subject) -> origins.Read:
        def read(path: bytes) -> origins.TextFile:
            container = subject.pid if self._files.in_container(subject.pid) else None
            return origins.reader(self._files, container)(path)

        return read

    def warn(self, notice: Notice) -> None:
        self._warn(notice)

    def forget(self, subject: Subject) -> None:
        if subject in self._dumps:
            self._save_dump(*self._dumps.pop(subject))

    def save(self) -> None:
        """The recording lies on the same disk, and ends when that is full."""
        for path, dump in self._dumps.values():
            self._save_dump(path, dump)
        if self.frames.has_news:
            with suppress(OSError):
                if self._fd is None:
                    name = secrets.token_hex(8) + SUFFIX
                    self._folder.mkdir(0o700, exist_ok=True)
                    self._fd = os.open(self._folder / name, NEW, 0o600)
                    self._pieces.note_frames(name)
                self.frames.save(self._fd)

    def close(self) -> None:
        self.save()
        self._files.close()
        if self._fd is not None:
            os.close(self._fd)

    def _save_dump(self, path: Path, dump: GrowingDump) -> None:
        """It is opened each time, since there may be thousands."""
        if dump.unsaved:
            with suppress(OSError):
                self._folder.mkdir(0o700, exist_ok=True)
                fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
                try:
                    write_all(fd, bytes(dump.unsaved))
                finally:
                    os.close(fd)
            dump.unsaved.clear()
