"""The command lines that are timed. Each runs in a folder that holds `perf.data`."""

import sys
from pathlib import Path

from fixtures.workloads import tool

OUTPUT = "out.data"
PERFS = {"6.1": "perf", "7.3": "perf-newest"}
JITINJECT = Path(sys.executable).with_name("jitinject")


def jitinject(*options):
    return [JITINJECT, "-q", "-o", OUTPUT, *options]


def flamegraph(recording="perf.data"):
    return [JITINJECT, "flamegraph", "-q", "-i", recording]


def perf_inject(version):
    return [tool(PERFS[version]), "inject", "-j", "-i", "perf.data", "-o", OUTPUT]


def perf_report(version):
    """The hottest functions, each with the time in its callees."""
    return [tool(PERFS[version]), "report", "-i", OUTPUT, "--stdio", "-g", "none", "--no-inline"]


def perf_script(version, *options, recording=OUTPUT):
    """All stacks as text, from which a flame graph's scripts would start."""
    return [tool(PERFS[version]), "script", "-i", recording, *options]


def hotspot(recording=OUTPUT):
    return [tool("hotspot-perfparser"), "--output", "/dev/null", "--input", recording]


def samply():
    return [tool("samply"), "import", "--save-only", "perf.data"]
