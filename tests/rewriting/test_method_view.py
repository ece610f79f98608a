"""`--methods`: inlined frames as ordinary frames, and one row for each method."""

import json
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitinject.formats.jitdump import inlined
from jitinject.formats.jitdump.layouts import layouts_for
from tests.harness.builders import recording as r
from tests.harness.builders.dump import Dump
from tests.harness.builders.recording import PLAIN, Event, Has
from tests.harness.builders.story import ARENA, CHILD, FORMS, OTHER, PID, Story
from tests.harness.judges import UNKNOWN, elflint, hotspot_lines, perf_samples, run
from tests.harness.viewer import mappings_in, records_in, stacks_in, symbols_in

A, B, NOWHERE = ARENA + 0x1000, ARENA + 0x2000, ARENA + 0x9000
LOOKUP = {
    0: [("lookup", "Names.java", 87)],
    0x10: [("getNode", "Map.java", 571), ("get", "Map.java", 556), ("lookup", "Names.java", 88)],
    0x20: [("get", "Map.java", 557), ("lookup", "Names.java", 88)],
}


def told(*events, machine=62, **how):
    """A return address at 0x20 belongs to the call before it; an IP there does not."""
    story = Story(*events, **how)
    story.start(machine=machine)
    story.load("lookup", A, inlined=LOOKUP)
    story.load("visit", B, lines=[(0, 300, "Attr.java"), (8, 301, "Attr.java")])
    story.sample(A + 0x10, callers=[B + 9])
    story.sample(A + 0x20, callers=[NOWHERE, A + 0x20, B + 8])
    return story


LINES = ["Map.java:571", "Map.java:557"]
STACKS = [
    ["getNode", "get", "lookup", "visit"],
    ["get", "lookup", UNKNOWN, "getNode", "get", "lookup", "visit"],
]


def stacks(path, perf="perf", **how):
    return [[f.name for f in one.frames] for one in perf_samples(path, perf, stacks=True, **how)]


@pytest.mark.parametrize("form", FORMS)
def test_inlined_frames_are_ordinary_frames(bench, perf, form):
    report = bench.inject(told(), form, methods=True)
    assert stacks(bench.output, perf) == STACKS
    assert bench.names(perf=perf) == ["getNode", "get"]
    assert (report.named_samples, report.elf_files) == (2, 1)


def test_each_frame_has_its_own_line(bench):
    bench.inject(told(), methods=True)
    first, second = hotspot_lines(bench.output)
    assert first == ["./Map.java:571", "./Map.java:556", "./Names.java:88", "./Attr.java:301"]
    assert (second[0], second[-1]) == ("./Map.java:557", "./Attr.java:300")
    assert elflint(*bench.elf_files()) == ""


def test_perf_sorts_by_the_innermost_line_and_shows_each_callers(bench, perf):
    bench.inject(told(), methods=True)
    style = ["--addr2line-style", "addr2line"] if perf == "perf-newest" else []
    words = ["--stdio", "-q", "--no-children", "--sort", "srcline", "-g", "folded,0,callee,srcline"]
    said = run(perf, "report", "-i", bench.output, *words, *style).decode()
    assert re.findall(r"^ +50.00% +(\S+)", said, re.M) in (LINES, LINES[::-1])
    assert "Map.java:571;get Map.java:556;lookup Names.java:88;visit Attr.java:301" in said


@pytest.mark.parametrize(
    "how", [{"order": ">", "arch": "s390x", "machine": 22}, {"arch": "i686", "machine": 3}]
)
def test_other_machines(bench, how):
    bench.inject(told(**how), methods=True)
    assert stacks(bench.output) == STACKS


def test_compressed_and_piped_output(bench):
    bench.inject(told(), methods=True, compress=True)
    assert stacks(bench.output) == STACKS
    assert stacks("-", input=bench.command("--methods", "-o", "-").stdout) == STACKS


