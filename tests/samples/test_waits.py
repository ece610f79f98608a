"""Context switches become samples whose periods are the waits' durations. perf is the judge."""

import os
import re
from contextlib import ExitStack

import numpy as np
import pytest

from jitinject import inject
from jitinject.formats.perfdata.kept_warnings import ROUTINE
from jitinject.formats.perfdata.opening import open_input
from jitinject.formats.perfdata.wait_marks import State, states_of
from jitinject.support.report import Notices
from jitinject.support.run import Run
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.scratch import scratch_files
from tests.harness.builders.recording import PLAIN, Event, Has, Recording
from tests.harness.judges import run
from tests.harness.recording import note_end

PID = 700
MS = 1_000_000
START = 5000 * MS
CLOCK, SWITCHES = 0, 1
LOST = 2
SWITCH, OUT, PREEMPT = 14, 0x2000, 0x4000


class Waiting(Recording):
    """Times are milliseconds from `START`."""

    def __init__(self, has_period=True, order="<"):
        has = PLAIN | Has.CALLCHAIN | Has.IDENTIFIER
        switches = Event(has if has_period else has & ~Has.PERIOD, config=3)
        super().__init__(Event(has, config=0), switches, order=order)
        self.name_events("cpu-clock", "context-switches")
        self.runs(0, PID)

    def _attribute(self, number):
        attribute = super()._attribute(number)
        return attribute[:16] + self.words(1) + attribute[24:] if number == SWITCHES else attribute

    def runs(self, time, tid):
        self.sample(START + time * MS, PID, 0x1000, tid=tid, event=CLOCK)

    def leaves(self, time, tid, *, preempted=False, sampled=True):
        if sampled:
            self.sample(START + time * MS, PID, 0x2000, tid=tid, event=SWITCHES, period=1)
        self.side_band(SWITCH, b"", START + time * MS, PID, tid, OUT | PREEMPT * preempted)

    def returns(self, time, tid):
        self.side_band(SWITCH, b"", START + time * MS, PID, tid)


def timed(path):
    """Rewrites the file in place. Returns the states of its samples, and the warnings."""
    report = inject(path, f"{path}.new", methods=True)
    os.replace(f"{path}.new", path)
    with Files() as files, ExitStack() as cleanup:
        reading = Run(layer_for_run(files), scratch_files(None, cleanup), Notices())
        survey = open_input(str(path), reading).survey
        states = [
            State(state)
            for window in map(survey.window, survey.extents)
            for state in states_of(window, np.flatnonzero(window.types == 9)).tolist()
        ]
    return states, {one.kind: one.details[0] for one in report.warnings if one.kind not in ROUTINE}


