"""What `record` notes in a recording, behind the NUL of the string that names the host.

Other readers take that for padding. Older files have their notes behind the name of the machine,
where they keep hotspot from recognising `aarch64`.
"""

import re
from dataclasses import replace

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
    found = _NOTED_END.search(_padding(recording))
    is_monotonic = recording.events.first.clock == layouts.CLOCK_MONOTONIC
    return int(found[1]) if found and is_monotonic else 0


def noted_frames(recording: Recording) -> str | None:
    found = _NOTED_FRAMES.search(_padding(recording))
    return found[1].decode() if found else None


def has_note(recording: Recording, note: bytes) -> bool:
    return note in _padding(recording)


def with_notes(recording: Recording, notes: bytes) -> features.Features:
    def section(feature: Feature, padding: bytes) -> features.Features:
        name = features.text(recording.features, feature).encode()
        return {feature: features.string(name + padding, recording.order)}

    return recording.features | section(Feature.ARCH, b"") | section(Feature.HOSTNAME, notes)


def with_notes_at_the_host(recording: Recording) -> Recording:
    if b"\0jitinject " not in recording.features.get(Feature.ARCH, b""):
        return recording
    return replace(recording, features=with_notes(recording, _padding(recording)))


def _padding(recording: Recording) -> bytes:
    strings = (recording.features.get(one, b"")[4:] for one in (Feature.HOSTNAME, Feature.ARCH))
    return b"".join(b"\0" + one.partition(b"\0")[2].rstrip(b"\0") for one in strings) + b"\0"
