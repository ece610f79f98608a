"""Writes the recording's file, or its pieces, and knows when there is no more room.

perf's options for its output are carried out here, since perf does not write the file.
"""

import errno
import math
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from jitinject.capture.defaults import COMPRESSION
from jitinject.capture.options import Option, values_of
from jitinject.formats.perfdata import notes
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.live.growing import GrowingFile
from jitinject.formats.perfdata.live.history import History
from jitinject.formats.perfdata.live.tail import Records
from jitinject.formats.perfdata.recording import Recording
from jitinject.support.errors import JitinjectError

CARRIED_OUT = (
    *(COMPRESSION, "--no-compression-level", "--max-size"),
    *("--switch-output", "--switch-max-files", "--timestamp-filename"),
)
SAVE_INTERVAL = 0.5
"""Seconds."""
MOST_UNSAVED = 4 << 20
MOST_RESERVED = 1 << 30
"""Twice a recording's size is left free for its rewrite and for the program, up to this."""
STRONGEST_COMPRESSION = 22
_BYTES = {"B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Writing(NamedTuple):
    level: int
    """Of compression."""
    largest: float
    """Bytes in all."""
    is_in_pieces: bool
    is_stamped: bool
    piece_bytes: float
    piece_seconds: float
    most_pieces: float

    @classmethod
    def asked_by(cls, options: Sequence[Option]) -> "Writing":
        def amount(name: str, units: dict[str, int], others: str = "") -> float:
            value = (values_of(name, options) or [""])[-1]
            if found := re.fullmatch(rf"(\d{{1,15}})({'|'.join(units)})", value):
                return int(found[1]) * units[found[2]] or math.inf
            if value and not re.fullmatch(others, value):
                raise JitinjectError(f"{name} cannot be {value}. See `man perf-record`.")
            return math.inf

        level = amount(COMPRESSION, {"": 1})
        levels = values_of(COMPRESSION, options)
        is_packed = (
            levels[-1:] not in ([], ["0"]) and Option("--no-compression-level") not in options
        )
        is_in_pieces = bool(values_of("--switch-output", options))
        return cls(
            level=is_packed * (int(level) if level <= STRONGEST_COMPRESSION else 1),
            largest=amount("--max-size", _BYTES),
            is_in_pieces=is_in_pieces,
            is_stamped=is_in_pieces or Option("--timestamp-filename") in options,
            piece_bytes=amount("--switch-output", _BYTES, r"signal|\d+[smhd]"),
            piece_seconds=amount("--switch-output", _SECONDS, r"signal|\d+[BKMG]"),
            most_pieces=amount("--switch-max-files", {"": 1}),
        )


class Pieces:
    """Each method that writes may raise `OSError`. What was saved until then stays readable."""

    def __init__(
        self, path: Path, header: Recording, history: History, writing: Writing, has_waits: bool
    ) -> None:
        self.header = header
        self._frames = b""
        self._path = path
        self._history = history
        self._writing = writing
        self._has_waits = has_waits
        self._finished: deque[Path] = deque()
        self._earlier_bytes = 0
        self._fd = -1
        self._begin([])

    @property
    def is_at_its_limit(self) -> bool:
        return self._earlier_bytes + self._file.size >= self._writing.largest

    def add(self, records: Records) -> None:
        """Viewers need few ends of rounds, and each would interrupt the compression."""
        for kind, record in records:
            if kind != Record.FINISHED_ROUND or self._wants_round:
                self._wants_round &= kind != Record.FINISHED_ROUND
                self._history.add(kind, record)
                self._file.add(kind, record)

    def note_frames(self, name: str) -> None:
        self._frames = notes.FRAMES + name.encode() + b"\0"

    def save_if_due(self, now: float) -> None:
        is_short_of_room = self._room - 3 * self._file.unsaved < self._reserve()
        if is_short_of_room or now >= self._due or self._file.unsaved >= MOST_UNSAVED:
            self._save(notes.BROKEN_OFF, int(now * 1e9))
            if self._room < self._reserve():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def switch_if_due(self, now: float, was_asked: bool) -> bool:
        """Returns whether a new piece has begun."""
        is_due = was_asked or now >= self._began + self._writing.piece_seconds
        is_due |= self._file.size - self._opening_bytes >= self._writing.piece_bytes
        if not is_due or not self._writing.is_in_pieces:
            return False
        self.finish(int(now * 1e9))
        self._begin(self._history.opening())
        return True

    def finish(self, ended: int, is_whole: bool = True) -> None:
        self._save(b"" if is_whole else notes.BROKEN_OFF, ended)
        self._earlier_bytes += self._file.size
        self.close()

    def close(self) -> None:
        if self._fd < 0:
            return
        os.close(self._fd)
        self._fd = -1
        if self._writing.is_stamped:
            while os.path.lexists(stamped := self._stamped()):
                time.sleep(0.01)
            self._finished.append(self._path.rename(stamped))
        if len(self._finished) > self._writing.most_pieces:
            self._finished.popleft().unlink(missing_ok=True)

    def _reserve(self) -> int:
        return min(2 * self._file.size, MOST_RESERVED)

    def _stamped(self) -> Path:
        """As perf does it, in hundredths of a second."""
        return Path(f"{self._path}.{datetime.now().strftime('%Y%m%d%H%M%S%f')[:16]}")

    def _begin(self, opening: Records) -> None:
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        self._file = GrowingFile(self._fd, self.header, self._writing.level)
        self._began = time.monotonic()
        for kind, record in opening:
            self._file.add(kind, record)
        self._save(notes.BROKEN_OFF, time.monotonic_ns())
        self._opening_bytes = self._file.size

    def _save(self, note: bytes, ended: int) -> None:
        noted = notes.SELF_CONTAINED + note + self._has_waits * (b"%s%d\0" % (notes.END, ended))
        self._file.save(notes.with_notes(self.header, noted + self._frames))
        self._room = shutil.disk_usage(self._path.parent).free
        self._due = time.monotonic() + SAVE_INTERVAL
        self._wants_round = True
