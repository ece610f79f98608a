"""One odd sample, name or setting costs neither the profile nor its truth."""

import os
import tracemalloc
from collections import deque

import pytest

from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from jitinject.commands.flamegraph import flamegraph
from jitinject.outputs import reporter_for
from tests.harness.bench import Bench
from tests.harness.builders.recording import CONTEXT_KERNEL, CONTEXT_USER, PLAIN, Event, Has
from tests.harness.builders.shop import LIBRARY
from tests.harness.builders.story import ARENA, PID, Story
from tests.harness.judges import need
from tests.harness.profiles import read, rows

pytestmark = pytest.mark.slow

HYPERVISOR, GUEST_KERNEL, GUEST_USER = 3, 4, 5


def stacks(bench, perf):
    found = rows(read(bench.input, perf))
    return sorted([frame.method.name for frame in frames] for _, _, frames, _ in found)


def test_a_sample_that_perf_would_drop_costs_only_its_own_name(bench, library, perf):
    story = Story(Event())
    story.start()
    story.map(LIBRARY, 0x1000, **library)
    story.sample(LIBRARY + 8)
    for mode in (HYPERVISOR, GUEST_KERNEL, GUEST_USER):
        story.sample(LIBRARY + 8, chain=[CONTEXT_KERNEL])
        record = story.recording.records.pop()
        story.recording.records.append(record[:4] + bytes([mode]) + record[5:])
    for odd in (0, CONTEXT_KERNEL, CONTEXT_USER, 2**64 - 1):
        story.sample(odd, chain=[])
    story.sample(8, pid=-1)
    bench.write(story)
    assert {name for (name,) in stacks(bench, perf)} == {"native", "[guest]", "[unknown]"}


@pytest.mark.parametrize("has", [Has(0), Has.BRANCH_STACK], ids=["asked", "printed"])
def test_no_setting_of_perfs_changes_the_names(bench, perf, monkeypatch, has):
    functions = [Function(b"f%d" % n, 8, bytes(8), 8 * n) for n in range(3)]
    (library := bench.folder / "lib.so").write_bytes(build(functions, Target(Machine.X86_64)))
    story = Story(Event(PLAIN | Has.CALLCHAIN | has))
    story.exec()
    story.map(LIBRARY, 0x1000, str(library), pgoff=TEXT_OFFSET)
    story.sample(LIBRARY + 4, callers=[LIBRARY + 20, LIBRARY + 12])
    bench.write(story)
    (bench.folder / ".perfconfig").write_text("[call-graph]\norder = caller\n")
    monkeypatch.setenv("HOME", str(bench.folder))
    assert stacks(bench, perf) == [["f1", "f2", "f0"]]
    monkeypatch.setenv("PERF_CONFIG", str(bench.folder / ".perfconfig"))
    assert stacks(bench, perf) == [["f1", "f2", "f0"]]


def started():
    story = Story(Event())
    story.start()
    return story


def method_with_many_lines(text, count, folder):
    story = started()
    story.load(text, ARENA, 2 * count, lines=[(2 * n, n + 1, "a.c") for n in range(count)])
    for number in range(count):
        story.sample(ARENA + 2 * number)
    return story


def inlined_in_many_places(text, count, folder):
    story = started()
    inlined = {2 * n: [(text, text, n + 1), (f"f{n}", text, 1)] for n in range(count)}
    story.load("f", ARENA, 2 * count, inlined=inlined)
    for number in range(count):
        story.sample(ARENA + 2 * number)
    return story


def native_function_with_many_addresses(text, count, folder):
    function = Function(text.encode(), count, bytes(count))
    (folder / "lib.so").write_bytes(build([function], Target(Machine.X86_64)))
    story = started()
    story.map(LIBRARY, 0x1000, str(folder / "lib.so"), pgoff=TEXT_OFFSET)
    for number in range(count):
        story.sample(LIBRARY + number)
    return story


def process_with_many_threads(text, count, folder):
    story = Story(Event())
    story.exec(name=text)
    for tid in range(PID + 1, PID + 1 + count):
        story.recording.fork(story.tick(), PID, PID, tid)
        story.sample(8, tid=tid)
    return story


def peak_memory(folder, axis, text, count):
    """Of a rewrite, and of every output of the raw and of the rewritten recording."""
    folder.mkdir()
    bench = Bench(folder)
    bench.write(axis(text, count, folder))
    tracemalloc.start()
    try:
        bench.inject(methods=True)
        for recording in (bench.input, bench.output):
            study = flamegraph([os.fspath(recording)], os.fspath(folder / "out.html")).study
            for output in ("-", "out.pprof"):
                deque(reporter_for(output).encode(study), 0)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "axis",
    [
        method_with_many_lines,
        inlined_in_many_places,
        native_function_with_many_addresses,
        process_with_many_threads,
    ],
)
def test_a_long_name_is_not_copied_for_each_use(tmp_path, axis):
    need("perf")
    length, count = 60_000, 300
    short = peak_memory(tmp_path / "short", axis, "a", count)
    long = peak_memory(tmp_path / "long", axis, "a" * length, count)
    assert long - short < length * count / 2
