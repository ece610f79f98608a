"""The recorder's memory in a long run, and its losses at a high rate."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import commands
from benchmarks.tables import Table, megabytes
from benchmarks.timing import tidied
from fixtures import workloads
from fixtures.workloads import call

USUAL_SECONDS = 30
THREADS = 64
"""Two busy threads at a higher rate stand for so many at the usual one."""
ROWS = {
    "the usual run": (1, []),
    "ten times as long": (10, []),
    f"the rate of {THREADS} threads": (1, ["-F", str(249 * THREADS // 2)]),
}


def prepare(inputs, choice):
    pass


def measure(inputs, choice, rounds):
    table = Table("run", "samples", "lost", "recording", "recorder's memory", "its processor time")
    folder = inputs.made("recorder", lambda folder: None)
    for name, (factor, options) in ROWS.items():
        if choice.wants(name):
            with tidied(folder):
                table.row(
                    name,
                    *_recorded(folder, factor * (1 if inputs.small else USUAL_SECONDS), options),
                )


def _recorded(folder, seconds, options):
    """Two JVMs keep two cores busy. Only the time in which they run is measured."""
    java = workloads.program("jvm", folder, seconds)
    command = ["sh", "-c", '"$@" & "$@"; wait; touch ended', "sh", *java]
    words = [commands.JITINJECT, "record", "--json", "-q", "--no-cache", *options, "--", *command]
    peak = spent = 0
    began = time.monotonic()
    with subprocess.Popen(
        words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as it:
        recorder = psutil.Process(it.pid)
        while not (folder / "ended").exists():
            assert it.poll() is None
            peak = max(peak, recorder.memory_info().rss + _unread(recorder))
            spent = sum(recorder.cpu_times()[:2]) / (time.monotonic() - began)
            time.sleep(0.1)
        report = json.loads(it.stdout.read())
    records = call(
        "perf", "script", "-i", folder / "perf.jit.data", "--show-lost-events", "-G", "-Ftid"
    )
    lost = sum(int(line.split()[-1]) for line in records.splitlines() if b"LOST" in line)
    size = megabytes((folder / "perf.data").stat().st_size)
    return f"{report['samples']:,}", f"{lost:,}", size, megabytes(peak), f"{spent:.0%} of a core"


def _unread(recorder):
    """The bytes of perf's output that are still in memory."""
    total = 0
    for fd in Path(f"/proc/{recorder.pid}/fd").iterdir():
        with suppress(OSError):
            total += 512 * fd.stat().st_blocks * ("memfd:" in str(fd.readlink()))
    return total
