"""The samples that `perf record --off-cpu` makes up, in their older and their newer form."""

import pytest

from tests.harness.builders.recording import CONTEXT_USER, PLAIN, Event, Has
from tests.harness.builders.story import ARENA, OTHER, PID, Story
from tests.harness.judges import perf_samples

A, B, C = ARENA + 0x1000, ARENA + 0x2000, ARENA + 0x3000
FIRST_SUM = 0xFFFFFFFF_00000000
THREAD = PID + 100
BPF_OUTPUT = 10


def stacks(bench, perf):
    samples = perf_samples(bench.output, perf, stacks=True)
    return [[frame.name for frame in sample.frames] for sample in samples]


def test_sums_hit_the_last_code_at_an_address(bench, story, perf, pack):
    story.load("early", A)
    story.sample(A)
    story.load("waits", A)
    story.load("caller", B)
    story.recording.round()
    for number in range(2):
        story.recording.sample(FIRST_SUM + number, PID, A, callers=[B + 8])
    report = bench.inject(story, pack=pack)
    assert stacks(bench, perf) == [["early"], ["waits", "caller"], ["waits", "caller"]]
    assert (report.named_samples, report.exact) == (3, False)
    assert "lie in 1 piece(s) of code" in bench.warnings["untimed-waits"]


def test_sums_in_code_that_replaced_none_need_no_warning(bench, story):
    story.load("early", A)
    story.sample(A)
    story.load("later", A)
    story.load("waits", B)
    story.recording.round()
    story.recording.sample(FIRST_SUM, PID, B)
    assert bench.names(story) == ["early", "waits"]
    assert bench.report.exact


@pytest.fixture
def newer():
    story = Story(
        Event(PLAIN | Has.IDENTIFIER | Has.CALLCHAIN),
        Event(PLAIN | Has.IDENTIFIER | Has.RAW, config=BPF_OUTPUT),
    )
    story.recording.name_events("cpu-clock", "offcpu-time")
    story.start()
    story.recording.fork(story.tick(), PID, PID, THREAD)
    story.load("waits", A)
    story.load("caller", B)
    return story


def wait(story, time, ids, *chain):
    """The sample itself is that of whatever ran when the wait ended."""
    recording = story.recording
    raw = recording.pack("ii", *ids) + recording.words(5, 1 + len(chain), CONTEXT_USER, *chain, 0)
    recording.sample(time, OTHER, 0xDEAD, raw=raw, event=1)


@pytest.mark.parametrize("pids", [(), [PID]], ids=["all", "--pid"])
@pytest.mark.parametrize("ids", [(PID, THREAD), (THREAD, PID)], ids=["in order", "swapped"])
def test_the_waiter_is_in_the_raw_field(bench, newer, pack, ids, pids):
    wait(newer, newer.tick(), ids, A, B + 8)
    newer.load("later", A)
    newer.load("summed", C)
    wait(newer, FIRST_SUM, (PID, THREAD), A, C + 8)
    report = bench.inject(newer, pack=pack, pids=pids)
    assert stacks(bench, "perf-newest") == [["waits", "caller"], ["later", "summed"]]
    assert [(one.pid, one.named_samples) for one in report.processes] == [(PID, 2)]


@pytest.mark.parametrize("raw", [b"", b"text", bytes(60), b"\xff" * 60])
def test_what_other_bpf_programs_write_is_not_taken_for_a_wait(bench, newer, raw):
    newer.recording.name_events("cpu-clock", "bpf-output")
    newer.sample(B, "caller", raw=raw, event=1)
    assert bench.names(newer) == newer.expected
