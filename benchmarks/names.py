"""How many JIT samples each viewer names right, in the layouts that keep real addresses."""

from functools import partial

import jitinject
from benchmarks import commands
from benchmarks.inputs import WORKLOADS
from benchmarks.tables import Table, megabytes
from benchmarks.timing import run, tidied
from tests.harness.checks import expected
from tests.harness.judges import HOTSPOTS, PERFS, hotspot_samples, perf_samples
from tests.harness.truth import share_right

LAYOUTS = {"default": False, "--pack": True}
VIEWS = (
    *(partial(perf_samples, perf=perf) for perf in PERFS),
    *(partial(hotspot_samples, hotspot=hotspot) for hotspot in HOTSPOTS),
)


def prepare(inputs, choice):
    for workload in WORKLOADS:
        if _layouts(workload, choice):
            inputs.workload(workload)


def measure(inputs, choice, rounds):
    viewers = ("perf 6.1", "perf 7.3", "hotspot 1.3", "hotspot 1.6")
    table = Table("workload", "layout", "ELF files", "their disk space", *viewers, "memory")
    for workload in WORKLOADS:
        if layouts := _layouts(workload, choice):
            folder = inputs.workload(workload)
            right = expected(folder / "perf.data")[1]
            for_input = run(commands.hotspot("perf.data"), folder).peak_bytes
        for layout in layouts:
            with tidied(folder):
                output = folder / commands.OUTPUT
                jitinject.inject(folder / "perf.data", output, pack=LAYOUTS[layout])
                blocks = [file.stat().st_blocks for file in folder.glob(f"{output.name}.elf/*")]
                shares = [f"{share_right(view(output), right):.3%}" for view in VIEWS]
                memory = run(commands.hotspot(), folder).peak_bytes / for_input
            files = f"{len(blocks):,}", megabytes(512 * sum(blocks))
            table.row(workload, layout, *files, *shares, f"{memory:.2f}")


def _layouts(workload, choice):
    return [layout for layout in LAYOUTS if choice.wants(workload, layout)]
