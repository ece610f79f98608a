"""A recording with waits, as each output of `jitinject flamegraph` shows it."""

import json

import pytest

from tests.commands.test_flamegraph import drawn, folded, refusal, report
from tests.harness.builders.story import ARENA, MILLISECOND, PID, SECOND, Story
from tests.harness.recording import note_end
from tests.outputs.test_pprof import pprof_of, traces
from tests.samples.test_waits import CLOCK, OUT, PREEMPT, SWITCH, SWITCHES, Waiting

pytestmark = pytest.mark.slow

SLEEP = "java.lang.Thread.sleep"
METHODS = ("App.main", "App.compute", SLEEP, "App.take", "App.store", "ObjectMonitor::enter")
NATIVE = 0x10
HELPER, POOL, CLIENT = PID + 1, range(PID + 2, PID + 5), PID + 5


class Service(Story):
    """Times are seconds from the first sample."""

    def __init__(self):
        super().__init__()
        self.recording = Waiting()
        self.recording.records.clear()
        self.start()
        for number, name in enumerate(METHODS):
            self.load(name, ARENA + 0x100 * number)
        names = {HELPER: "jit", CLIENT: "client"} | {tid: f"pool-{tid % 10}" for tid in POOL}
        for tid, name in names.items():
            self.recording.fork(self.tick(), PID, PID, tid)
            self.recording.comm(self.tick(), PID, name, tid=tid)

    def at(self, seconds):
        return self.now + SECOND + round(seconds * SECOND)

    def _sample(self, seconds, stack, **how):
        ip, *callers = [ARENA + 0x100 * METHODS.index(one) + 8 for one in stack[::-1]] or [NATIVE]
        self.recording.sample(self.at(seconds), PID, ip, callers=callers, **how)

    def runs(self, start, end, *stack):
        for tenth in range(round(10 * start), round(10 * end)):
            self._sample(tenth / 10, stack, event=CLOCK, period=100 * MILLISECOND)

    def waits(self, start, end, *stack, tid=PID, preempted=False):
        self._sample(start, stack, event=SWITCHES, period=1, tid=tid)
        self.recording.side_band(SWITCH, b"", self.at(start), PID, tid, OUT | PREEMPT * preempted)
        if end:
            self.recording.side_band(SWITCH, b"", self.at(end), PID, tid)


@pytest.fixture
def service(bench):
    """It computes for a second, and sleeps until the recording ends two seconds later."""
    story = Service()
    story.waits(0, None, tid=HELPER)
    for tid in POOL:
        story.waits(0, None, "App.take", tid=tid)
    story.waits(0, 0.5, "App.store", "ObjectMonitor::enter", tid=CLIENT)
    story.runs(0, 0.8, "App.main", "App.compute")
    story.waits(0.8, 1, "App.main", "App.compute", preempted=True)
    story.waits(1, None, "App.main", SLEEP)
    bench.write(story)
    note_end(bench.input, story.at(3))
    return bench


def seconds_by_state(found):
    keys = ("self_share", "blocked_share", "preempted_share")
    return {
        one["name"]: [round(one[key] * found["weight"] / SECOND, 6) for key in keys]
        for one in found["methods"]
    }


@pytest.mark.parametrize("rewritten", [False, True])
def test_idle_threads_are_left_out_but_not_one_that_waits_for_a_lock(service, rewritten):
    service.inject(methods=True)
    done = drawn(service, "--json", "-i", service.output if rewritten else service.input)
    found = json.loads(done.stdout)
    assert seconds_by_state(found) == {
        SLEEP: [2, 2, 0],
        "App.compute": [1, 0, 0.2],
        "ObjectMonitor::enter": [0.5, 0.5, 0],
    }
    assert (found["event"], found["idle_threads"]) == ("wall-clock", {"pool-*": 3, "jit": 1})
    said = [" ".join(line.split()) for line in done.stderr.decode().splitlines()]
    assert "28.6% 28.6% 0.80 s 0.00 s 0.20 s App.compute" in said
    assert (
        said[said.index("Where the program was blocked:") + 1]
        == "2.00 s App.main waiting for a sleep to end"
    )
    assert found["waits"][0] == {
        "name": "App.main",
        "file": None,
        "line": None,
        "seconds": 2,
        "reason": "sleep",
    }
    assert "Not counted: 4 idle threads: pool-* (3), jit" in said


def test_a_range_has_the_part_of_each_wait_that_lies_in_it(service):
    assert seconds_by_state(report(service, "--time", "0.9,1.25")) == {
        SLEEP: [0.25, 0.25, 0],
        "App.compute": [0.1, 0, 0.1],
    }
    assert seconds_by_state(report(service, "--time", "2.5,")) == {SLEEP: [0.5, 0.5, 0]}
    assert "It lasts 3 s" in refusal(service, "--time", "3,")


def test_folded_stacks_have_all_threads_and_an_event_chooses_running_or_waiting(service):
    assert folded(service, "-e", "cpu-clock") == [f"jit;App.main;App.compute {800 * MILLISECOND}"]
    assert f"jit;App.main;App.compute {200 * MILLISECOND}" in folded(
        service, "-e", "context-switches"
    )
    assert {f"jit;App.main;App.compute {SECOND}", f"pool-3;App.take {3 * SECOND}"} < set(
        folded(service)
    )


def test_pprof_has_wall_and_processor_time_and_the_state_as_a_label(service):
    path = pprof_of(service)
    compute = ("jit", "App.main", "App.compute")
    assert traces(path)[compute] == SECOND
    assert traces(path, "-sample_index=cpu") == {compute: 800 * MILLISECOND}
    assert traces(path, "-tagfocus=state=preempted") == {compute: 200 * MILLISECOND}
