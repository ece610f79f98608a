"""What perf's own command line, which a recording keeps, says of the recorded command."""

from collections.abc import Sequence
from typing import NamedTuple

from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.recording import Recording

_STARTERS = {
    ("/bin/sh", "-c", 'eval "$JITINJECT_START"', "jitinject"): ("sh", "env", "nice"),
    ("env", "--default-signal=INT"): ("env",),
}
"""What stands before the command in format versions 3 and 2, with the programs that it runs."""


class CommandLine(NamedTuple):
    words: Sequence[str]
    options: Sequence[str]
    command: Sequence[str]
    """As the user gave it."""
    starting_programs: Sequence[str]
    """The names of the programs through which `record` started the command."""


def command_line_of(recording: Recording) -> CommandLine:
    return parsed(features.command_line(recording.features, recording.order))


def parsed(words: Sequence[str]) -> CommandLine:
    end = words.index("--") if "--" in words else len(words)
    command = words[end + 1 :]
    starter = next((one for one in _STARTERS if tuple(command[: len(one)]) == one), ())
    return CommandLine(words, words[:end], command[len(starter) :], _STARTERS.get(starter, ()))
