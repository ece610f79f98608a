"""Records the workloads, and prints what jitinject costs beside both perfs.

python -m benchmarks [--rounds N] [--keep FOLDER] [speed] [names] [scale]
"""

import argparse
import compileall
import sys
import tempfile
from functools import partial
from pathlib import Path

import elfgen
import jitinject
from benchmarks import large
from benchmarks.timing import once, paired, ratio, typical
from fixtures import workloads
from tests.judges import PERFS, hotspot_samples, perf_samples
from tests.live.checks import expected
from tests.truth import share_right

JITINJECT = [Path(sys.executable).with_name("jitinject"), "-q"]
BUSY = ("-k", "mono", "-g", "-F", "10000")
WORKLOADS = {
    "busy JVM": lambda folder: workloads.record(
        "jvm", folder, 30, source="Busy.java", options=BUSY
    ),
    "Node, 50,000 functions": lambda folder: workloads.record(
        "node", folder, 50_000, source="many.js"
    ),
    "Node, one second": lambda folder: workloads.record("node", folder, 1),
}


def made(base, name, make):
    """The folder of an input, which is made unless an earlier run has kept it."""
    folder = base / "".join(char if char.isalnum() else "-" for char in name)
    if not (folder / "perf.data").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make(folder)
    return folder


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(title, *heads):
    print(f"\n{title}\n")
    row(*heads)
    row(*["---"] * len(heads))


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def speed(base, rounds):
    commands = {"jitinject": JITINJECT}
    for perf in PERFS:
        commands[perf] = [workloads.tool(perf), "inject", "-j", "-i", "perf.data", "-o", "out"]
    commands["cp"] = ["cp", "perf.data", "out"]
    for name, make in WORKLOADS.items():
        folder = made(base, name, make)
        costs = paired(commands, folder, rounds)
        size = megabytes((folder / "perf.data").stat().st_size)
        table(f"{name} ({size})", "command", "time", "÷ jitinject", "peak memory", "files", "disk")
        for command, own in costs.items():
            cost, times = typical(own), f"{ratio(own, costs['jitinject']):.2f}"
            memory, disk = megabytes(cost.peak_bytes), megabytes(cost.disk_bytes)
            row(command, f"{cost.seconds:.2f} s", times, memory, f"{cost.files:,.0f}", disk)
    starts = {"help": [*JITINJECT, "--help"], "click": [sys.executable, "-c", "import click"]}
    costs = paired(starts, made(base, "nothing", lambda folder: None), 10 * rounds)
    print(f"\n--help takes {ratio(costs['help'], costs['click']):.0%} of a bare `import click`")


def names(base, rounds):
    table(
        "JIT samples named right",
        "workload",
        "layout",
        "files",
        "ELF size",
        *PERFS,
        "hotspot",
        "its memory",
    )
    for name, make in WORKLOADS.items():
        folder = made(base, name, make)
        right = expected(folder / "perf.data")[1]
        parser = [workloads.tool("hotspot-perfparser"), "--output", "/dev/null", "--input"]
        for_input = once([*parser, "perf.data"], folder).peak_bytes
        for pack in (False, True):
            with tempfile.TemporaryDirectory(dir=base) as scratch:
                output = Path(scratch, "out")
                report = jitinject.inject(folder / "perf.data", output, pack=pack)
                views = [*(partial(perf_samples, perf=perf) for perf in PERFS), hotspot_samples]
                shares = [f"{share_right(view(output), right):.3%}" for view in views]
                memory = (
                    f"{once([*parser, output], folder).peak_bytes / for_input:.2f} of the input's"
                )
            layout = "--pack" if pack else "default"
            row(name, layout, f"{report.elf_files:,}", megabytes(report.elf_bytes), *shares, memory)


def scale(base, rounds):
    jvm = made(base, "busy JVM", WORKLOADS["busy JVM"]) / "perf.data"
    inputs = {
        "10 times the busy JVM": (partial(large.repeated, jvm), 10),
        "1,000,000 loads": (large.many_loads, 1_000_000),
        "100,000 loads at one address": (partial(large.many_loads, at_one_address=True), 100_000),
        "1,000 JIT processes": (large.many_processes, 1000),
    }
    heads = ("time", "÷ a tenth of it", "peak memory", "--low-memory: time", "peak memory")
    table("Large inputs", "input", *heads)
    for name, (make, size) in inputs.items():
        commands = {}
        for key, count in (("whole", size), ("tenth", size // 10)):
            folder = made(base, f"{name} {key}", lambda folder, m=make, n=count: m(folder, n))
            commands[key] = [*JITINJECT, "-i", folder / "perf.data", "--dump", folder]
        commands["low"] = [*commands["whole"], "--low-memory"]
        costs = paired(commands, made(base, "nothing", lambda folder: None), rounds)
        whole, low = typical(costs["whole"]), typical(costs["low"])
        growth = f"{ratio(costs['whole'], costs['tenth']):.1f}"
        cells = (megabytes(whole.peak_bytes), f"{low.seconds:.1f} s", megabytes(low.peak_bytes))
        row(name, f"{whole.seconds:.1f} s", growth, *cells)


def main():
    parts = {part.__name__: part for part in (speed, names, scale)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["speed"], help=f"any of {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--keep", type=Path, help="keep the inputs in this folder, or use them again"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    for package in (jitinject, elfgen):  # as an installation would
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as temporary:
        for part in arguments.parts:
            parts[part]((arguments.keep or Path(temporary)).resolve(), arguments.rounds)


if __name__ == "__main__":
    main()
