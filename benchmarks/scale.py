"""Growth: each large input beside a tenth of it."""

from functools import partial

from benchmarks import axes, commands, derived
from benchmarks.inputs import BUSY_JVM
from benchmarks.tables import Table, megabytes, seconds
from benchmarks.timing import run, tidied

COMMANDS = {
    "jitinject": commands.jitinject(),
    "jitinject --low-memory": commands.jitinject("--low-memory"),
    "jitinject --pack": commands.jitinject("--pack"),
    "jitinject --methods": commands.jitinject("--methods"),
    "jitinject flamegraph": commands.flamegraph(),
}
TENFOLD_JVM = "10 times the busy JVM"
BUILT = {
    "1,000,000 loads": (axes.loads, 1_000_000),
    "100,000 loads at one address": (axes.loads_at_one_address, 100_000),
    "1,000 JIT processes": (axes.processes, 1000),
    "1,000 forks, 10,000 mappings": (axes.forks_by_mappings, 1000),
    "1,000 forks, 100,000 methods": (axes.forks_by_methods, 1000),
    "5,000 sampled forks": (axes.forks, 5000),
    "1,000 containers": (axes.containers, 1000),
    "an arena renamed 10,000 times": (axes.renamed_arena, 10_000),
    "20,000 overlapping perf map entries": (axes.overlapping_entries, 20_000),
}
ROWS = [
    *((TENFOLD_JVM, command) for command in COMMANDS),
    ("1,000,000 loads", "jitinject"),
    ("1,000,000 loads", "jitinject --low-memory"),
    *((name, "jitinject") for name in list(BUILT)[1:]),
]


def prepare(inputs, choice):
    for name, command in ROWS:
        if choice.wants(name, command):
            _whole_and_tenth(name, inputs)


def measure(inputs, choice, rounds):
    """Each runs once, whatever the `rounds`."""
    table = Table("input", "command", "time", "growth", "peak memory", "growth", "disk", "growth")
    for name, command in ROWS:
        if choice.wants(name, command):
            whole, tenth = (
                _costs(COMMANDS[command], one) for one in _whole_and_tenth(name, inputs)
            )
            cells = []
            for text, cost, base in zip((seconds, megabytes, megabytes), whole, tenth, strict=True):
                cells += [text(cost), f"{cost / base:.1f}"]
            table.row(name, command, *cells)


def _whole_and_tenth(name, inputs):
    if name == TENFOLD_JVM:
        make, size = partial(derived.repeated, inputs.workload(BUSY_JVM) / "perf.data"), 10
    else:
        make, size = partial(axes.write, BUILT[name][0]), inputs.size(BUILT[name][1])
    whole = inputs.made(name, lambda folder: make(folder, size))
    return whole, inputs.made(f"a tenth of {name}", lambda folder: make(folder, size // 10))


def _costs(words, folder):
    with tidied(folder) as left:
        done = run([*words, "--dump", folder], folder, watched=True)
        return done.seconds, done.peak_bytes, left().disk_bytes
