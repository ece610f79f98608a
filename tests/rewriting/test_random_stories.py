"""End to end, in stories of forks, containers, several dumps, perf maps, moves and attaching:

- perf gives each hit the name that the plain rules give,
- no option or layout changes a name,
- the report's counts are what perf shows.
"""

import tempfile
from pathlib import Path

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests.harness.bench import Bench
from tests.harness.builders.teller import ARENAS, DUMPS, NATIVE, Teller
from tests.harness.judges import UNKNOWN, perf_samples

pytestmark = pytest.mark.slow

LAYOUTS = [{}, {"pack": True}, {"methods": True}]
USUAL = ["sample"] * 3 + ["load"] * 2
UNUSUAL = ["fork", "exec", "announce", "list_entry", "move", "remap", "map_file", "wait"]


@st.composite
def plots(draw):
    """Each leaves some kinds of step out, so that the others meet often."""
    jits = st.tuples(st.sampled_from([*ARENAS, "private"]), st.booleans())
    actions = USUAL + [action for action in UNUSUAL if draw(st.integers(0, 3))]
    step = st.tuples(
        st.sampled_from(actions), st.integers(0, 5), st.integers(0, 7), st.integers(1, 4)
    )
    return (
        draw(st.lists(jits, min_size=1, max_size=2)),
        draw(st.none() | st.lists(step, max_size=12)),
        draw(st.lists(step, min_size=15, max_size=40)),
    )


def told(library, plot):
    jits, before_perf_attaches, steps = plot
    teller = Teller(library, is_recorded=before_perf_attaches is None)
    for memory, in_container in jits:
        teller.start(memory, in_container)
    if before_perf_attaches is not None:
        for step in before_perf_attaches:
            teller.step(*step)
        teller.attach()
    for step in steps:
        teller.step(*step)
    for who in range(len(teller.actors)):
        for slot in range(0, 10, 3):
            teller.step("sample", who, slot, 2)
    teller.finish()
    return teller


def shown(bench, **options):
    """The report, and each sample's pid and stack by perf."""
    report = bench.inject(dumps=[bench.folder / DUMPS], **options)
    samples = perf_samples(bench.output, stacks=True)
    named = [one.pid for one in samples if one.name not in (UNKNOWN, NATIVE)]
    assert report.named_samples == len(named)
    for pid in set(named):
        assert sum(p.named_samples for p in report.processes if p.pid == pid) == named.count(pid)
    return report, [(one.pid, [frame.name for frame in one.frames]) for one in samples]


def sees_code(actor):
    return any(one.markers or one.entries for one in actor.lineage())


other_options = st.fixed_dictionaries(
    {name: st.booleans() for name in ("all_code", "low_memory", "compress", "build_ids")}
)


@settings(max_examples=max(settings().max_examples, 150))
@given(plots(), st.sampled_from(LAYOUTS), other_options, st.integers(0, 5))
def test_names_and_counts(library, plot, layout, options, who):
    teller = told(library, plot)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        bench.write(teller.story)
        report, default = shown(bench)
        doubts = set(bench.warnings)
        if teller.has_unseen_forks or "forks wrote" in str(bench.warnings):
            event("the rules do not decide")
        else:
            assert not doubts
            assert [stack for _, stack in default] == teller.stacks()
            hits = zip(teller.hits, default, strict=True)
            in_jits = [stack[0] for hit, (_, stack) in hits if sees_code(hit.actor)]
            assert report.jit_samples == len(in_jits) - in_jits.count(NATIVE)

        for other in LAYOUTS[1:]:
            other_report, stacks = shown(bench, **other)
            assert (stacks, other_report.jit_samples) == (default, report.jit_samples), other
        assert shown(bench, **layout, **options)[1] == default
        pid = teller.actors[who % len(teller.actors)].pid
        assert shown(bench, **layout, pids=[pid])[1] == [one for one in default if one[0] == pid]
