"""Notes in a recording when it ended, which is as long as its last waits count.

perf does not note that, and a program that sleeps to the end leaves no later record. So `record`
writes the time behind the NUL of the string that names the machine. Readers take it for padding.
"""

import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from jitinject.formats.perfdata import features, layouts
from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.recording import Recording

MARK = b"\0jitinject end:"
LENGTH_SIZE = 4
"""A string begins with its length."""

_NOTED = re.compile(re.escape(MARK) + rb"(\d{1,18})\0")


def noted_end(recording: Recording) -> int:
    """Returns the end in nanoseconds of the recording's clock, or 0 if none was noted."""
    found = _NOTED.search(recording.features.get(Feature.ARCH, b""))
    is_monotonic = recording.events.first.clock == layouts.CLOCK_MONOTONIC
    return int(found[1]) if found and is_monotonic else 0


def note_end(path: Path, time: int) -> None:
    """Writes a `time` of the monotonic clock into a recording that this machine has just made."""
    header_file = path / "data" if path.is_dir() else path
    with header_file.open("r+b") as file, suppress(struct.error, ValueError):
        header = struct.unpack("=" + layouts.FILE_HEADER, file.read(layouts.FILE_HEADER_SIZE))
        data_at, data_size = header[5:7]
        if not data_size:  # perf did not finish it, so it has no features
            return
        order = layouts.MAGICS[header[0]]
        numbers = features.parse_bitmap(header[-1], order, features.bitmap_word(header[-1], order))
        file.seek(data_at + data_size + layouts.SECTION_SIZE * numbers.index(Feature.ARCH))
        at, size = struct.unpack(order + layouts.SECTION, file.read(layouts.SECTION_SIZE))
        section = os.pread(file.fileno(), size, at)
        text_end = section.index(b"\0", LENGTH_SIZE)
        note = b"%s%d\0" % (MARK, time)
        if text_end + len(note) <= size:
            os.pwrite(file.fileno(), note, at + text_end)
