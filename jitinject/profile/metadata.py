"""What a recording says of how it was made."""

import re
import shlex
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from jitinject.capture import starter
from jitinject.perfdata import features, layouts, wall_clock
from jitinject.perfdata.layouts import Feature, Sample
from jitinject.perfdata.recording import Recording
from jitinject.perfdata.survey import Survey

OUR_WRAPPERS = (list(starter.WORDS), ["env", "--default-signal=INT"])
"""What `record` puts before the user's command, and what it put there in format version 2."""
_OTHER_TARGET = re.compile(r"-[gqN]*[aptCGu]|--(all-cpus|pid|tid|cpu|cgroup|uid)\b")


@dataclass(frozen=True)
class Metadata:
    """What was recorded. A field is empty where the recording does not say."""

    file: str
    command: str
    host: str
    began: str
    """As in ISO 8601."""
    seconds: float
    deepest: int
    """The number of frames after which the kernel cut a call chain; 0 for other stacks."""


def metadata_of(survey: Survey, name: str) -> Metadata:
    recording = survey.recording
    began = wall_clock.start_of(survey)
    words = features.command_line(recording.features, recording.order)
    nanoseconds = max(survey.latest - survey.earliest, 0) if recording.events.timed else 0
    return Metadata(
        file=name,
        command=shlex.join(recorded_command(words)),
        host=features.text(recording.features, Feature.HOSTNAME),
        began=datetime.fromtimestamp(int(began), UTC).isoformat() if began else "",
        seconds=nanoseconds / 1e9,
        deepest=deepest_chain(recording),
    )


def recorded_command(words: Sequence[str]) -> list[str]:
    """From perf's own words, the program's; but all of them where the program only set the time."""
    end = words.index("--") if "--" in words else None
    if end is None or any(map(_OTHER_TARGET.match, words[:end])):
        return ["perf", *words[1:]] if words else []
    program = list(words[end + 1 :])
    wrapper = next((one for one in OUR_WRAPPERS if program[: len(one)] == one), [])
    return program[len(wrapper) :]


def deepest_chain(recording: Recording) -> int:
    """The frames after which the kernel cut a call chain; 0 if stacks are no such chains."""
    events, shape = recording.events, struct.Struct(recording.order + layouts.MAX_STACK)
    if not events.any_has(Sample.CALLCHAIN) or events.any_has(Sample.STACK_USER):
        return 0
    asked = max(shape.unpack_from(one.attribute.ljust(shape.size, b"\0"))[0] for one in events.all)
    return int(asked) or layouts.USUAL_MAX_STACK
