"""Node's frames against V8's own dump and log, and what reading them costs."""

import json
import shutil
import subprocess
import time
from statistics import median

from benchmarks import commands
from benchmarks.tables import Table
from benchmarks.timing import tidied
from fixtures import nodes
from tests.harness import v8_truth

COLLECTING = "many collections"
ESLINT_COPIES = 7
TIMED = """
process.on("exit", () =>
  require("fs").writeFileSync("times", JSON.stringify([process.uptime(), Date.now() / 1000])));
"""
"""A program's own start-up counts, and the profiler's does not."""


def prepare(inputs, choice):
    pass


def measure(inputs, choice, rounds):
    folder = inputs.made("node", lambda folder: None)
    table = Table(
        "program", "Node", "frames", "same function", "another", "same lines and inlining"
    )
    for program in nodes.ARGUMENTS:
        for version in (*nodes.NODES, f"20, {COLLECTING}", f"newest, {COLLECTING}"):
            if choice.wants(program, version):
                with tidied(folder):
                    table.row(program, version, *_judged(folder, program, version))
    table = Table("program", "under", "slower by", "its range", "from its end to the profile")
    for program in ("tsc", "eslint"):
        if choice.wants(program, "cost"):
            with tidied(folder):
                for row in _costs(folder, _longer(program, folder), rounds):
                    table.row(program, *row)


def _judged(folder, program, version):
    flags = v8_truth.MANY_COLLECTIONS * (COLLECTING in version)
    command = [nodes.node(version.partition(",")[0]), *flags, *nodes.ARGUMENTS[program](folder)]
    counts = v8_truth.compared(*v8_truth.recorded_twice(folder, *command))
    frames = counts["function"] + counts["lost"] + counts["other"]
    places = counts["place"] / (counts["place"] + counts["other place"])
    return f"{frames:,}", f"{counts['function'] / frames:.2%}", counts["other"], f"{places:.2%}"


def _longer(program, folder):
    arguments = nodes.ARGUMENTS[program](folder)
    copies = range(ESLINT_COPIES * (program == "eslint"))
    return [*arguments, *(shutil.copytree(arguments[-1], folder / f"copy{n}") for n in copies)]


def _costs(folder, arguments, rounds):
    (folder / "timed.cjs").write_text(TIMED)
    node = [nodes.node("20"), "--require=./timed.cjs"]
    record = [commands.JITINJECT, "record", "-q", "--flamegraph", "page.html", "--"]
    profilers = {"jitinject": [*record, *node], "node --cpu-prof": [*node, "--cpu-prof"]}
    runs = {name: [] for name in profilers}
    for _ in range(rounds):
        for name, words in profilers.items():
            alone, _ = _timed(folder, [*node, *arguments])
            seconds, after = _timed(folder, [*words, *arguments])
            runs[name].append((seconds / alone - 1, after / seconds))
    for name, found in runs.items():
        costs, waits = map(sorted, zip(*found, strict=True))
        spread = f"{costs[0]:+.0%} to {costs[-1]:+.0%}"
        yield name, f"{median(costs):+.1%}", spread, f"{median(waits):.0%} of its time"


def _timed(folder, words):
    subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, check=True)
    seconds, ended = json.loads((folder / "times").read_text())
    return seconds, time.time() - ended
