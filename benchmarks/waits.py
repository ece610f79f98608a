"""What `record --wall` costs a program whose threads switch often."""

import json
import re
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.commands import JITINJECT
from benchmarks.tables import Table, megabytes
from benchmarks.timing import ratio, tidied
from fixtures.workloads import call, tool

RATES = (1_000, 10_000, 100_000)
"""The switches a second that the program aims at."""
SWITCH = 2e-6
"""About so many seconds go into a switch that is not recorded."""

# Two processes on one processor take turns. Each turn is some work, and a switch.
PROGRAM = r"""
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int count, char **words) {
    long turns = atol(words[1]);
    double work = atof(words[2]);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    int pipes[2][2];
    char ball = 0;
    if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], &ball, 1) != 1) return 1;
    int is_child = fork() == 0;
    double start = now();
    for (long turn = 0; turn < turns / 2; turn++) {
        if (read(pipes[is_child][0], &ball, 1) != 1) return 1;
        for (double end = now() + work; now() < end;) {}
        if (write(pipes[!is_child][1], &ball, 1) != 1) return 1;
    }
    if (is_child) return 0;
    wait(NULL);
    FILE *result = fopen("seconds", "w");
    fprintf(result, "%f\n", now() - start);
    return fclose(result);
}
"""
OURS = [JITINJECT, "record", "-q", "--json", "--no-cache", "--wall"]
EVERY_STACK = (
    "record -o perf.data -q -N -B -z -m 16M --call-graph dwarf,32768 -F 499 --switch-events "
    "-e cpu-clock -e context-switches/period=1/"
)


def prepare(inputs, choice):
    """The program is compiled in a moment, so there is nothing to keep."""


def measure(inputs, choice, rounds):
    recorders = {
        "jitinject record --wall": OURS,
        "perf record, a stack for each wait": [tool("perf"), *EVERY_STACK.split()],
    }
    table = Table("switches a second", "recorder", "run time", "recording", "waits with a stack")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call("gcc", "-O2", "-x", "c", "-o", "turns", "-", input=PROGRAM.encode(), cwd=folder)
        for rate in RATES:
            turns = rate // 10 if inputs.small else 2 * rate
            command = [folder / "turns", turns, 1 / rate - SWITCH]
            alone = [_run([], command, folder)[0] for _ in range(rounds)]
            for label, words in recorders.items():
                if choice.wants(f"{rate:,}", label):
                    runs = [_run([*words, "--"], command, folder) for _ in range(rounds)]
                    times, sizes, reports = zip(*runs, strict=True)
                    table.row(
                        f"{round(turns / median(alone), -2):,.0f}",
                        label,
                        f"{ratio(times, alone):.2f}x",
                        megabytes(median(sizes)),
                        _with_a_stack(reports[0]) if "--wall" in words else "",
                    )


def _run(recorder, command, folder):
    """Returns the seconds that the program says it took, the recording's size, and the report."""
    with tidied(folder):
        report = call(*recorder, *command, cwd=folder)
        size = (folder / "perf.data").stat().st_size if recorder else 0
        return float((folder / "seconds").read_text()), size, report


def _with_a_stack(report):
    advice = " ".join(one["advice"] for one in json.loads(report)["warnings"])
    found = re.search(r"(\d+%) of the waits have a stack", advice)
    return found[1] if found else "100%"