def test_all_else_in_a_sample_stays(bench):
    rich = PLAIN | Has.CALLCHAIN | Has.ADDR | Has.READ | Has.RAW | Has.WEIGHT | Has.REGS_USER
    bench.inject(told(Event(rich, read_format=r.READ_ID)), methods=True)

    def rest(path):
        for data in (one.data for one in records_in(path) if one.kind == r.SAMPLE):
            (count,) = struct.unpack_from("<Q", data, 64)
            yield data[:6], data[16:64], data[72 + 8 * count :]

    assert list(rest(bench.output)) == list(rest(bench.input))
    assert stacks(bench.output) == STACKS


def test_without_call_chains_a_sample_goes_to_its_innermost_method(bench):
    assert bench.names(told(Event(PLAIN)), methods=True) == ["getNode", "get"]


def test_a_deferred_chain_is_expanded_too(bench):
    story = told()
    story.recording.deferred(story.tick(), PID, [A + 0x20, A + 0x20])
    bench.inject(story, methods=True)
    (record,) = (one for one in records_in(bench.output) if one.kind == r.DEFERRED)
    assert record.field("Q", 16) == 2 + 3 and len(record.data) == 8 * (3 + 5 + 2)


def test_one_method_is_one_symbol_across_compilations_processes_and_a_perf_map(bench, story):
    story.load("JS:~f /a.js:1:1", A)
    story.load("JS:*f /a.js:1:1", B)
    story.load("JS:* /a.js:7:1", B + 0x100)
    story.load("JS:* /a.js:9:1", B + 0x200)
    story.exec(OTHER)
    story.map(ARENA, 0x10000, pid=OTHER)
    story.beside[f"perf-{OTHER}.map"] = b"%x 9 JS:^f /a.js:1:1\n%x 9 JS:*f /a.js:1:1\n" % (A, B)
    for pid, ip in [(PID, A), (PID, B), (OTHER, A), (OTHER, B), (PID, B + 0x100), (PID, B + 0x200)]:
        story.sample(ip, pid=pid)
    bench.inject(story, methods=True)
    assert [name for *_, name in symbols_in(*bench.elf_files())] == [
        "JS:f /a.js:1:1",
        "JS: /a.js:7:1",
        "JS: /a.js:9:1",
    ]
    said = run(
        "perf", "report", "-i", bench.output, "--stdio", "-q", "-g", "none", "-n", "-s", "sym"
    )
    assert said.split()[:5] == b"66.67% 66.67% 4 [.] JS:f".split()


def test_a_reused_address_and_a_fork(bench, story):
    story.sample(A)
    story.tick(10**10)
    story.load("old", A)
    story.fork()
    story.sample(A, callers=[A + 1])
    story.load("lookup", A, inlined={0: LOOKUP[0x20]})
    story.sample(A, callers=[A + 1])
    story.sample(A, pid=CHILD)
    bench.inject(story, methods=True)
    assert stacks(bench.output) == [[UNKNOWN], ["old", "old"], ["get", "lookup"] * 2, ["old"]]
    bench.inject(methods=True, pids=[CHILD])
    assert stacks(bench.output) == [["old"]]


def test_the_file_lies_where_no_sample_points(bench):
    story = told()
    bench.inject(story, methods=True)
    (first,) = mappings_in(bench.output, "jit-methods.so")
    story.sample(A, callers=[first.start + 4])
    bench.inject(story, methods=True)
    assert stacks_in(bench.output)[-1] == ["lookup", UNKNOWN]


def deeply_inlined(story, depth, frames):
    story.load("f0", A, inlined={0: [(f"f{n}", None, 0) for n in reversed(range(depth))]})
    story.sample(A, callers=[A + 1] * (frames - 1))


def test_a_chain_past_127_frames_is_shown_by_the_suggested_command(bench, story):
    deeply_inlined(story, depth=3, frames=100)
    bench.write(story)
    said = bench.command("--methods").stderr.decode()
    limit = said.partition("--max-stack ")[2].split()[0]
    assert stacks(bench.output, options=["--max-stack", limit]) == [["f2", "f1", "f0"] * 100]


def test_a_chain_that_outgrows_its_record_loses_inlined_frames_at_its_root(bench, story):
    deeply_inlined(story, depth=100, frames=100)
    story.sample(A)
    report = bench.inject(story, methods=True)
    long, short = stacks_in(bench.output)
    assert long[: 81 * 100] == short * 81 and long[-18:] == ["f0"] * 18
    assert long.count("f0") == 100 and len(long) == 0xFFFF // 8 - 7
    assert [(one.kind, one.count) for one in report.warnings] == [("shortened-chains", 1)]


