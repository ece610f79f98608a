"""Runs `perf record`, with the terminal, signals and exit code that it would have on its own."""

import math
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jitinject.capture.options import Grammar, Option, grammar_in
from jitinject.errors import JitinjectError

PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
NO_KERNEL = 2
"""From this level of `PARANOID` on, only privileged users may sample the kernel."""
GRACE = 1.0
"""Seconds that a command has to end after Ctrl-C, before perf ends it."""

_NOT_ON_TRIAL = ("--control", "--delay", "--kcore", "--quiet", "--switch-", "--threads", "--timest")
"""How the options begin that wait, silence perf, or change what files it writes."""
_QUICK = (Option("--no-bpf-event"), Option("--synth", "no"))
_WHOLE_SYSTEM = ("--all-cpus", "--cpu", "--cgroup")
_UNBLOCKING = ("env", "--default-signal=INT")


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
    tried = [option for option in options if not option.name.startswith(_NOT_ON_TRIAL)]
    tried += [option for option in _QUICK if option.name in perf.grammar]
    restricted = _paranoia() >= NO_KERNEL
    # perf falls back to user mode by itself, but a current kernel still refuses its call chains.
    remedies = [[], [Option("--user-callchains")]] if restricted else [[]]
    with tempfile.TemporaryDirectory(prefix="jitinject-") as folder:
        trial = f"{folder}/trial"
        for remedy in remedies:
            words = perf.words([*tried, *remedy, Option("--output", trial)])
            if not (done := _run(*words, "--", "/bin/sh", "-c", ":")).returncode:
                hides_kernel = bool(remedy)
                if restricted and not remedy and os.geteuid():
                    events = _run(perf.path, "evlist", "-v", "-i", trial).stdout
                    hides_kernel = "exclude_kernel: 1" in events.partition("\n")[0]
                return Permitted(remedy, hides_kernel)
    raise _refusal(done.stdout, any(option.name in _WHOLE_SYSTEM for option in options))


def _refusal(said: str, system_wide: bool) -> JitinjectError:
    needed = 0 if system_wide else NO_KERNEL
    if "perf_event_paranoid" not in said:
        return JitinjectError(f"perf wrote no recording, and says: {_gist(said)}")
    if (level := _paranoia()) > needed:
        return JitinjectError(
            f"perf could not record, and kernel.perf_event_paranoid is {level}. "
            f"Run as root, or allow it: sudo sysctl kernel.perf_event_paranoid={needed}"
        )
    return JitinjectError(
        "the kernel does not let perf record this. Another user's process, and events in the "
        "kernel, take root; a container needs the capability PERFMON."
    )


def _paranoia() -> int:
    try:
        return int(PARANOID.read_text())
    except (OSError, ValueError):
        return NO_KERNEL


def _gist(said: str) -> str:
    return " ".join(said.partition("Usage:")[0].split()).removeprefix("Error: ")[:300]


def _run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def run(
    words: Sequence[str],
    command: Sequence[str],
    environment: Mapping[str, str],
    interval: float,
    meanwhile: Callable[[], None],
) -> int:
    """Returns the exit code as a shell would show it. A signal ends only perf.

    On Ctrl-C perf would kill the command at once, before a runtime has written the end of its dump.
    So perf has that signal blocked, where the command can be given it back.
    """
    shielded = _can_unblock(command)
    if command:
        words = [*words, "--", *(_UNBLOCKING if shielded else ()), *command]
    interrupted = math.inf

    def pass_on(number: int, frame: object) -> None:
        nonlocal interrupted
        if shielded and number == signal.SIGINT:
            interrupted = min(interrupted, time.monotonic())
        else:
            perf.send_signal(number)

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT] if shielded else [])
    try:
        # Descriptors are inherited as under perf alone; ours are all close-on-exec.
        perf = subprocess.Popen(words, env=environment, close_fds=False)
        before = {one: signal.signal(one, pass_on) for one in PASSED_ON}
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        while perf.poll() is None and time.monotonic() < interrupted + GRACE:
            meanwhile()
            time.sleep(interval)
    finally:
        if perf.poll() is None:
            perf.terminate()
        perf.wait()
        for one, handler in before.items():
            signal.signal(one, handler)
    if interrupted < math.inf:
        return 128 + signal.SIGINT
    return perf.returncode if perf.returncode >= 0 else 128 - perf.returncode


def _can_unblock(command: Sequence[str]) -> bool:
    """It takes GNU's `env`, which would read a word with `=` as a variable."""
    if not command or "=" in command[0] or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        return False
    return bool(shutil.which("env")) and not _run(*_UNBLOCKING, "/bin/sh", "-c", ":").returncode
