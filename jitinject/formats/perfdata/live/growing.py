"""Writes a recording that is a whole perf.data after each `save`, whatever happens to us next.

| header | attributes | records | features |
                                | new records | features |
"""

import os
from contextlib import suppress

from jitinject.formats.perfdata import features, fileform
from jitinject.formats.perfdata.compression import Packer
from jitinject.formats.perfdata.features import Features
from jitinject.formats.perfdata.layouts import NATIVE, Feature, Record
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.writer import UNPACKED_BUFFER
from jitinject.support.source import write_all

PACKED_AT_ONCE = 240_000


class GrowingFile:
    def __init__(self, fd: int, header: Recording, level: int) -> None:
        """A `level` of 0 leaves the records uncompressed."""
        self._fd = fd
        self._header = header
        self._packer = Packer(NATIVE, level) if level else None
        self._preamble = fileform.preamble_of(header)
        self._plain = bytearray()
        self._unsaved = bytearray()
        self._saved = 0
        self._sections: Features = {}

    @property
    def size(self) -> int:
        return len(self._preamble) + self._saved + len(self._unsaved)

    @property
    def unsaved(self) -> int:
        """Bytes, at most."""
        return len(self._unsaved) + len(self._plain)

    def add(self, kind: int, record: bytes) -> None:
        """As in `perf record -z`, only the kernel's records are compressed."""
        if kind >= Record.HEADER_ATTR:
            self._pack()
            self._unsaved += record
        else:
            self._plain += record
            if len(self._plain) >= PACKED_AT_ONCE:
                self._pack()

    def save(self, sections: Features) -> None:
        """If that fails, the file is as it was, and can take nothing more."""
        self._pack()
        if self._packer:
            sections = sections | {
                Feature.COMPRESSED: features.compression(UNPACKED_BUFFER, NATIVE)
            }
        try:
            self._append(bytes(self._unsaved), sections)
        except OSError:
            with suppress(OSError):
                self._append(b"", self._sections)
            raise
        self._saved += len(self._unsaved)
        self._sections = sections
        self._unsaved.clear()

    def _append(self, records: bytes, sections: Features) -> None:
        """Meanwhile the header claims no records, which is how perf marks an unfinished file."""
        unfinished, _ = fileform.closing(self._header, 0, sections)
        whole, ending = fileform.closing(self._header, self._saved + len(records), sections)
        self._write(0, unfinished if self._saved else unfinished + self._preamble[len(whole) :])
        end = self._write(len(self._preamble) + self._saved, b"".join([records, *ending]))
        os.ftruncate(self._fd, end)
        self._write(0, whole)

    def _write(self, offset: int, data: bytes) -> int:
        os.lseek(self._fd, offset, os.SEEK_SET)
        write_all(self._fd, data)
        return offset + len(data)

    def _pack(self) -> None:
        self._unsaved += self._packer.pack(bytes(self._plain)) if self._packer else self._plain
        self._plain.clear()
