"""What a recording says of how it was made."""

import os
import re
import shlex
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from jitinject.codemap.discovery.markers import label
from jitinject.formats.perfdata import command_line, features, layouts, wall_clock
from jitinject.formats.perfdata.copied_samples import LONGEST_CHAIN
from jitinject.formats.perfdata.layouts import Feature, Sample
from jitinject.formats.perfdata.notes import noted_end
from jitinject.formats.perfdata.processes import Processes
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.source import STANDARD_STREAM

_OTHER_TARGET = re.compile(r"-[gqN]*[aptCGu]|--(all-cpus|pid|tid|cpu|cgroup|uid)\b")


@dataclass(frozen=True)
class Metadata:
    """What was recorded. A field is empty where the recording does not say."""

    path: str
    """As the user gave it."""
    file: str
    """What messages call it."""
    command: str
    host: str
    began: str
    """As in ISO 8601."""
    seconds: float
    first_sample: int
    """The time that the user knows as second 0, on the recording's clock."""
    last_record: int
    deepest: int
    """The number of frames after which the kernel cut a call chain; 0 for other stacks."""
    time_range: tuple[float, float] | None = None
    """The seconds that `--time` has kept."""


@dataclass(frozen=True)
class Setting:
    """What tells the recorded program's source files from others."""

    binaries: Sequence[str]
    """The paths of those that were mapped."""
    built: Mapping[str, float]
    """By name, when each binary was written that has lines and may be the reader's own."""
    clock_offset: float

    def wall_clock(self, time: int) -> float:
        """Converts a time of the recording to the seconds that files are stamped with."""
        return self.clock_offset + time / 1e9


def setting_of(survey: Survey, name: str, built: Mapping[str, float]) -> Setting:
    paths = {path for process in survey.processes for path in process.table.paths}
    offset = wall_clock.end_of(survey, name) - survey.latest / 1e9
    return Setting(sorted(map(os.fsdecode, paths)), built, offset)


def metadata_of(survey: Survey, name: str, first_sample: int, is_unwound: bool) -> Metadata:
    recording = survey.recording
    began = wall_clock.start_of(survey)
    words = features.command_line(recording.features, recording.order)
    end = max(survey.latest, noted_end(recording))  # the last waits count up to there
    nanoseconds = max(end - survey.start, 0) if recording.events.timed else 0
    return Metadata(
        path=name,
        file=shown_name(name),
        command=title_of(
            words, survey.processes, features.is_by_record(recording.features, recording.order)
        ),
        host=features.text(recording.features, Feature.HOSTNAME),
        began=datetime.fromtimestamp(int(began), UTC).isoformat() if began else "",
        seconds=nanoseconds / 1e9,
        first_sample=first_sample,
        last_record=end if recording.events.timed else 0,
        deepest=LONGEST_CHAIN if is_unwound else deepest_chain(recording),
    )


def shown_name(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path


def title_of(words: Sequence[str], processes: Processes, is_by_record: bool) -> str:
    """Says what was recorded, going by perf's command line."""
    _, options, command, _ = command_line.parsed(words)
    if command and not any(map(_OTHER_TARGET.match, options)):
        return shlex.join(command)
    if not is_by_record:
        return shlex.join(["perf", *words[1:]]) if words else ""
    lists = (word.removeprefix("--pid=") for word in options if word.startswith("--pid="))
    pids = [int(pid) for pid in ",".join(lists).split(",") if re.fullmatch(r"[0-9]{1,9}", pid)]
    if attached := [process for pid in pids for process in processes.with_pid(pid)[-1:]]:
        return ", ".join(map(label, attached))
    return "the whole system" if "--all-cpus" in options else "running processes"


def deepest_chain(recording: Recording) -> int:
    """The frames after which the kernel cut a call chain; 0 if stacks are no such chains."""
    events = recording.events
    shape = struct.Struct(recording.order + layouts.MAX_STACK)
    if not events.any_has(Sample.CALLCHAIN) or events.any_has(Sample.STACK_USER):
        return 0
    asked = max(shape.unpack_from(one.attribute.ljust(shape.size, b"\0"))[0] for one in events.all)
    return int(asked) or layouts.USUAL_MAX_STACK
