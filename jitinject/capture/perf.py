"""Runs `perf record`, with the terminal, signals and exit code that it would have on its own."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from jitinject.errors import JitinjectError

PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
BUILD_IDS_IN_MAPPINGS = (5, 12)
"""The first kernel and perf that can do it."""


def find_perf() -> str:
    if perf := shutil.which("perf"):
        return perf
    raise JitinjectError(
        "perf is not on the PATH. Install it: apt install linux-perf (Debian), "
        "apt install linux-tools-$(uname -r) (Ubuntu), dnf install perf (Fedora)."
    )


def value_of(words: Sequence[str], short: str | None, long: str) -> str | None:
    """The last value that `words` give one of perf's options."""
    value = None
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in (short, long):
            value = following
        elif word.startswith(f"{long}="):
            value = word.partition("=")[2]
        elif short and word.startswith(short):
            value = word[2:]
    return value


def default_options(perf: str, given: Sequence[str], call_graph: str | None) -> list[str]:
    """The clock of dumps, call graphs, and none of perf's own work on build ids at the end."""
    options = ["--no-buildid", "--no-buildid-cache"]
    if value_of(given, "-k", "--clockid") is None:
        options += ["-k", "mono"]
    if "-g" not in given and value_of(given, None, "--call-graph") is None:
        options += ["--call-graph", call_graph or "fp"]
    said = subprocess.run([perf, "--version"], capture_output=True, stdin=subprocess.DEVNULL).stdout
    if (
        min(_version(said.decode(errors="replace")), _version(os.uname().release))
        >= BUILD_IDS_IN_MAPPINGS
    ):
        options.append("--buildid-mmap")
    return options


def _version(text: str) -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()


def run(
    words: Sequence[str],
    environment: Mapping[str, str],
    interval: float,
    meanwhile: Callable[[], None],
) -> int:
    """Returns the exit code as a shell would show it. A signal ends perf, and we go on."""
    # Descriptors are inherited as under perf alone; ours are all close-on-exec.
    perf = subprocess.Popen(words, env=environment, close_fds=False)
    before = {
        one: signal.signal(one, lambda number, _: perf.send_signal(number)) for one in PASSED_ON
    }
    try:
        while perf.poll() is None:
            meanwhile()
            time.sleep(interval)
    finally:
        if perf.poll() is None:
            perf.terminate()
        perf.wait()
        for one, handler in before.items():
            signal.signal(one, handler)
    return perf.returncode if perf.returncode >= 0 else 128 - perf.returncode


def why_nothing_was_recorded(system_wide: bool) -> JitinjectError:
    needed = 0 if system_wide else 2
    with suppress(OSError, ValueError):
        if os.geteuid() and (level := int(PARANOID.read_text())) > needed:
            return JitinjectError(
                f"perf could not record, and kernel.perf_event_paranoid is {level}. "
                f"Run as root, or allow it: sudo sysctl kernel.perf_event_paranoid={needed}"
            )
    return JitinjectError("perf wrote no recording. Its message above says why.")
