"""Every sound record is kept, and what is skipped is reported with its offset."""

import random
from unittest import mock

import pytest

from jitinject import JitinjectError
from jitinject.formats.jitdump.walk import Walk
from tests.harness.builders.story import ARENA, PID, Story
from tests.harness.viewer import stacks_in

NAMES = ["zero", "one", "two", "three", "four"]


@pytest.fixture
def dump(story):
    for number, name in enumerate(NAMES):
        story.load(name, ARENA + 0x1000 * number)
        story.sample(ARENA + 0x1000 * number, name)
    return story.dumps[PID]


def lost(bench, story):
    bench.inject(story)
    return [name for name in NAMES if [name] not in stacks_in(bench.output)]


INTRUDERS = {
    "a header": lambda dump: dump.header,
    "a repeated record": lambda dump: dump.records[0],
    "a header and repeated records": lambda dump: dump.header + b"".join(dump.records[:2]),
    "zeroes": lambda dump: bytes(10_001),
    "one byte": lambda dump: b"\x07",
    "noise": lambda dump: random.Random(1).randbytes(50_000),
    "the start of a record": lambda dump: dump.records[4][:30],
    "an orphan move": lambda dump: dump.pack("IIQII5Q", 1, 64, 5, PID, 0, 9, 9, 9, 9, 99),
}


@pytest.mark.parametrize("intruder", INTRUDERS)
def test_bytes_between_records_are_skipped(bench, story, dump, intruder):
    dump.records.insert(2, INTRUDERS[intruder](dump))
    assert lost(bench, story) == []
    assert f"at offset {dump.offset_of(2)} " in bench.warnings["damaged-dump"]
    assert bench.report.processes[0].loads == len(NAMES)


@pytest.mark.parametrize("size", [0, 15, 57, 200, 400, 316 + 318, 1 << 20, 2**32 - 1])
def test_a_wrong_size_costs_at_most_its_own_record(bench, story, dump, size):
    dump.misstate_size(2, size)
    assert lost(bench, story) in ([], ["two"])
    assert f"at offset {dump.offset_of(2)} " in bench.warnings["damaged-dump"]


@pytest.mark.parametrize("left", [1, 15, 16, 55, 58])
def test_a_dump_that_is_cut_off_yields_all_before(bench, story, dump, left):
    dump.records[4] = dump.records[4][:left]
    assert lost(bench, story) == ["four"]
    assert f"offset {dump.offset_of(4)} (a record that is cut off" in bench.warnings["damaged-dump"]


def test_a_torn_write_keeps_its_name(bench, story, dump):
    dump.records[2] = dump.records[2][:-100]
    assert lost(bench, story) == []
    assert "incomplete" in bench.warnings["damaged-dump"]


@pytest.mark.parametrize("kind", [3, 5, 99, 2**31])
@pytest.mark.parametrize("times", [1, 40])
def test_a_close_or_an_unknown_record_is_no_damage(bench, story, dump, kind, times):
    for position in (5, 2, 0):
        record = dump.pack("IIQ", kind, 16 + 21 * (kind != 3), 1) + b"\xaa" * 21 * (kind != 3)
        dump.records[position:position] = [record] * times
    assert lost(bench, story) == []
    assert bench.report.exact


def test_skippable_records_are_not_looked_at_one_by_one(bench, story, dump):
    for _ in range(200):
        dump.add(99, 1, b"news")
        dump.lines(1, ARENA, [(0, 1, "/a.c")], count=9)
        dump.load(story.stamp(), "cold", ARENA + 0x8000, 0x10)
    with mock.patch.object(Walk, "_alone", autospec=True, side_effect=Walk._alone) as alone:
        assert bench.inject(story).processes[0].loads == 200 + len(NAMES)
    assert alone.call_count < 5


def test_loads_without_code_are_named(bench, story, perf, pack):
    story.load("bare", ARENA, code=b"")
    story.load("whole", ARENA + 0x100)
    story.load("bare too", ARENA + 0x200, code=b"")
    for number, name in enumerate(["bare", "whole", "bare too"]):
        story.sample(ARENA + 0x100 * number + 0xFF, name)
    assert bench.names(story, perf, pack=pack) == story.expected


def test_an_impossible_load_is_skipped(bench, story, dump):
    dump.load(story.stamp(), "huge", ARENA, 1 << 40, code=b"")
    dump.load(story.stamp(), "in the kernel", 2**64 - 0x1000, 0x10)
    assert lost(bench, story) == []
    assert "impossible" in bench.warnings["damaged-dump"]


@pytest.mark.parametrize("content", [b"", b"DTiJ\1", b"some text\n" * 9])
def test_a_file_that_is_no_dump_counts_as_missing(bench, story, dump, content):
    story.beside[f"jit-{PID}.dump"] = content
    assert lost(bench, story) == NAMES
    assert list(bench.warnings) == ["missing-dump"]


def test_strict_turns_damage_into_failure(bench, story, dump):
    dump.records.insert(2, dump.header)
    bench.write(story)
    done = bench.command("--strict")
    assert done.returncode == 1
    assert f"offset {dump.offset_of(2)}".encode() in done.stderr


def test_repeated_errors_are_counted_and_can_stop_the_run(bench):
    story = Story()
    for pid in range(PID, PID + 3):
        story.start(pid, file="elsewhere")
    with pytest.raises(JitinjectError, match="stopped after 3 error"):
        bench.inject(story, max_errors=3)
    assert not bench.output.exists()
    assert [(one.kind, one.count) for one in bench.inject(max_errors=4).warnings] == [
        ("missing-dump", 3)
    ]
