"""What V8's log costs the TypeScript compiler, which checks its own declarations, and a rewrite."""

from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks import commands
from benchmarks.tables import Table, megabytes, seconds
from benchmarks.timing import ratio, remove, run, tidied
from fixtures.workloads import TOOLS, call, tool
from jitinject.runtimes.v8 import node_launch

NODES = {"Node 20": "node", "newest Node": str(TOOLS / "node-newest/bin/node")}
OPTIONS = {
    "none": "",
    "dump": node_launch.SWITCHES,
    "dump and log": f'{node_launch.SWITCHES} --require="{node_launch.SWITCH_LOG_ON}"',
}
"""What `record` puts into NODE_OPTIONS without `--methods`, and with it."""


def prepare(inputs, choice):
    for node in filter(choice.wants, NODES):
        _recorded(inputs, node)


def measure(inputs, choice, rounds):
    heads = ("empty script", "tsc", "to tsc without switches", "files", "rewrite with --methods")
    table = Table("runtime", "switches", *heads)
    for node in filter(choice.wants, NODES):
        folder = _recorded(inputs, node)
        empty, _ = _in_turns([tool(NODES[node]), "-e", "0"], folder, 3 * rounds)
        compiling, sizes = _in_turns(_tsc(node, inputs.small), folder, rounds)
        rewriting = {"dump and log": _rewrite(folder, rounds)}
        with _without_log(folder):
            rewriting["dump"] = _rewrite(folder, rounds)
        for switches, times in compiling.items():
            table.row(
                node, switches, seconds(median(empty[switches])), seconds(median(times)),
                f"{ratio(times, compiling['none']):.2f}",
                megabytes(sizes[switches]) if sizes[switches] else "", rewriting.get(switches),
            )  # fmt: skip


def _tsc(node, small):
    """Without its cache of compiled code, which would make later rounds differ from the first."""
    library = Path(tool("tsc5")).resolve().parents[1] / "lib"
    checked = ["--version"] if small else ["--lib", "esnext,dom", library / "typescript.d.ts"]
    words = [library / "tsc.js", "--noEmit", "--strict", "--target", "esnext", *checked]
    return ["env", "NODE_DISABLE_COMPILE_CACHE=1", tool(NODES[node]), *words]


def _recorded(inputs, node):
    def make(folder):
        options = ("-q", "--methods", "--no-cache", "-F", "999")
        call(commands.JITINJECT, "record", *options, "--", *_tsc(node, inputs.small), cwd=folder)

    return inputs.made(f"tsc on {node}", make)


def _in_turns(words, folder, rounds):
    """Returns the times with each choice of switches, and the bytes of its dump and log."""
    times = {switches: [] for switches in OPTIONS}
    sizes = {}
    for _ in range(rounds):
        for switches, options in OPTIONS.items():
            with tidied(folder) as left:
                timed = run(["env", f"NODE_OPTIONS={options}", *words], folder)
                times[switches].append(timed.seconds)
                sizes[switches] = left().disk_bytes if options else 0
                pids = (dump.stem.removeprefix("jit-") for dump in folder.glob("jit-*.dump"))
                remove(f"/tmp/perf-{pid}.map" for pid in pids)
    return times, sizes


def _rewrite(folder, rounds):
    times = []
    for _ in range(rounds):
        with tidied(folder):
            times.append(run(commands.jitinject("--methods"), folder).seconds)
    return seconds(median(times))


@contextmanager
def _without_log(folder):
    (log,) = folder.glob("*.dumps/*v8.log")
    hidden = log.rename(log.with_suffix(".hidden"))
    try:
        yield
    finally:
        hidden.rename(log)
