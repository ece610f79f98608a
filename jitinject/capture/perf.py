"""Finds perf, and tries out what it is allowed to record."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jitinject.capture.options import Grammar, Option, grammar_in
from jitinject.support.errors import JitinjectError
from jitinject.support.processes import tried

if TYPE_CHECKING:
    from jitinject.formats.perfdata.recording import Recording

PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
NO_KERNEL = 2
"""From this level of `PARANOID` on, only privileged users may sample the kernel."""

_NOT_ON_TRIAL = ("--control", "--delay", "--kcore", "--quiet", "--switch-", "--threads", "--timest")
"""How the options begin that wait, silence perf, or change what files it writes."""
_QUICK = (Option("--no-bpf-event"), Option("--synth", "no"))
_WHOLE_SYSTEM = ("--all-cpus", "--cpu", "--cgroup")
NO_CONFIGURATION = {"PERF_CONFIG": os.devnull}
"""With this, perf reads neither ~/.perfconfig nor the system's file, which can redefine options."""


class Perf(NamedTuple):
    path: str
    grammar: Grammar

    def words(self, options: Sequence[Option]) -> list[str]:
        return [self.path, "record", *(option.word for option in options)]


class Trial(NamedTuple):
    """How perf may record."""

    options: list[Option]
    """What it needs besides those that were tried."""
    hides_kernel: bool
    recording: "Recording"


def find_perf() -> Perf:
    if path := shutil.which("perf"):
        said = _run(path, "record", "-h").stdout
        if grammar := grammar_in(said):
            return Perf(path, grammar)
        problem = f"{path} cannot record ({gist(said)})"
    else:
        problem = "perf is not on the PATH"
    raise JitinjectError(
        f"{problem}. Install it: apt install linux-perf (Debian), "
        "apt install linux-tools-$(uname -r) (Ubuntu), dnf install perf (Fedora)."
    )


def try_out(perf: Perf, options: Sequence[Option]) -> Trial:
    """Records a command that does nothing. Only perf knows what its capabilities allow it."""
    from jitinject.formats.perfdata.layouts import NATIVE, Flag  # `--help` needs no numpy
    from jitinject.formats.perfdata.live.tail import recording_in

    kept = [option for option in options if not option.name.startswith(_NOT_ON_TRIAL)]
    kept += [option for option in _QUICK if option.name in perf.grammar]
    restricted = paranoia() >= NO_KERNEL
    # perf falls back to user mode by itself, but a current kernel still refuses its call chains.
    for remedy in [[], [Option("--user-callchains")]] if restricted else [[]]:
        with ExitStack() as cleanup:
            fd, output = output_in_memory(cleanup)
            words = perf.words([*kept, *remedy, output])
            if not (done := _run(*words, "--", "/bin/sh", "-c", ":", fds=[fd])).returncode:
                recording = recording_in(fd)
                is_excluded = recording.events.all[0].has(Flag.EXCLUDE_KERNEL, NATIVE)
                return Trial(remedy, restricted and (bool(remedy) or is_excluded), recording)
    raise _refusal(done.stdout, any(option.name in _WHOLE_SYSTEM for option in options))


def asks_for_user_mode(options: Sequence[Option]) -> bool:
    events = (one.value or "" for one in options if one.name == "--event")
    is_by_event = any(re.search(r"[:/][pP]*u[pP]*$", one) for one in events)
    return is_by_event or any(one.name == "--all-user" for one in options)


def output_in_memory(cleanup: ExitStack) -> tuple[int, Option]:
    """Returns a new file, and the option that makes a perf which inherits it write there."""
    fd = os.memfd_create("perf.data")
    cleanup.callback(os.close, fd)
    return fd, Option("--output", f"/proc/self/fd/{fd}")


def _refusal(said: str, system_wide: bool) -> JitinjectError:
    needed = 0 if system_wide else NO_KERNEL
    if "perf_event_paranoid" not in said:
        return JitinjectError(f"perf wrote no recording, and says: {gist(said)}")
    if (level := paranoia()) > needed:
        return JitinjectError(
            f"perf could not record, and kernel.perf_event_paranoid is {level}. "
            f"Run as root, or allow it: sudo sysctl kernel.perf_event_paranoid={needed}"
        )
    return JitinjectError(
        "the kernel does not let perf record this. Another user's process, and events in the "
        "kernel, take root; a container needs the capability PERFMON."
    )


def paranoia() -> int:
    """Returns the value of kernel.perf_event_paranoid."""
    try:
        return int(PARANOID.read_text())
    except (OSError, ValueError):
        return NO_KERNEL


def gist(said: str) -> str:
    said = re.sub(r"WARNING: The use of \S+=dwarf may require.*", "", said)
    return " ".join(said.partition("Usage:")[0].split()).removeprefix("Error: ")[:300]


def _run(*words: str, fds: Sequence[int] = ()) -> subprocess.CompletedProcess[str]:
    return tried(*words, environment=os.environ | NO_CONFIGURATION, fds=fds)
