"""When a recording was made, by the clock that files have their times from."""

import os
import struct
import time
from contextlib import suppress

from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.survey import Survey

CLOCK_DATA = "I I Q Q"
"""Version, clock; one moment on the wall clock and on that clock, in nanoseconds."""


def start_of(survey: Survey) -> float | None:
    """In seconds, if perf noted it."""
    section = survey.recording.features.get(Feature.CLOCK_DATA, b"")
    with suppress(struct.error):
        return float(struct.unpack_from(survey.recording.order + CLOCK_DATA, section)[2]) / 1e9
    return None


def at(survey: Survey, moment: int) -> float | None:
    """Converts a time of the recording to seconds. perf notes the wall clock only with `-k`."""
    recording = survey.recording
    with suppress(struct.error):
        section = recording.features.get(Feature.CLOCK_DATA, b"")
        _, _, wall, own = struct.unpack_from(recording.order + CLOCK_DATA, section)
        if recording.events.timed:
            return float(wall + moment - own) / 1e9
    return None


def end_of(survey: Survey, path: str) -> float:
    """In seconds. Where perf did not note the wall clock, the file's own time must do."""
    if (end := at(survey, survey.latest)) is not None:
        return end
    return os.stat(path).st_mtime if os.path.exists(path) else time.time()
