"""Runs `perf record`, with the terminal, signals and exit code that it would have on its own."""

import math
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from jitinject.capture.exit_status import CommandWatch, as_in_a_shell
from jitinject.capture.options import Grammar, Option, grammar_in
from jitinject.capture.starter import Starter, starter_for
from jitinject.support.errors import JitinjectError
from jitinject.support.processes import tried

PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
NO_KERNEL = 2
"""From this level of `PARANOID` on, only privileged users may sample the kernel."""
INTERRUPTED = 128 + signal.SIGINT
GRACE = 1.0
"""Seconds that a command has to end after Ctrl-C, before perf ends it."""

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


class Permitted(NamedTuple):
    """How perf may record."""

    options: list[Option]
    """What it needs besides those that were tried."""
    hides_kernel: bool


class Outcome(NamedTuple):
    exit_code: int
    """The command's, as a shell would show it."""
    ended: int
    """When the recording ended, in nanoseconds of the monotonic clock. perf may exit much later."""


def find_perf() -> Perf:
    if path := shutil.which("perf"):
        said = _run(path, "record", "-h").stdout
        if grammar := grammar_in(said):
            return Perf(path, grammar)
        problem = f"{path} cannot record ({_gist(said)})"
    else:
        problem = "perf is not on the PATH"
    raise JitinjectError(
        f"{problem}. Install it: apt install linux-perf (Debian), "
        "apt install linux-tools-$(uname -r) (Ubuntu), dnf install perf (Fedora)."
    )


def try_out(perf: Perf, options: Sequence[Option]) -> Permitted:
    """Records a command that does nothing. Only perf knows what its capabilities allow it."""
    kept = [option for option in options if not option.name.startswith(_NOT_ON_TRIAL)]
    kept += [option for option in _QUICK if option.name in perf.grammar]
    restricted = paranoia() >= NO_KERNEL
    # perf falls back to user mode by itself, but a current kernel still refuses its call chains.
    remedies = [[], [Option("--user-callchains")]] if restricted else [[]]
    with tempfile.TemporaryDirectory(prefix="jitinject-") as folder:
        trial = f"{folder}/trial"
        for remedy in remedies:
            words = perf.words([*kept, *remedy, Option("--output", trial)])
            if not (done := _run(*words, "--", "/bin/sh", "-c", ":")).returncode:
                hides_kernel = bool(remedy)
                if restricted and not remedy:
                    events = _run(perf.path, "evlist", "-v", "-i", trial).stdout
                    hides_kernel = "exclude_kernel: 1" in events.partition("\n")[0]
                return Permitted(remedy, hides_kernel)
    raise _refusal(done.stdout, any(option.name in _WHOLE_SYSTEM for option in options))


def _refusal(said: str, system_wide: bool) -> JitinjectError:
    needed = 0 if system_wide else NO_KERNEL
    if "perf_event_paranoid" not in said:
        return JitinjectError(f"perf wrote no recording, and says: {_gist(said)}")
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


def _gist(said: str) -> str:
    return " ".join(said.partition("Usage:")[0].split()).removeprefix("Error: ")[:300]


def _run(*words: str) -> subprocess.CompletedProcess[str]:
    return tried(*words, environment=os.environ | NO_CONFIGURATION)


def run(
    words: Sequence[str],
    command: Sequence[str],
    environment: Mapping[str, str],
    interval: float,
    meanwhile: Callable[[], None],
) -> Outcome:
    """Records `command`, and calls `meanwhile` every `interval` seconds.

    A signal ends only perf. On Ctrl-C perf would kill the command at once, before a runtime has
    written the end of its dump. So perf has that signal blocked, if the command can get it back.
    """
    starter = starter_for(command, environment) if command else Starter((), {}, False)
    shielded = starter.restores_signals and signal.getsignal(signal.SIGINT) != signal.SIG_IGN
    if command:
        words = [*words, "--", *starter.words]
    perfs_environment = {**os.environ, **starter.variables, **NO_CONFIGURATION}
    interrupted = stopped = math.inf

    def pass_on(number: int, frame: object) -> None:
        nonlocal interrupted, stopped
        if shielded and number == signal.SIGINT:
            interrupted = min(interrupted, time.monotonic())
        else:
            perf.send_signal(number)
            if number != signal.SIGUSR2:  # which only begins a new piece
                stopped = min(stopped, time.monotonic())

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)  # until `pass_on` can take them
    perfs_mask = {*mask, signal.SIGINT} if shielded else mask
    try:
        # Descriptors are inherited as under perf alone; ours are all close-on-exec. Without a
        # `preexec_fn`, Python would use glibc's posix_spawn, which leaves two signals ignored.
        perf = subprocess.Popen(
            words,
            env=perfs_environment,
            close_fds=False,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, perfs_mask),
        )
        before = {one: signal.signal(one, pass_on) for one in PASSED_ON}
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    last_running = time.monotonic()
    with closing(CommandWatch(perf.pid)) as watch:
        try:
            while perf.poll() is None and time.monotonic() < interrupted + GRACE:
                if command:
                    watch.look()
                if not watch.has_ended():
                    last_running = time.monotonic()
                meanwhile()
                time.sleep(interval)
            code = perf.poll()
        finally:
            perf.terminate()
            perf.wait()
            for one, handler in before.items():
                signal.signal(one, handler)
        code = _exit_code(code, watch.exit_code(), interrupted < math.inf)
    return Outcome(code, int(1e9 * min(last_running, stopped)))


def _exit_code(of_perf: int | None, of_command: int | None, was_interrupted: bool) -> int:
    """Returns the command's exit code.

    `of_perf` is None if we had to end perf, and `of_command` if the kernel does not tell.
    """
    if of_perf:
        return as_in_a_shell(of_perf)
    if of_perf is None or of_command == INTERRUPTED or (was_interrupted and of_command is None):
        return INTERRUPTED
    return 0
