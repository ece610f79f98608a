"""What `record` notes in a recording, behind the NUL of the string that names the machine.

Other readers take that for padding.
"""

import re

from jitinject.formats.perfdata import features, layouts
from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.recording import Recording

END = b"\0jitinject end:"
"""When the recording ended, which is as long as its last waits count. A program that sleeps to
the end leaves no later record."""
SELF_CONTAINED = b"\0jitinject self-contained"
"""We wrote it. If it is a piece, it describes all its processes itself."""
BROKEN_OFF = b"\0jitinject broken off"
FRAMES = b"\0jitinject frames:"
"""The name of the file with the frames that were read from its processes, if any were."""

NOT_SAMPLED = "[not sampled]"
NOT_SAMPLED_PID = 0x7FFF_FFF0
"""The samples of this made-up process stand for running time that no real sample saw."""

_NOTED_END = re.compile(re.escape(END) + rb"(\d{1,18})\0")
_NOTED_FRAMES = re.compile(re.escape(FRAMES) + rb"([0-9a-f]{16}\.frames)\0")


def noted_end(recording: Recording) -> int:
    """Returns the end in nanoseconds of the recording's clock, or 0 if none was noted."""
    found = _NOTED_END.search(recording.features.get(Feature.ARCH, b""))
    is_monotonic = recording.events.first.clock == layouts.CLOCK_MONOTONIC
    return int(found[1]) if found and is_monotonic else 0


def noted_frames(recording: Recording) -> str | None:
    found = _NOTED_FRAMES.search(recording.features.get(Feature.ARCH, b""))
    return found[1].decode() if found else None


def has_note(recording: Recording, note: bytes) -> bool:
    return note in recording.features.get(Feature.ARCH, b"")


def with_notes(recording: Recording, notes: bytes) -> features.Features:
    machine = features.text(recording.features, Feature.ARCH).encode()
    return recording.features | {Feature.ARCH: features.string(machine + notes, recording.order)}
