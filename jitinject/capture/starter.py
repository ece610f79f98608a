"""Starts the recorded command as the user's shell would have, although perf is its parent.

perf changes what its child inherits. It puts its own folders on the PATH, sets variables, blocks
and ignores signals, and leaves a descriptor open. So perf is given a starter that undoes all that:

    perf record ... -- /bin/sh -c 'eval "$JITINJECT_START"' jitinject COMMAND...

The shell closes the descriptors and becomes `env`, which sets the environment and the signals and
becomes the command. Each variable travels in a numbered variable of ours, so that nothing on the
way changes it, and so that no command line shows it to other users.
"""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jitinject.formats.perfdata.command_line import START_SCRIPT, STARTER

SET_BY_PERF = ("PATH", "PREFIX", "DEBUGINFOD_URLS", "PERF_BUILDID_DIR", "PERF_CONFIG")
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
"""Python ignores them from its start, so we cannot know better than that they were not."""
SHELL_DESCRIPTORS = range(10)
"""All that every shell can close. perf's are the lowest free ones."""


class Starter(NamedTuple):
    """How to have perf start a command."""

    words: tuple[str, ...]
    variables: dict[str, str]
    """To add to perf's environment."""
    restores_signals: bool


def users_environment() -> dict[str, str]:
    """Returns our environment as we got it. In the C locale, Python adds LC_CTYPE at its start."""
    environment = dict(os.environ)
    with suppress(OSError):
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        given = dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)
        if "LC_CTYPE" in given:
            environment["LC_CTYPE"] = given["LC_CTYPE"]
        else:
            environment.pop("LC_CTYPE", None)
    return environment


def starter_for(command: Sequence[str], environment: Mapping[str, str]) -> Starter:
    """Returns a starter that gives the command `environment`, and our signals and descriptors."""
    if "_" in environment:  # where a shell names the program that it starts
        environment = {**environment, "_": shutil.which(command[0]) or command[0]}
    closing = " ".join(f"{fd}>&-" for fd in SHELL_DESCRIPTORS if not _is_inherited(fd))
    if not (env := _capable_env()):
        return _plain_starter(command, environment, closing)
    variables = {
        f"JITINJECT_{number}": f"{name}={value}"
        for number, (name, value) in enumerate(environment.items())
    }
    ignored = (
        one
        for one in signal.valid_signals()
        if signal.getsignal(one) == signal.SIG_IGN and one not in IGNORED_BY_PYTHON
    )
    words = [
        *(env, "-i", "--default-signal"),
        *_signal_option("--ignore-signal", ignored),
        *_signal_option("--block-signal", signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        *("-S", " ".join(["--", *(f"${{{name}}}" for name in variables)])),
    ]
    if "=" in command[0]:  # env would take it for a variable
        words += [shutil.which("nice") or "/usr/bin/nice", "-n0", "--"]
    variables[START_SCRIPT] = f'exec {shlex.join(words)} "$@" {closing}'
    return Starter((*STARTER, *command), variables, restores_signals=True)


def _plain_starter(command: Sequence[str], environment: Mapping[str, str], closing: str) -> Starter:
    """Returns a starter that uses only the shell, and restores the variables that perf sets."""
    variables = dict(environment)
    steps = []
    for name in SET_BY_PERF:
        if name in environment:
            variables[f"JITINJECT_{name}"] = variables.pop(name)
            steps.append(f'export {name}="$JITINJECT_{name}"; unset JITINJECT_{name}')
        else:
            steps.append(f"unset {name}")
    variables[START_SCRIPT] = "; ".join([*steps, f"unset {START_SCRIPT}", f'exec "$@" {closing}'])
    return Starter((*STARTER, *command), variables, restores_signals=False)


def _capable_env() -> str | None:
    """Finds an `env` that can do the job, as GNU's can from version 8.31 on."""
    if not (env := shutil.which("env") or shutil.which("env", path=os.defpath)):
        return None
    trial = [env, "-i", "--default-signal", "-S", "-- ${ENTRY}"]
    done = subprocess.run(
        trial, env={"ENTRY": "A=b c"}, stdin=subprocess.DEVNULL, capture_output=True
    )
    return env if done.stdout == b"A=b c\n" else None


def _signal_option(option: str, signals: Iterable[int]) -> list[str]:
    numbers = ",".join(str(int(one)) for one in sorted(signals))
    return [f"{option}={numbers}"] if numbers else []


def _is_inherited(fd: int) -> bool:
    """Whether the user gave us this descriptor. All that we open ourselves is close-on-exec."""
    try:
        return os.get_inheritable(fd)
    except OSError:
        return False
