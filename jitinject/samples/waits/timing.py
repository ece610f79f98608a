"""Times the waits of a recording, and warns of what is not known about them."""

from collections import Counter

import numpy as np

from jitinject.formats.perfdata.events import Event, Layout
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.notes import SELF_CONTAINED, has_note, noted_end
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.wait_marks import is_wait_event
from jitinject.formats.perfdata.wait_steps import Step, Steps, read_steps
from jitinject.samples.waits.durations import waits_among, with_similar_ones_shared
from jitinject.support.arrays import Array, Ints, among
from jitinject.support.report import Kind, Notices

WORTH_A_WARNING = 0.02
"""Of all waits, or of their time."""
MANY_SWITCHES = 10_000
"""In a second. Recording one takes microseconds, so from here on the program notices."""
NAMES_LISTED = 5


class Waits:
    """The waits of a recording, as tables of `WAIT`."""

    def __init__(self, event: Event, table: Array) -> None:
        self.event = event
        self.sampled = table[table["has_sample"]]
        self.without_stack = np.sort(table[~table["has_sample"]], order=["time", "tid"])
        self._numbers = np.ascontiguousarray(self.sampled["sample"])

    def among(self, samples: Ints) -> tuple[Ints, Array]:
        """Takes numbers of samples. Returns the places of those that are waits, and the waits."""
        places = np.flatnonzero(among(samples, self._numbers))
        return places, self.sampled[self._numbers.searchsorted(samples[places])]


def time_waits(surveyed: Survey, notices: Notices) -> Waits | None:
    """Returns None if the recording has no waits, or has had them timed already."""
    recording = surveyed.recording
    event = _wait_event(recording)
    if event is None or surveyed.has_trace:
        return None
    steps = read_steps(surveyed, event)
    if steps.is_timed:
        return None
    has_switches = np.isin(steps.table["step"], (int(Step.LEFT), int(Step.CAME_BACK))).any()
    if not has_switches and not noted_end(recording):  # context switches were only counted
        return None
    end = max(surveyed.latest, noted_end(recording))
    start = min(surveyed.start, end)
    waits = waits_among(steps.table, steps.earlier_threads, start, end)
    _warn_of_sleepers(steps, surveyed, notices)
    _warn_of_many_switches(waits, notices)
    waits = with_similar_ones_shared(waits)
    _warn_of_unknown_waits(waits, recording, notices)
    return Waits(event, waits) if len(waits) else None


def _wait_event(recording: Recording) -> Event | None:
    for event in recording.events.all:
        layout = Layout.parse(event.attribute, recording.order)
        says_who_and_when = layout.has(Sample.TID) and Sample.TIME in layout.trailer
        if is_wait_event(event, recording.order) and says_who_and_when:
            return event
    return None


def _warn_of_sleepers(steps: Steps, surveyed: Survey, notices: Notices) -> None:
    """Names the threads that never woke, in the processes that ran, or in all if none did."""
    awake = set(np.unique(steps.table["tid"]).tolist())
    names = Counter(
        thread.name
        for tid, thread in steps.earlier_threads.items()
        if tid not in awake and (thread.pid in surveyed.sampled_pids or not surveyed.samples)
    )
    if not names:
        return
    listed = [name if n == 1 else f"{name} ({n:,})" for name, n in names.most_common(NAMES_LISTED)]
    more = " and others" if len(names) > NAMES_LISTED else ""
    notices.add(
        Kind.SLEEPING_THREADS,
        f"{names.total():,} thread(s) never woke while recorded: {', '.join(listed)}{more}",
        "They waited all the time, but are not in the profile. "
        + _remedy_for_earlier_waits(surveyed.recording),
    )


def _warn_of_unknown_waits(waits: Array, recording: Recording, notices: Notices) -> None:
    was_lost = ~waits["began_earlier"] & ~(waits["has_sample"] & waits["is_exact"])
    total = max(int(waits["duration"].sum()), 1)
    if (share := waits["duration"][was_lost].sum() / total) >= WORTH_A_WARNING:
        notices.add(
            Kind.UNKNOWN_WAITS,
            f"{share:.0%} of the waiting time is in waits whose sample or end was not recorded",
            "They have no stack, or are too long. perf loses records, and samples are paused, when "
            "threads switch very often. Record with a smaller --call-graph dwarf,SIZE.",
        )
    elif (share := waits["duration"][waits["began_earlier"]].sum() / total) >= WORTH_A_WARNING:
        notices.add(
            Kind.UNKNOWN_WAITS,
            f"{share:.0%} of the waiting time is in waits that began before the recording",
            f"They count from its start, but have no stack. {_remedy_for_earlier_waits(recording)}",
        )


def _remedy_for_earlier_waits(recording: Recording) -> str:
    if recording.previous_end:
        return "To see where they wait, open an earlier piece, or record without --switch-output."
    if has_note(recording, SELF_CONTAINED):
        return (
            "Their stacks could not be read. That takes root, and a recording with copied stacks."
        )
    return "To see where they wait, use `jitinject record --wall`."


def _warn_of_many_switches(waits: Array, notices: Notices) -> None:
    """Warns if the busiest second had many switches, or if waits lack their stacks."""
    times = np.sort(waits["time"][~waits["began_earlier"]])
    most = int((times.searchsorted(times + 10**9) - np.arange(len(times))).max(initial=0))
    sampled = waits["has_sample"].sum() / max(len(times), 1)
    if most < MANY_SWITCHES and sampled > 1 - WORTH_A_WARNING:
        return
    estimate = " They stand for the others of their thread." if sampled < 1 else ""
    notices.add(
        Kind.MANY_SWITCHES,
        f"threads were switched up to {most:,} times a second",
        "Recording each switch slows the program, so short waits and time in the kernel are "
        f"overstated. {int(100 * sampled)}% of the waits have a stack.{estimate}",
    )
