"""The rewrite alone: each layout beside both perfs."""

import sys
from collections import defaultdict
from statistics import median

from benchmarks import commands
from benchmarks.inputs import BUSY_JVM, WORKLOADS
from benchmarks.tables import Table, megabytes, seconds
from benchmarks.timing import ratio, run, tidied, wants_another

BASE, NO_INLINING = "jitinject", "jitinject, no inlined frames in the dump"


def prepare(inputs, choice):
    for workload in WORKLOADS:
        _rows(workload, inputs, choice)


def measure(inputs, choice, rounds):
    table = Table("workload", "command", "time", "÷ jitinject", "peak memory", "files", "disk")
    for workload in WORKLOADS:
        if rows := _rows(workload, inputs, choice):
            _compare(workload, rows, rounds, table)
    if choice.wants("--help"):
        helps, imports = [], []
        for _ in range(10 * rounds):
            helps.append(run([commands.JITINJECT, "--help"], "/").seconds)
            imports.append(run([sys.executable, "-c", "import click"], "/").seconds)
        print(f"\n`jitinject --help` takes {ratio(helps, imports):.0%} of a bare `import click`.")


def _rows(workload, inputs, choice):
    """The command and folder of each chosen row, and of the one that they are compared with."""
    all_rows = {
        BASE: commands.jitinject(),
        NO_INLINING: commands.jitinject(),
        "jitinject --pack": commands.jitinject("--pack"),
        "jitinject --methods": commands.jitinject("--methods"),
        "perf inject 6.1": commands.perf_inject("6.1"),
        "perf inject 7.3": commands.perf_inject("7.3"),
        "cp": ["cp", "perf.data", commands.OUTPUT],
    }
    if workload != BUSY_JVM:
        del all_rows[NO_INLINING]
    chosen = [name for name in all_rows if choice.wants(workload, name)]
    if not chosen:
        return {}
    rows = {name: (all_rows[name], inputs.workload(workload)) for name in (BASE, *chosen)}
    if NO_INLINING in rows:
        (dump,) = inputs.without_inlined_frames().glob("jit-*.dump")
        rows[NO_INLINING] = commands.jitinject("--dump", dump), inputs.workload(workload)
    return rows


def _compare(workload, rows, rounds, table):
    """The commands take turns. Ours run once more before that, with their workers watched."""
    times, peaks, left_by = defaultdict(list), {}, {}
    for name, (words, folder) in rows.items():
        if words[0] == commands.JITINJECT:
            with tidied(folder):
                peaks[name] = run(words, folder, watched=True).peak_bytes
    for _ in range(rounds):
        for name, (words, folder) in rows.items():
            if wants_another(times[name], rounds):
                with tidied(folder) as left:
                    done = run(words, folder)
                    times[name].append(done.seconds)
                    peaks.setdefault(name, done.peak_bytes)
                    left_by[name] = left_by.get(name) or left()
    for name, (files, disk_bytes) in left_by.items():
        table.row(
            workload, name, seconds(median(times[name])), f"{ratio(times[name], times[BASE]):.2f}",
            megabytes(peaks[name]), f"{files:,}", megabytes(disk_bytes),
        )  # fmt: skip
