"""How many stacks are whole, in programs of each runtime; and how often a searched one is wrong."""

import subprocess
import sys
from collections import Counter

from benchmarks.tables import Table
from fixtures.real_programs import ENVIRONMENT, PROGRAMS
from tests.harness.hidden_tables import searched_without_tables

COMMAND = [sys.executable, "-m", "jitinject"]


def prepare(inputs, choice):
    return {name: inputs.made(name, _recorder(name)) for name in PROGRAMS if choice.wants(name)}


def _recorder(name):
    def record(folder):
        words = ["record", "-q", "--methods", "--", *map(str, PROGRAMS[name](folder))]
        subprocess.run([*COMMAND, *words], cwd=folder, env=ENVIRONMENT, capture_output=True)

    return record


def measure(inputs, choice, rounds):
    table = Table("program", "stacks", "whole", "cut", "unfinished", "searched", "found", "wrong")
    for name, folder in prepare(inputs, choice).items():
        endings = _endings(folder)
        shares = [f"{endings[one] / endings.total():.2%}" for one in ("", "cut", "unfinished")]
        trial = searched_without_tables(folder / "perf.data")
        table.row(name, f"{endings.total():,}", *shares, *(f"{count:,}" for count in trial))


def _endings(folder):
    """By the rewritten recording, as perf reads it."""
    words = ["script", "-i", "perf.jit.data", "-F", "ip,sym", "--no-inline", "--max-stack", "8000"]
    said = subprocess.run(["perf", *words], cwd=folder, capture_output=True).stdout
    lasts = (stack.rpartition(b"\n")[2] for stack in said.strip().split(b"\n\n"))
    return Counter(last.partition(b"[stack ")[2].partition(b":")[0].decode() for last in lasts)