def waits_in(path):
    """By perf: each wait's thread, beginning and duration, and whether it has a stack."""
    text = run("perf", "script", "-i", path, "-G", "--ns", "-F", "tid,time,period,event,ip")
    found = re.findall(rb"(\d+) +(\d+)\.(\d+): +(\d+) +context-switches: +(\w+)", text)
    return sorted(
        (int(tid), (int(whole + part) - START) // MS, int(period) // MS, ip != b"0")
        for tid, whole, part, period, ip in found
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "perf.data"


@pytest.mark.parametrize(("has_period", "order"), [(True, "<"), (False, "<"), (False, ">")])
def test_a_wait_lasts_until_its_thread_returns_or_the_recording_ends(path, has_period, order):
    story = Waiting(has_period, order)
    story.leaves(10, PID)
    story.leaves(20, 701, preempted=True)
    story.returns(25, 701)
    story.returns(110, PID)
    story.leaves(120, 701)
    story.leaves(130, PID, sampled=False)
    story.returns(141, PID)
    story.runs(300, PID)
    path.write_bytes(story.as_file())
    states, warnings = timed(path)
    assert waits_in(path) == [
        *((PID, 10, 100, True), (PID, 130, 11, False)),
        *((701, 20, 5, True), (701, 120, 180, True)),
    ]
    assert [state.name[0] for state in states] == list("RBPBBR")
    assert warnings["unknown-waits"].startswith("4% of the waiting time")

    once = waits_in(path)
    assert timed(path)[0] == states and waits_in(path) == once


def test_the_last_wait_counts_up_to_the_end_that_record_noted(path):
    story = Waiting()
    story.leaves(10, PID)
    path.write_bytes(story.as_file())
    note_end(path, START + 910 * MS)
    timed(path)
    assert waits_in(path) == [(PID, 10, 900, True)]
    assert b"# arch : x86_64\n" in run("perf", "report", "-i", path, "--header-only")


def test_a_thread_that_has_ended_waits_no_longer(path):
    story = Waiting()
    story.exit(START + 10 * MS, PID, 701)
    story.leaves(11, 701)
    story.fork(START + 50 * MS, PID, PID, 701)
    story.returns(60, 701)
    story.leaves(70, 701)
    story.runs(100, PID)
    path.write_bytes(story.as_file())
    timed(path)
    assert waits_in(path) == [(701, 11, 0, True), (701, 70, 30, True)]


def test_threads_that_were_waiting_already_are_counted_or_named(path):
    story = Waiting()
    for tid, name in {PID: "main", 701: "woken", 702: "pool", 703: "pool", 704: "timer"}.items():
        story.comm(0, PID, name, tid=tid)
    story.returns(40, 701)
    story.leaves(50, 701)
    story.runs(60, PID)
    path.write_bytes(story.as_file())
    _, warnings = timed(path)
    assert waits_in(path) == [(701, 0, 40, False), (701, 50, 10, True)]
    assert warnings == {
        "sleeping-threads": "3 thread(s) never woke while recorded: pool (2), timer",
        "unknown-waits": "80% of the waiting time is in waits that began before the recording",
    }


def test_a_lost_return_ends_the_wait_at_the_threads_next_sample_with_a_warning(path):
    story = Waiting()
    story.leaves(10, PID)
    story.runs(30, PID)
    story.leaves(40, PID)
    story.returns(100, PID)
    path.write_bytes(story.as_file())
    _, warnings = timed(path)
    assert waits_in(path) == [(PID, 10, 20, True), (PID, 40, 60, True)]
    assert warnings["unknown-waits"].startswith("25% of the waiting time")


def test_lost_records_are_a_warning(path):
    story = Waiting()
    story.leaves(10, PID)
    story.returns(20, PID)
    story.side_band(LOST, story.words(100, 7), START + 30 * MS, PID)
    path.write_bytes(story.as_file())
    assert timed(path)[1] == {"lost-samples": "perf lost 7 records"}


def test_short_waits_with_a_stack_stand_for_those_of_their_thread_without(path):
    story = Waiting()
    for number, (duration, sampled) in enumerate([(1, True), (3, True), (4, False), (8, False)]):
        story.leaves(10 * number, PID, sampled=sampled)
        story.returns(10 * number + duration, PID)
    story.leaves(50, 701, sampled=False)
    story.returns(52, 701)
    path.write_bytes(story.as_file())
    _, warnings = timed(path)
    assert waits_in(path) == [(PID, 0, 4, True), (PID, 10, 12, True), (701, 50, 2, False)]
    assert "many-switches" in warnings


def test_context_switches_that_were_only_counted_stay_as_they_are(path):
    story = Waiting()
    story.sample(START + MS, PID, 0x2000, event=SWITCHES, period=1)
    story.runs(100, PID)
    path.write_bytes(story.as_file())
    assert timed(path) == ([State.RUNNING] * 3, {}) and path.read_bytes() == story.as_file()


def test_a_later_piece_counts_or_names_the_waits_that_it_inherits(path):
    first, second = (path.with_name(f"perf.data.202601011200000{n}") for n in (1, 2))
    story = Waiting()
    for tid, name in {701: "woken", 702: "asleep", 703: "gone"}.items():
        story.fork(START + MS, PID, PID, tid)
        story.comm(START + 2 * MS, PID, name, tid=tid)
        story.leaves(10, tid)
    story.exit(START + 20 * MS, PID, 703)
    story.runs(100, PID)
    first.write_bytes(story.as_file())
    story.records.clear()
    story.returns(140, 701)
    story.leaves(150, 701)
    story.runs(160, PID)
    second.write_bytes(story.as_file())
    _, warnings = timed(second)
    assert waits_in(second) == [(701, 100, 40, False), (701, 150, 10, True)]
    assert warnings == {
        "sleeping-threads": "1 thread(s) never woke while recorded: asleep",
        "unknown-waits": "80% of the waiting time is in waits that began before the recording",
    }
    assert run("perf", "script", "-i", second, "-G", "-F", "comm").split().count(b"woken") == 2

    once = waits_in(second)
    timed(second)
    assert waits_in(second) == once
