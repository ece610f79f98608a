"""Makes the header of our recording from perf's.

perf writes its features last. So until then they are those of a trial run with the same options.
"""

import os
from collections.abc import Sequence
from dataclasses import replace

from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.events import CPU_CLOCK, DUMMY, FLAGS, Event, Events
from jitinject.formats.perfdata.layouts import NATIVE, Feature
from jitinject.formats.perfdata.recording import Recording

NOT_OURS = (Feature.SAMPLE_TIME, Feature.COMPRESSED)


def header_for(
    perfs: Recording, trial: Recording, words: Sequence[str], is_geared: bool, vdso: bytes
) -> Recording:
    """`words` stand for perf's command line. With `is_geared`, the clocks become one event.

    Mappings come with their build ids, but for that of the `vdso`.
    """
    events = _as_one_clock(perfs.events.all) if is_geared else list(perfs.events.all)
    named = zip(trial.events.all, features.event_names(trial.features, NATIVE), strict=True)
    known = (name for event, name in named if event.kind(NATIVE) != DUMMY)
    names = ["dummy" if one.kind(NATIVE) == DUMMY else next(known) for one in events]
    sections = perfs.features or trial.features
    sections = {number: one for number, one in sections.items() if number not in NOT_OURS}
    sections[Feature.BUILD_ID] = features.build_id_record(b"[vdso]", vdso, NATIVE)
    sections[Feature.EVENT_DESC] = features.event_description(events, names, NATIVE)
    sections[Feature.CMDLINE] = features.strings([*map(os.fsencode, words)], NATIVE)
    return replace(perfs, events=Events(events, NATIVE), features=sections, preamble=b"")


def _as_one_clock(events: Sequence[Event]) -> list[Event]:
    """Each sample has its period, so the first clock can take the ids of all, and of the dummy."""
    joined = [one for one in events if one.kind(NATIVE) in (CPU_CLOCK, DUMMY)]
    attribute = bytearray(next(one for one in joined if one.kind(NATIVE) == CPU_CLOCK).attribute)
    for event in joined:
        for at in range(FLAGS.start + 1, FLAGS.stop):  # these say which side band it carries
            attribute[at] |= event.attribute[at]
    clock = Event(bytes(attribute), b"".join(one.ids for one in joined))
    return [clock, *(one for one in events if one not in joined)]
