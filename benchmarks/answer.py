"""From the recording to the answer: a rewrite, and then a viewer."""

from statistics import median

from benchmarks import commands
from benchmarks.inputs import WORKLOADS
from benchmarks.tables import Table, seconds
from benchmarks.timing import run, tidied, wants_another

NO_REWRITE = "none"


def prepare(inputs, choice):
    for workload in WORKLOADS:
        if any(_routes(workload, choice)):
            inputs.workload(workload)


def measure(inputs, choice, rounds):
    table = Table("workload", "rewrite", "viewer", "rewriting", "viewing", "to the answer")
    for workload in WORKLOADS:
        for rewrite, words, viewers in _routes(workload, choice):
            folder = inputs.workload(workload)
            with tidied(folder):
                rewriting = run(words, folder).seconds if words else 0
                for viewer, viewer_words in viewers.items():
                    viewing = _typical_time(viewer_words, folder, rounds)
                    times = seconds(rewriting) if words else "", seconds(viewing)
                    table.row(workload, rewrite, viewer, *times, seconds(rewriting + viewing))


def _routes(workload, choice):
    """Each chosen rewrite's name and command, with those of its chosen viewers."""
    reports = {f"perf report {perf}": commands.perf_report(perf) for perf in commands.PERFS}
    ours = reports | {
        "hotspot's parser": commands.hotspot(),
        "jitinject flamegraph": commands.flamegraph(commands.OUTPUT),
    }
    of_the_input = {
        "jitinject flamegraph": commands.flamegraph(),
        "samply import": commands.samply(),
        "hotspot's parser, no JIT names": commands.hotspot("perf.data"),
        "perf script 6.1, no JIT names": commands.perf_script("6.1", recording="perf.data"),
    }
    routes = [
        (NO_REWRITE, None, of_the_input),
        ("jitinject", commands.jitinject(), ours),
        ("jitinject --pack", commands.jitinject("--pack"), ours),
        ("jitinject --methods", commands.jitinject("--methods"), ours),
    ]
    for perf in commands.PERFS:
        own = {
            f"perf report {perf}": commands.perf_report(perf),
            f"perf script {perf} --no-inline": commands.perf_script(perf, "--no-inline"),
        }
        routes.append((f"perf inject {perf}", commands.perf_inject(perf), own))

    for rewrite, words, viewers in routes:
        chosen = [viewer for viewer in viewers if choice.wants(workload, rewrite, viewer)]
        if chosen:
            yield rewrite, words, {viewer: viewers[viewer] for viewer in chosen}


def _typical_time(words, folder, rounds):
    times = []
    while wants_another(times, rounds):
        with tidied(folder):
            times.append(run(words, folder).seconds)
    return median(times)
