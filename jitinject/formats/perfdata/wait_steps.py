"""Reads what each thread did and when: it ran, left the processor, came back, began or ended."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.events import Event, Events
from jitinject.formats.perfdata.fields import events_of, misc_of, records_by_layout, stamps
from jitinject.formats.perfdata.layouts import SWITCH_RECORDS, Misc, Record, Sample
from jitinject.formats.perfdata.recording import ThreadIdentity
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.thread_records import BEFORE_EXEC, Named, thread_record
from jitinject.formats.perfdata.wait_marks import is_wait_event, states_of
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Ints, Mask

SWITCH_OUT = 1 << 13
SWITCH_OUT_PREEMPT = 1 << 14


class Step(IntEnum):
    BEGAN = 0
    CAME_BACK = 1
    RAN = 2
    """A sample of any event but that of the waits."""
    SAMPLED_LEAVING = 3
    """The sample with the stack. The record of leaving follows it."""
    LEFT = 4
    ENDED = 5
    FOUND_WAITING = 6
    """A sample that `record` has made of a thread that waited already."""


STEP = np.dtype(
    [
        ("sample", "i8"), ("time", "i8"), ("pid", "i4"), ("tid", "i4"),
        ("step", "i1"), ("is_preempted", "?"),
    ]
)  # fmt: skip
"""`sample` is the number of samples before the record."""


class Steps(NamedTuple):
    table: Array
    """Of `STEP`, ordered by thread and then by time."""
    earlier_threads: dict[int, ThreadIdentity]
    """By tid, those that were there before the recording."""
    is_timed: bool
    """Whether an earlier rewrite has given the waits their durations."""


def read_steps(survey: Survey, wait_event: Event) -> Steps:
    events = survey.recording.events
    tables = [np.empty(0, STEP)]
    earlier = dict(survey.recording.inherited_threads)
    is_timed = False
    for extent in survey.extents:
        window = survey.window(extent)
        times = stamps(window, events).times
        is_wait = wait_samples(window, events, wait_event)
        is_timed |= bool(states_of(window, np.flatnonzero(is_wait)).any())
        tables.append(_steps_in(window, extent.first_sample, events, times, is_wait))
        earlier |= _earlier_threads(window, times)
    table = np.concatenate(tables)
    is_history = table["time"] <= survey.recording.previous_end
    table = table[~(is_history & (table["step"] == int(Step.BEGAN)))]
    return Steps(table[np.lexsort((table["time"], table["tid"]))], earlier, is_timed)


def marked_states(survey: Survey) -> dict[tuple[int, int], int]:
    """Returns the `State` of each timed wait of a rewritten recording, by its tid and time."""
    events = survey.recording.events
    found: dict[tuple[int, int], int] = {}
    has_waits = any(is_wait_event(one, survey.recording.order) for one in events.all)
    for window in map(survey.window, survey.extents if has_waits else ()):
        samples = np.flatnonzero(window.types == int(Record.SAMPLE))
        tids, times = _threads(window, events)[1][samples], stamps(window, events).times[samples]
        rows = np.column_stack([tids, times, states_of(window, samples)]).tolist()
        found |= {(tid, time): state for tid, time, state in rows if state}
    return found


def wait_samples(window: Window, events: Events, wait_event: Event) -> Mask:
    """Says which of the window's records are samples of `wait_event`."""
    is_sample: Mask = window.types == int(Record.SAMPLE)
    own = events_of(window, events, np.arange(len(is_sample))) == events.all.index(wait_event)
    found: Mask = is_sample & own
    return found


def _steps_in(window: Window, first: int, events: Events, times: Ints, is_wait: Mask) -> Array:
    types = window.types
    misc = misc_of(window, np.arange(len(types)))
    is_switch = np.isin(types, SWITCH_RECORDS)
    is_leaving = is_switch & (misc & SWITCH_OUT > 0)
    cases = {
        Step.FOUND_WAITING: is_wait & (misc & Misc.CPU_MODE == Misc.USER),
        Step.SAMPLED_LEAVING: is_wait,
        Step.RAN: types == int(Record.SAMPLE),
        Step.LEFT: is_leaving,
        Step.CAME_BACK: is_switch,
        Step.BEGAN: types == int(Record.FORK),
        Step.ENDED: types == int(Record.EXIT),
    }
    steps = np.select(list(cases.values()), list(map(int, cases)), -1)
    table = np.zeros(len(types), STEP)
    table["sample"] = window.sample_numbers(first)
    table["time"] = times
    table["step"] = steps
    table["is_preempted"] = is_leaving & (misc & SWITCH_OUT_PREEMPT > 0)
    table["pid"], table["tid"] = _threads(window, events)
    known: Array = table[(steps >= 0) & (times > 0)]
    return known


def _threads(window: Window, events: Events) -> tuple[Array, Array]:
    """Returns the pid and tid that each record is about, or 0."""
    at = np.zeros(len(window.starts), np.int64)
    for in_sample in (True, False):
        for layout, records in records_by_layout(window, events, in_sample):
            position = layout.in_sample(Sample.TID) if in_sample else layout.in_trailer(Sample.TID)
            if position is not None:
                at[records] = 2 * (
                    (window.starts if in_sample else window.ends)[records] + position
                )
    # A FORK's trailer names the parent. Its body has: pid, parent's pid, tid, parent's tid.
    is_change = np.isin(window.types, (int(Record.FORK), int(Record.EXIT)))
    at[is_change] = 2 * window.starts[is_change] + 2
    halves = window.view("i4")
    pids = halves.take(at, mode="clip")
    tids = halves.take(at + 1 + is_change, mode="clip")
    return pids * (at > 0), tids * (at > 0)


def _earlier_threads(window: Window, times: Ints) -> dict[int, ThreadIdentity]:
    """Finds the threads that were there already. perf lists them in records without a time."""
    threads = {}
    for number in np.flatnonzero((window.types == int(Record.COMM)) & (times == 0)).tolist():
        named = thread_record(window.record(number), window.order)
        if isinstance(named, Named) and named.name != BEFORE_EXEC:
            threads[named.tid] = ThreadIdentity(named.pid, named.name)
    return threads
