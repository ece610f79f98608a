"""Many processes, and many threads: what `record --flamegraph` takes once the program has ended."""

import os
import time
from statistics import median

from benchmarks import commands
from benchmarks.tables import Table, megabytes, seconds
from benchmarks.timing import run, tidied
from fixtures.workloads import program

JVMS, WORKERS = "300 short JVMs", "Node, 50 Workers of 5,000 functions"
NOTING_THE_END = [
    "sh",
    "-c",
    '"$@" || exit; date +%s.%N >ended; '
    "for pid in $(cat /proc/$PPID/task/$PPID/children) $PPID; do cat /proc/$pid/stat; done >all; "
    'cat /proc/$$/stat >used; grep -v "^$$ " all >>used',
    "sh",
]
"""Notes the time, and what the command, perf and jitinject have used of the processor by then."""
TIMES = slice(11, 15)
"""A process's own times and its children's, among the fields that follow its name."""


def prepare(inputs, choice):
    for workload in filter(choice.wants, (JVMS, WORKERS)):
        _folder(inputs, workload)


def measure(inputs, choice, rounds):
    table = Table("program", "its processor time", "to the page", "processor time", "peak memory")
    for workload in filter(choice.wants, (JVMS, WORKERS)):
        folder = _folder(inputs, workload)
        *times, peak = map(median, zip(*(_record(folder) for _ in range(rounds)), strict=True))
        table.row(workload, *map(seconds, times), megabytes(peak))


def _folder(inputs, workload):
    def make(folder):
        if workload == JVMS:
            loop = f'for _ in $(seq {inputs.size(300)}); do "$@"; done'
            command = ["sh", "-c", loop, "sh", *program("jvm", folder, 0)]
        else:
            command = program("node", folder, 50, inputs.size(5000), source="workers.js")
        (folder / "command").write_text("\0".join(command))

    return inputs.made(workload, make)


def _record(folder):
    command = (folder / "command").read_text().split("\0")
    options = ["-q", "--no-cache", "--flamegraph", "page.html"]
    with tidied(folder):
        words = [commands.JITINJECT, "record", *options, "--", *NOTING_THE_END, *command]
        done = run(words, folder, watched=True, once_there_is=folder / "used")
        to_page = time.time() - float((folder / "ended").read_text())
        used = [
            sum(map(int, line.rpartition(")")[2].split()[TIMES])) / os.sysconf("SC_CLK_TCK")
            for line in (folder / "used").read_text().splitlines()
        ]
    return used[0], to_page, done.processor_seconds - sum(used), done.peak_bytes
