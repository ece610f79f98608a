"""Machines with hardware counters sample cycles, and hybrid ones have an event for each core."""

import json

import pytest

from tests.harness.builders.shop import MILLISECOND, Shop
from tests.harness.builders.story import write_files
from tests.outputs.test_pprof import go_pprof, pprof_of, traces

pytestmark = pytest.mark.slow
HYBRID = ("cpu_atom/cycles/P", "cpu_core/cycles/P")
GIGAHERTZ = 2


def counted(*events):
    """300 ms of the first event in `tax`, and 100 ms of the second in `log`."""
    story = Shop()
    story.recording.name_events(*events)
    story.run("main:3 tax:4", 300, period=GIGAHERTZ * MILLISECOND)
    return story.run("main:3 log:2", 100, period=GIGAHERTZ * MILLISECOND, event=1)


def summary(bench, *words):
    done = bench.command("flamegraph", "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def shares(found):
    return {one["name"]: one["self_share"] for one in found["methods"] if one["self_share"]}


def test_pprof_gets_processor_time_from_cycles_and_no_type_has_a_colon(bench):
    bench.write(counted("cycles:P", "sched:sched_switch"))
    path = pprof_of(bench)
    raw = go_pprof(path, "-raw")
    assert "samples/count cpu/nanoseconds[dflt] cycles_P/count sched_sched_switch/count" in raw
    assert "PeriodType: cpu nanoseconds\nPeriod: 1000000" in raw
    assert "cpu is estimated from cycles:P, at 2.00 GHz" in raw
    assert traces(path) == {("shop", "main", "tax"): 300 * MILLISECOND}


def test_all_kinds_of_cores_are_one_profile(bench):
    bench.write(counted(*HYBRID))
    for words in ([], ["-e", "cycles"]):
        found = summary(bench, *words)
        assert (found["event"], shares(found)) == ("cycles:P", {"tax": 0.75, "log": 0.25})
    assert sum(traces(pprof_of(bench)).values()) == 400 * MILLISECOND


def test_one_kind_of_core_can_be_chosen(bench):
    bench.write(counted(*HYBRID))
    assert shares(summary(bench, "-e", "cpu_core/cycles")) == {"log": 1}


def test_a_hybrid_machine_is_compared_with_another(bench):
    bench.write(counted(*HYBRID))
    write_files(bench.folder / "base", counted("cycles:ppp", "page-faults").files())
    found = summary(bench, "--diff", "base/perf.data")
    assert found["methods"][0]["base_self_share"] == 1
