"""Dumps whose clock is not the recording's."""

import pytest

from tests.harness.builders.recording import Event, Has
from tests.harness.builders.story import ARENA, MILLISECOND, PID, SECOND, Story
from tests.harness.judges import run

A, B = ARENA + 0x1000, ARENA + 0x2000
WALL = 1_790_000_000 * SECOND


def reusing(story, **header):
    story.start(**header)
    for turn in range(5):
        story.tick(20 * MILLISECOND)
        story.load(f"method{turn}", A)
        story.load(f"fresh{turn}", B + 0x100 * turn)
        story.sample(A, f"method{turn}")
        story.sample(B + 0x100 * turn, f"fresh{turn}")
    return story


def only_fresh(story):
    return [name if name.startswith("fresh") else "[unknown]" for name in story.expected]


def test_ticks_are_converted_exactly(bench, pack):
    story = Story(Event(clock=None), dump_clock=lambda time: 4 * (time - 77 * SECOND))
    story.recording.time_conversion(31, 1 << 29, 77 * SECOND)
    assert bench.names(reusing(story, flags=1), pack=pack) == story.expected
    assert bench.report.exact


def test_garbage_flags_do_not_turn_nanoseconds_into_ticks(bench):
    story = reusing(Story(), flags=0xDEADBEEF)
    assert bench.names(story) == story.expected
    assert bench.report.exact


@pytest.mark.parametrize(
    ("clock", "dump_clock"),
    [
        pytest.param(None, lambda time: time + 37 * SECOND, id="without -k mono, ahead"),
        pytest.param(None, lambda time: time - 900 * SECOND, id="without -k mono, behind"),
        pytest.param(None, lambda time: time + 30 * MILLISECOND, id="without -k mono, close"),
        pytest.param(1, lambda time: time + WALL, id="wall clock"),
        pytest.param(1, lambda time: (time + WALL) // 1000, id="wall clock in microseconds"),
    ],
)
@pytest.mark.parametrize("header_time", [True, False])
def test_an_unknown_offset_is_estimated(bench, clock, dump_clock, header_time):
    story = reusing(Story(Event(clock=clock), dump_clock=dump_clock))
    dump = story.dumps[PID]
    if not header_time:
        dump.header = dump.header[:24] + bytes(16)
    assert bench.names(story) == story.expected
    assert list(bench.warnings) == ["estimated-clock"]


@pytest.mark.parametrize(
    ("clock", "dump_clock", "flags"),
    [
        pytest.param(1, lambda time: 0, 0, id="no times"),
        pytest.param(None, lambda time: 3 * time, 1, id="ticks without a conversion"),
    ],
)
def test_without_a_clock_only_addresses_with_one_owner_are_named(
    bench, pack, clock, dump_clock, flags
):
    story = reusing(Story(Event(clock=clock), dump_clock=dump_clock), flags=flags)
    assert bench.names(story, pack=pack) == only_fresh(story)
    assert list(bench.warnings) == ["unknown-clock"]


@pytest.mark.parametrize("trailer", [True, False])
def test_a_recording_without_times(bench, perf, pack, trailer):
    story = reusing(Story(Event(Has.IP | Has.TID, clock=None, trailer=trailer)))
    bench.inject(story, pack=pack)
    lines = run(perf, "script", "-i", bench.output, "-F", "ip,sym").decode().splitlines()
    assert [line.split()[1] for line in lines] == only_fresh(story)
    assert "no times" in bench.warnings["unknown-clock"]


@pytest.mark.parametrize("seconds", [-20, -2, 2, 20])
@pytest.mark.parametrize("header_time", [True, False])
def test_a_monotonic_clock_that_is_seconds_off_is_not_taken_as_exact(bench, seconds, header_time):
    story = Story(dump_clock=lambda time: time + seconds * SECOND)
    dump = story.start()
    if not header_time:
        dump.header = dump.header[:24] + bytes(16)
    for turn in range(40):
        story.load(f"method{turn}", A + 0x100 * (turn % 4))
        story.sample(A + 0x100 * (turn % 4), f"method{turn}")
        story.tick(SECOND)
    assert bench.names(story) == story.expected
    assert list(bench.warnings) == ["estimated-clock"]


@pytest.mark.parametrize("header_time", [True, False])
def test_a_first_load_long_after_the_marker_is_no_fault_of_the_clock(bench, story, header_time):
    if not header_time:
        story.dumps[PID].header = story.dumps[PID].header[:24] + bytes(16)
    story.tick(20 * SECOND)
    story.load("method", A)
    story.sample(A, "method")
    assert bench.names(story) == story.expected
    assert bench.report.exact
