"""Profiles in pprof's format. `go tool pprof` is the judge."""

import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.release import ROOT
from jitinject.cli.flamegraph import page_of_piece
from jitinject.commands.flamegraph import flamegraph
from jitinject.outputs.protobuf import varints
from tests.harness.builders.recording import Event
from tests.harness.builders.shop import HOSTILE, MILLISECOND, fixed_shop, hostile_shop, shop
from tests.harness.builders.story import ARENA, OTHER, Story, write_files
from tests.harness.judges import run

DEMO = ROOT / "fixtures" / "recordings" / "jvm" / "perf.data"


def pprof_of(bench, *words, name="out.pb.gz"):
    done = bench.command("flamegraph", "-o", name, *words)
    assert done.returncode == 0, done.stderr
    return bench.folder / name


def go_pprof(path, *options):
    return run("go", "tool", "pprof", *options, path).decode()


def traces(path, *options):
    """Returns the value of each thread's stacks, which begin with the outermost frame."""
    found = Counter()
    text = go_pprof(path, "-traces", "-unit=ns", *options)
    for trace in re.split(r"-+\+-+\n", text)[1:-1]:
        thread = re.search(r"^ +thread: +(.*)", trace, re.M)[1]
        value, frames = re.search(r"^ *(\d+)(?:ns)?   (.*)", trace, re.M | re.S).groups()
        found[thread, *map(str.strip, reversed(frames.splitlines()))] += int(value)
    return +found


@pytest.mark.slow
def test_it_has_files_lines_threads_and_a_value_for_each_event(bench):
    bench.write(shop())
    path = pprof_of(bench)
    assert "samples/count cpu/nanoseconds[dflt] page-faults/count" in go_pprof(path, "-raw")
    by_line = traces(path, "-lines")
    assert sum(by_line.values()) == 1000 * MILLISECOND and len(by_line) == 7
    stack = ("main src/main.js:3", "handle src/handle.js:13", "log src/log.js:2")
    assert by_line["shop", *stack] == 200 * MILLISECOND
    assert traces(path, "-sample_index=samples")["worker", "poll", "walk", "walk"] == 100
    assert traces(path, "-sample_index=page-faults") == {("shop", "main", "grow"): 5}
    assert traces(path, f"-tagfocus=pid={OTHER}") == {("backup", "copy"): 100 * MILLISECOND}


@pytest.mark.slow
def test_inlined_frames_share_the_location_of_their_caller(bench):
    story = Story(Event())
    story.start()
    inner = [("peek", "b.c", 7), ("next", "b.c", 5)]
    story.load("main", ARENA, inlined={0: [*inner, ("main", "a.c", 1)]})
    story.load("parse", ARENA + 0x100, inlined={0: [*inner, ("parse", "a.c", 2)]})
    story.sample(ARENA + 0x108, callers=[ARENA + 8])
    story.sample(ARENA + 8)
    bench.write(story)
    inlined = ("next b.c:5 (inline)", "peek b.c:7 (inline)")
    assert traces(pprof_of(bench, name="out.pprof"), "-lines") == {
        ("jit", "main a.c:1", *inlined): 1000,
        ("jit", "main a.c:1", *inlined, "parse a.c:2", *inlined): 1000,
    }


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"frames": "source"}, {"time_range": (0.1, 0.3)}], ids=str)
def test_a_real_recording_has_the_stacks_of_the_folded_output(tmp_path, monkeypatch, options):
    monkeypatch.setattr(import_module("jitinject.outputs.pprof"), "NUMBERS_AT_ONCE", 20)
    for name in ("out.folded", "out.pprof"):
        flamegraph([str(DEMO)], str(tmp_path / name), force=True, **options)
    lines = (line.rpartition(" ") for line in (tmp_path / "out.folded").read_text().splitlines())
    folded = {stack: int(weight) for stack, _, weight in lines}
    judged = Counter()
    for stack, weight in traces(tmp_path / "out.pprof").items():
        judged[";".join(stack).replace(" (inline)", "")] += weight
    assert folded and judged == folded


@pytest.mark.slow
def test_repeats_add_up_and_a_base_is_refused(bench):
    bench.write(shop())
    write_files(bench.folder / "again", fixed_shop().files())
    found = traces(pprof_of(bench, "-i", "perf.data", "-i", "again/perf.data"))
    assert found["shop", "main", "handle", "log"] == 550 * MILLISECOND
    assert found["shop", "main", "handle", "price", "lookup"] == 100 * MILLISECOND
    done = bench.command("flamegraph", "--diff", "again/perf.data", "-o", "out.pb.gz")
    assert done.returncode == 2 and done.stderr.count(b"\n") == 1 and b"-diff_base" in done.stderr


@pytest.mark.slow
def test_names_arrive_whole_and_an_earlier_profile_is_replaced(bench):
    bench.write(shop())
    pprof_of(bench)
    bench.write(hostile_shop(bench.folder))
    text = go_pprof(pprof_of(bench), "-traces")
    assert all(name in text for name in HOSTILE)


def test_the_profile_of_a_piece_keeps_its_suffix():
    assert page_of_piece("a.b/out.pb.gz", ".2026") == Path("a.b/out.2026.pb.gz")
    assert page_of_piece("out.html", ".2026") == Path("out.2026.html")


@given(st.lists(st.integers(0, 2**63 - 1) | st.integers(0, 300)))
def test_varints_are_those_of_a_plain_loop(values):
    def plain(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + plain(value >> 7)

    rows = varints(np.array(values, np.int64))
    assert bytes(rows) == b"".join(map(plain, values))
    assert rows.sizes.tolist() == [len(plain(value)) for value in values]
