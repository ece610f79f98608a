"""What copied stacks cost: the program's time, the disk, and the wait for the page."""

import time
from statistics import median
from typing import NamedTuple

from benchmarks import commands
from benchmarks.tables import Table, megabytes, seconds
from benchmarks.timing import run, tidied
from fixtures import java_compiler
from fixtures.workloads import call, tool

JAVAC, PYTHON = "javac", "Python"
WORKLOADS = (JAVAC, PYTHON)
PYTHON_PROGRAM = """
import ast, pathlib, sys
for _ in range(int(sys.argv[1])):
    for path in sorted(pathlib.Path(ast.__file__).parent.glob("*.py")):
        ast.unparse(ast.parse(path.read_bytes()))
"""
PYTHON_ROUNDS = 8
PATIENCE = 1.5
"""perf script is stopped when it has taken so many times as long as the page."""
TIMED = ["sh", "-c", 'date +%s.%N >began; "$@" || exit; date +%s.%N >ended', "sh"]
"""Notes when the program itself began and ended, whatever has started it."""


class Recorded(NamedTuple):
    program_seconds: float
    seconds_to_page: float


def prepare(inputs, choice):
    for workload in filter(choice.wants, WORKLOADS):
        _folder(inputs, workload)


def measure(inputs, choice, rounds):
    table = Table(
        "program", "alone", "recorded", "its range", "a minute of one thread", "of that, dumps",
        "to the page", "of the recorded time", "perf script", "perf script --no-inline",
    )  # fmt: skip
    for workload in filter(choice.wants, WORKLOADS):
        folder = _folder(inputs, workload)
        command = [*TIMED, *(folder / "command").read_text().split("\0")]
        alone = []
        recorded = []
        for number in range(rounds):
            with tidied(folder):
                run(command, folder)
                alone.append(_time_in(folder, "ended") - _time_in(folder, "began"))
                recorded.append(_record(command, folder))
                if not number:
                    recording, dumps = _bytes_per_busy_minute(folder)
                    patience = PATIENCE * recorded[0].seconds_to_page
                    perfs = [_perf_script(folder, patience, *one) for one in ([], ["--no-inline"])]
        program, to_page = map(median, zip(*recorded, strict=True))
        pairs = zip(recorded, alone, strict=True)
        costs = sorted(one.program_seconds / without - 1 for one, without in pairs)
        table.row(
            workload, seconds(median(alone)), f"{median(costs):+.0%}",
            f"{costs[0]:+.0%} to {costs[-1]:+.0%}",
            megabytes(recording + dumps), megabytes(dumps),
            seconds(to_page), f"{to_page / program:.0%}",
            *perfs,
        )  # fmt: skip


def _folder(inputs, workload):
    def make(folder):
        if workload == JAVAC:
            packages = java_compiler.SMALL if inputs.small else java_compiler.LARGE
            command = [tool("java"), *java_compiler.javac_arguments(folder, packages)]
        else:
            (folder / "unparse.py").write_text(PYTHON_PROGRAM)
            command = [tool("python3.13"), "unparse.py", str(1 if inputs.small else PYTHON_ROUNDS)]
        (folder / "command").write_text("\0".join(command))

    return inputs.made(f"unwinding {workload}", make)


def _record(command, folder):
    options = ["-q", "--no-cache", "--flamegraph", "page.html"]
    run([commands.JITINJECT, "record", *options, "--", *command], folder)
    now = time.time()
    ended = _time_in(folder, "ended")
    return Recorded(ended - _time_in(folder, "began"), now - ended)


def _perf_script(folder, patience, *options):
    script = commands.perf_script("6.1", *options, recording="perf.data")
    limited = ["sh", "-c", f'timeout {patience} "$@" || [ $? = 124 ]', "sh", *script]
    taken = run(limited, folder).seconds
    return seconds(taken) if taken < patience else f"over {seconds(patience)}"


def _time_in(folder, name):
    return float((folder / name).read_text())


def _bytes_per_busy_minute(folder):
    """The recording, and its dumps, for each minute of sampled processor time."""
    periods = call("perf", "script", "-i", folder / "perf.jit.data", "-G", "-F", "period").split()
    minutes = sum(map(int, periods)) / 60e9
    dumps = sum(file.stat().st_size for file in folder.glob("perf.data.*/**/jit-*.dump"))
    return (folder / "perf.data").stat().st_size / minutes, dumps / minutes
