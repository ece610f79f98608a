"""Each limit of the manual is the one that is stated, and says so when it acts."""

import os
import struct

import pytest

from jitinject import JitinjectError
from jitinject.formats.perfdata import compression
from tests.harness.builders.dump import DEBUG_INFO, UNWINDING_INFO
from tests.harness.builders.recording import ATTR, SAMPLE
from tests.harness.builders.story import ARENA, PID

MIB, GIB = 1 << 20, 1 << 30
HEADER_SIZE, ENTRY_SIZE = 104, 144
TRACING_DATA = 66


def write_sparse(path, head, size):
    path.write_bytes(head)
    os.truncate(path, size)


def assert_refused(bench, limit):
    with pytest.raises(JitinjectError, match=f"is past the limit of {limit}"):
        bench.inject()


@pytest.mark.parametrize(
    ("field", "value", "limit"),
    [
        (32, 65_537 * ENTRY_SIZE, "65,536 events"),
        (40, HEADER_SIZE + 64 * MIB + 1, "64 MiB for attributes and ids"),
        (248, 64 * MIB - ENTRY_SIZE + 1, "64 MiB for attributes and ids"),
    ],
)
def test_the_events_of_a_file(bench, story, field, value, limit):
    data = bytearray(story.recording.as_file())
    struct.pack_into("<Q", data, field, value)
    bench.input.write_bytes(data)
    assert_refused(bench, limit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "ids", "limit"),
    [(65_536, 0, "65,536 events"), (1049, 64_000, "64 MiB for attributes and ids")],
)
def test_the_events_of_a_pipe(bench, story, more, ids, limit):
    attribute = story.recording.framed(ATTR, struct.pack("<II56x", 1, 64) + bytes(ids))
    bench.input.write_bytes(story.recording.as_pipe() + attribute * more)
    assert_refused(bench, limit)


def test_the_feature_sections_of_a_file(bench, story):
    data = bytearray(story.recording.as_file())
    struct.pack_into("<Q", data, sum(struct.unpack_from("<QQ", data, 40)) + 8, 256 * MIB)
    write_sparse(bench.input, data, len(data) + 256 * MIB)
    assert_refused(bench, "256 MiB for feature sections")


def test_the_feature_sections_of_a_pipe(bench, story):
    story.recording.add(TRACING_DATA, struct.pack("<I4x", 256 * MIB))
    data = story.recording.as_pipe()
    write_sparse(bench.input, data, len(data) + 256 * MIB)
    assert_refused(bench, "256 MiB for feature sections")


def test_the_streams_of_a_directory_share_what_they_may_unpack_to(bench, story, monkeypatch):
    for _ in range(30):
        story.sample(ARENA)
    samples = sum(len(record) for record in story.recording.records if record[0] == SAMPLE)
    monkeypatch.setattr(compression, "LARGEST_RATIO", 0)
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED", samples)
    bench.write(story, "compressed-directory")
    assert_refused(bench, "0 MiB plus 0 times its size")
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED", 2 * samples)
    assert bench.inject().samples == 30


def test_a_perf_map(bench, story):
    bench.write(story)
    write_sparse(bench.folder / f"perf-{PID}.map", b"%x 10 name\n" % ARENA, 2 * GIB + 1)
    assert not bench.inject().exact
    assert "past the limit of 2 GiB" in bench.warnings["damaged-perf-map"]


def test_the_code_in_a_perf_map(bench, story):
    entries = [(ARENA, GIB), (2**56 - 0x100, 0xFF), (ARENA, GIB + 1), (2**56 - 0x100, 0x101)]
    story.beside[f"perf-{PID}.map"] = b"".join(b"%x %x name\n" % entry for entry in entries)
    assert bench.inject(story).processes[0].loads == 2
    assert "limit of 1 GiB in size or of 2^56" in bench.warnings["damaged-perf-map"]


def test_one_piece_of_code(bench, story):
    dump, top = story.dumps[PID], 2**56 - 0x100
    story.load("largest", ARENA, GIB, code=b"")
    story.load("highest", top, 0xFF)
    story.sample(ARENA + GIB - 1, "largest")
    story.sample(top + 0xFE, "highest")
    assert (bench.names(story), bench.warnings) == (story.expected, {})
    dump.load(story.stamp(), "too large", ARENA, GIB + 1, code=b"")
    dump.load(story.stamp(), "too high", top, 0x101)
    assert bench.inject(story).processes[0].loads == 2
    assert "limit of 1 GiB in size or of 2^56" in bench.warnings["damaged-dump"]


@pytest.mark.slow
@pytest.mark.parametrize("past", [0, 1])
def test_a_name(bench, story, past):
    story.load("x" * (64 * MIB + past), ARENA + 0x1000)
    story.load("after", ARENA)
    story.sample(ARENA, "after")
    assert bench.names(story) == story.expected
    assert bench.report.processes[0].loads == 2 - past
    assert ("name is past the limit of 64 MiB" in str(bench.warnings)) == bool(past)


@pytest.mark.slow
@pytest.mark.parametrize("past", [0, 1])
@pytest.mark.parametrize("kind", [DEBUG_INFO, UNWINDING_INFO])
def test_a_record_of_lines_or_unwind_tables(bench, story, kind, past):
    dump, size = story.dumps[PID], 64 * MIB + past
    if kind == DEBUG_INFO:
        record = dump.lines(story.stamp(), ARENA, [(0, 1, "x" * (size - 49))])
    else:
        record = dump.add(kind, story.stamp(), dump.pack("QQQ", size - 40, 0, 0) + bytes(size - 40))
    assert len(record) == size
    story.load("method", ARENA)
    story.sample(ARENA, "method")
    assert bench.inject(story).named_samples == 1
    assert ("past the limit of 64 MiB for a record" in str(bench.warnings)) == bool(past)


@pytest.mark.slow
@pytest.mark.parametrize("past", [0, 1])
def test_the_damaged_places_of_a_dump(bench, story, past):
    for _ in range(10_000 + past):
        story.load("between", ARENA + 0x1000, 0x10)
        story.dumps[PID].records.append(b"\xff" * 24)
    story.load("after", ARENA)
    story.sample(ARENA)
    assert bench.inject(story).named_samples == 1 - past
    said = bench.warnings["damaged-dump"]
    assert ("not read, past the limit of 10,000 damaged places" in said) == bool(past)
