"""The mappings that a rewrite adds to a recording: a table of them, and its MMAP2 records."""

import struct
from collections.abc import Callable, Iterable
from enum import IntEnum

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Misc, Record, Sample
from jitinject.formats.perfdata.sideband import file_of
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import Array

READ_EXECUTE = 5


class Shows(IntEnum):
    """What a new mapping puts at its addresses, and so what its `subject` is."""

    ELF_FILE = 0
    """One of ours; the subject is its number."""
    RECORDED_FILE = 1
    """The file of a recorded mapping; the subject is that record's position."""
    NOTHING = 2
    """Anonymous memory, which only ends an earlier mapping."""


NEW_MAPPING = np.dtype(
    [
        ("time", "i8"),
        ("pid", "i4"),
        ("shows", "i4"),
        ("subject", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("pgoff", "i8"),
    ]
)


def in_one_table(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, NEW_MAPPING), *parts])


def of_elf_files(mappings: Array) -> Array:
    own: Array = mappings[mappings["shows"] == Shows.ELF_FILE]
    return own


class MappingEncoder:
    """New records get the first event's trailer, with the id 0, which viewers take for that event.

    Their thread is the main one. When that exits, perf 7.3's `machine__process_exit_event` forgets
    it, and its tid then stands for new, empty maps, which only later threads share. So the threads
    that live on get each mapping once more, under the tid of one of them.
    """

    def __init__(self, survey: Survey, paths_of: Callable[[Array], list[bytes]]) -> None:
        """`paths_of` gives the paths of ELF files by their numbers."""
        self._survey = survey
        self._paths_of = paths_of
        order = survey.recording.order
        trailer = survey.recording.events.first.trailer
        self._head = struct.Struct(order + layouts.MMAP2)
        self._has_pid = Sample.TID in trailer
        self._has_time = Sample.TIME in trailer
        formats = {Sample.TID: "ii", Sample.TIME: "Q"}
        self._trailer = struct.Struct(order + "".join(formats.get(one, "8x") for one in trailer))

    def encode(self, mappings: Array) -> list[bytes]:
        paths = iter(self._paths_of(of_elf_files(mappings)["subject"]))
        records = []
        for time, pid, shows, subject, start, end, pgoff in mappings.tolist():
            identity = b""
            misc = int(Misc.USER)
            if shows == Shows.ELF_FILE:
                name = next(paths)
            elif shows == Shows.NOTHING:
                name = b"//anon"
                pgoff = start
            else:
                recorded = self._survey.record_at(subject)
                name, identity, misc = file_of(recorded, self._survey.recording.order)
            name += bytes(8 - len(name) % 8)
            size = self._head.size + len(name) + self._trailer.size
            survivor = self._survey.threads.survivor(pid, time)
            record = b""
            for tid in (pid,) if survivor is None else (survivor, pid):
                head = self._head.pack(
                    Record.MMAP2, misc, size, pid, tid, start, end - start, pgoff,
                    identity, READ_EXECUTE, layouts.MAP_PRIVATE,
                )  # fmt: skip
                record += head + name + self._stamp(pid, tid, time)
            records.append(record)
        return records

    def _stamp(self, pid: int, tid: int, time: int) -> bytes:
        fields = [pid, tid] if self._has_pid else []
        if self._has_time:
            fields.append(time)
        return self._trailer.pack(*fields)
