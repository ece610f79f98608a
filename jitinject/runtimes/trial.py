"""Tries a runtime on an empty program, to learn whether it takes our switches."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from jitinject.runtimes.runtime import Launch
from jitinject.support.processes import tried

TRIAL_SECONDS = 20


def program_among(launch: Launch, name: str) -> str | None:
    """Finds the first of the command's programs whose name matches the pattern `name`."""
    for program, *_ in launch.commands:
        if re.fullmatch(name, os.path.basename(program)) and (path := shutil.which(program)):
            return os.path.abspath(path)
    return None


def output_of(command: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Returns all that a command prints, or None if it fails."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = tried(*command, environment=environment, seconds=TRIAL_SECONDS)
        return None if done.returncode else done.stdout
    return None
