"""From the recording to the answer: a rewrite, and then a viewer."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

from benchmarks import commands
from benchmarks.inputs import WORKLOADS
from benchmarks.tables import Table, megabytes, seconds
from benchmarks.timing import ratio, run, tidied, wants_another

NO_REWRITE = "none"
PAGE = "jitinject flamegraph"


class Row(NamedTuple):
    rewrite: str
    viewer: str


BASE = Row(NO_REWRITE, PAGE)


def prepare(inputs, choice):
    for workload in WORKLOADS:
        if _routes(workload, choice):
            inputs.workload(workload)


def measure(inputs, choice, rounds):
    heads = ("rewriting", "viewing", "to the answer", "÷ the first row")
    table = Table("workload", "rewrite", "viewer", *heads)
    for workload in WORKLOADS:
        if not (routes := _routes(workload, choice)):
            continue
        folder = inputs.workload(workload)
        with tidied(folder):
            peak = run(commands.flamegraph(), folder, watched=True).peak_bytes
        rewriting, viewing = _in_turns(routes, folder, rounds)
        for row, times in viewing.items():
            whole = [sum(both) for both in zip(rewriting[row], times, strict=True)]
            first = seconds(median(rewriting[row])) if any(rewriting[row]) else ""
            cells = (first, seconds(median(times)), seconds(median(whole)))
            table.row(workload, *row, *cells, f"{ratio(whole, viewing[BASE]):.2f}")
        print(f"\nThe first row's peak memory is {megabytes(peak)}.")


def _in_turns(routes, folder, rounds):
    """Each round goes through all rows, so that the machine's drift hits them alike."""
    rewriting = defaultdict(list)
    viewing = defaultdict(list)
    for _ in range(rounds):
        for rewrite, words, viewers in routes:
            rows = [Row(rewrite, viewer) for viewer in viewers]
            due = [row for row in rows if not words or wants_another(viewing[row], rounds)]
            with tidied(folder):
                took = run(words, folder).seconds if words and due else 0
                for row in due:
                    rewriting[row].append(took)
                    with tidied(folder):
                        viewing[row].append(run(viewers[row.viewer], folder).seconds)
    return rewriting, viewing


def _routes(workload, choice):
    """Returns each chosen rewrite's name and command, with those of its chosen viewers."""
    reports = {f"perf report {perf}": commands.perf_report(perf) for perf in commands.PERFS}
    ours = reports | {
        "hotspot's parser": commands.hotspot(),
        PAGE: commands.flamegraph(commands.OUTPUT),
    }
    of_the_input = {
        PAGE: commands.flamegraph(),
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

    rows = [Row(rewrite, viewer) for rewrite, _, viewers in routes for viewer in viewers]
    if not (chosen := {row for row in rows if choice.wants(workload, *row)}):
        return []
    chosen.add(BASE)
    return [
        (rewrite, words, {name: one for name, one in viewers.items() if (rewrite, name) in chosen})
        for rewrite, words, viewers in routes
    ]