DAMAGE = {
    "too many offsets": (24, struct.pack("<Q", 2**63)),
    "too many strings": (40, struct.pack("<Q", 99)),
    "no such position": (52, struct.pack("<I", 99)),
    "no such name": (76, struct.pack("<I", 99)),
    "its own caller": (72 + 28, struct.pack("<i", 1)),
    "an impossible size": (4, struct.pack("<I", 3)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_costs_only_its_inlined_frames(bench, damage):
    story, (at, wrong) = told(), DAMAGE[damage]
    records = story.dumps[PID].records
    records[0] = records[0][:at] + wrong + records[0][at + len(wrong) :]
    report = bench.inject(story, methods=True)
    assert stacks(bench.output) == [["lookup", "visit"], ["lookup", UNKNOWN, "lookup", "visit"]]
    assert not report.exact


def test_the_default_layout_is_the_same_with_and_without_the_record(bench):
    story = told()
    bench.inject(story)
    with_record = bench.output.read_bytes()
    del story.dumps[PID].records[0]
    bench.inject(story)
    assert bench.output.read_bytes() == with_record


def test_inspect_counts_and_lists_the_record(bench):
    bench.write(told())
    found = json.loads(bench.command("inspect", "--json", "--records", f"jit-{PID}.dump").stdout)
    assert (found["counts"]["inlined_frames"], found["counts"]["unknown"]) == (1, 0)
    assert "getNode" in found["records"][0]["strings"]
    assert b"getNode" in bench.command("inspect", "--records", f"jit-{PID}.dump").stdout


@pytest.mark.parametrize("has", [Has.BRANCH_STACK, Has.STACK_USER])
def test_recordings_that_need_real_addresses_get_stable_names_and_a_notice(bench, has):
    story = Story(Event(PLAIN | has))
    story.start()
    story.load("JS:*f /a.js:1:1", A)
    story.sample(A + 1)
    bench.inject(story, methods=True)
    (sample,) = perf_samples(bench.output)
    assert sample.frames[0][:2] == (A + 1, "JS:f /a.js:1:1")
    assert "real-addresses" in bench.warnings


def test_another_layout_replaces_the_file(bench):
    bench.inject(told(), methods=True)
    bench.inject()
    assert [path.name for path in bench.elf_files()] == [f"jitted-{PID}-{n}.so" for n in (0, 1)]


frames = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from(["x", None]), st.integers(0, 3))
)
records = st.dictionaries(st.integers(0, 9), frames.filter(bool), min_size=1)


@given(st.lists(records, min_size=1, max_size=4), st.sampled_from("<>"))
def test_frames_of_many_records_equal_those_of_each(tables, order):
    built = [Dump(1, 1, order=order).inlined(1, 0, table) for table in tables]
    asked, offsets = np.mgrid[: len(tables), :11].reshape(2, -1)
    found = inlined.frames_at(built, asked, offsets, layouts_for(order))
    shown, texts = [[] for _ in asked], [*map(bytes.decode, found.strings), None]
    for question, name, file, line in zip(*found[:4], strict=True):
        shown[question].append((texts[name], texts[file], line))
    for table, offset, stack in zip((tables[one] for one in asked), offsets, shown, strict=True):
        before = [start for start in table if start <= offset]
        assert stack == (table[max(before)] if before else [(*table[min(table)][-1][:2], 0)])


@pytest.mark.parametrize("layout", [{}, {"pack": True}, {"methods": True}])
def test_code_at_address_zero_does_not_own_the_kernels_addresses(bench, layout):
    story = Story()
    story.start()
    story.load("at zero", 0)
    story.load("lookup", A)
    story.sample(A)
    story.sample(0xFFFF_FFFF_8100_0000, callers=[A + 1])
    report = bench.inject(story, **layout)
    assert (report.jit_samples, report.named_samples, report.processes[0].selected) == (1, 1, 1)
