"""Python's frames: against the program's own clock, against py-spy, and what they cost."""

import json
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median

import psutil

from benchmarks import commands
from benchmarks.tables import Table
from benchmarks.timing import tidied
from fixtures import pythons
from fixtures.workloads import PROGRAMS, call, tool

SECONDS = 12
LARGEST = 30
CALLS = """
import time
def nothing(): pass
def calls():
    for _ in range(120_000_000): nothing()
began = time.perf_counter()
calls()
open("seconds", "w").write(str(time.perf_counter() - began))
"""


def prepare(inputs, choice):
    pass


def measure(inputs, choice, rounds):
    folder = inputs.made("python", lambda folder: None)
    seconds = 1 if inputs.small else SECONDS
    table = Table("Python", "work", "largest error", "of the sleep", "hashing", "with a gap")
    for python in pythons.PYTHONS:
        for work in ("steady", "bursts"):
            if choice.wants(python, work):
                with tidied(folder):
                    table.row(python, work, *_against_its_clock(folder, python, work, seconds))
    table = Table(
        "program", "whole stacks", "with a gap", "from py-spy's totals", "the recorder's time"
    )
    for name in filter(choice.wants, pythons.PROGRAMS):
        with tidied(folder):
            table.row(name, *_against_py_spy(folder, name, 2.5 * seconds))
    if choice.wants("calls"):
        with tidied(folder):
            _costs(folder, rounds)


def _record(folder, *words):
    options = ["-q", "--no-cache", "--flamegraph", "out.folded"]
    call(commands.JITINJECT, "record", *options, *words, cwd=folder)
    return _stacks(folder / "out.folded")


def _stacks(path):
    lines = (line.rpartition(" ") for line in path.read_text().splitlines())
    return [(stack, int(weight)) for stack, _, weight in lines]


def _share(stacks, pattern):
    found = sum(weight for stack, weight in stacks if re.search(pattern, stack))
    return 100 * found / sum(weight for _, weight in stacks)


def _against_its_clock(folder, python, work, seconds):
    """The program runs alone before and after, since the machine's speed drifts."""
    command = [tool(python), PROGRAMS / "kinds_of_work.py"]
    before = json.loads(call(*command, seconds / 4, work))
    stacks = _record(folder, "--", *command, seconds, work)
    after = json.loads(call(*command, seconds / 4, work))
    errors = {
        name: _share(stacks, f"py::{name}:") - mean([before[name], after[name]]) for name in before
    }
    sleep = errors.pop("resting", None)
    in_library = [one for one in stacks if re.search(r"py::main:.*(sha512_|libcrypto)", one[0])]
    hashing = _share(in_library, "py::hashing:")
    return (
        f"{max(errors.values(), key=abs):+.1f}", f"{sleep:+.1f}" if sleep else "",
        f"{hashing:.1f}%", f"{_share(stacks, 'stack gap'):.1f}%",
    )  # fmt: skip


def _against_py_spy(folder, name, seconds):
    with pythons.under_load(name, folder) as pid:
        with ThreadPoolExecutor() as pool:
            recording = pool.submit(_record, folder, "--duration", seconds, "-p", pid)
            time.sleep(seconds / 2)
            (recorder,) = (one for one in psutil.Process().children() if "record" in one.cmdline())
            load = recorder.cpu_percent(seconds / 3)
        ours = recording.result()
        words = ["-d", int(seconds), "-p", pid, "--subprocesses", "--full-filenames", "-r", 249]
        call(tool("py-spy"), "record", "-f", "raw", "-o", "spy.folded", *words, cwd=folder)
    own = _totals(ours, r"py::([^:;]+):([^;]+)")
    its = _totals(_stacks(folder / "spy.folded"), r"([^; ]+) \(([^;]+):\d+\)")
    largest = {function for totals in (own, its) for function, _ in totals.most_common(LARGEST)}
    furthest = max(largest, key=lambda function: abs(own[function] - its[function]))
    outermost = r"py::(_run_module_as_main|Thread._bootstrap|<module>):"
    whole = _share([one for one in ours if "py::" in one[0]], outermost)
    difference = f"{own[furthest] - its[furthest]:+.1f} at `{furthest[0]}`"
    return (
        f"{whole:.1f}%",
        f"{_share(ours, 'stack gap'):.1f}%",
        difference,
        f"{load:.0f}% of a core",
    )


def _totals(stacks, frame):
    totals, everything = Counter(), sum(weight for _, weight in stacks)
    for stack, weight in stacks:
        totals.update(dict.fromkeys(re.findall(frame, stack), 100 * weight / everything))
    return totals


def _costs(folder, rounds):
    profilers = {
        "jitinject": [commands.JITINJECT, "record", "-q", "--no-cache", "--"],
        "py-spy": [tool("py-spy"), "record", "-o", "spy.svg", "--"],
    }
    runs = {name: [] for name in profilers}
    for _ in range(rounds):
        for name, words in profilers.items():
            alone, _ = _timed(folder, [])
            seconds, load = _timed(folder, words)
            runs[name].append((seconds / alone - 1, load))
    table = Table("nothing but calls, under", "slower by", "its range", "the profiler's own time")
    for name, found in runs.items():
        costs, loads = map(sorted, zip(*found, strict=True))
        spread = f"{costs[0]:+.0%} to {costs[-1]:+.0%}"
        table.row(name, f"{median(costs):+.1%}", spread, f"{median(loads):.1%} of a core")


def _timed(folder, profiler):
    """The program's seconds, and the first process's share of a core once all has settled."""
    words = [*profiler, tool("python3.13"), "-c", CALLS]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        time.sleep(1.7)
        load = psutil.Process(process.pid).cpu_percent(1) / 100
    return float((folder / "seconds").read_text()), load
