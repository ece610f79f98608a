"""All that a recording says between its samples, as far as names depend on it."""

import struct
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from jitinject.perfdata import layouts
from jitinject.perfdata.fields import stamps
from jitinject.perfdata.layouts import Record
from jitinject.perfdata.sideband import SIDE_BAND
from jitinject.perfdata.survey import Survey

NAMING = (*SIDE_BAND, Record.NAMESPACES, Record.KSYMBOL, Record.BPF_EVENT)
LOSSES: dict[int, str] = {Record.LOST: layouts.LOST, Record.LOST_SAMPLES: layouts.LOST_SAMPLES}


@dataclass
class SideBand:
    records: list[tuple[int, bytes]] = field(default_factory=list)
    """Those from which perf learns what lies where, each after its time; in order."""
    lost: int = 0
    """Records for which the kernel had no room."""
    has_deferred_chains: bool = False


def read_side_band(survey: Survey) -> SideBand:
    found, lost = SideBand(), dict.fromkeys(LOSSES, 0)
    for window in map(survey.window, survey.extents):
        times = stamps(window, survey.recording.events).times
        for number in np.flatnonzero(np.isin(window.types, (*NAMING, *LOSSES))).tolist():
            kind, record = int(window.types[number]), window.record(number)
            if kind in NAMING:
                found.records.append((int(times[number]), record))
            elif len(record) >= struct.calcsize(shape := window.order + LOSSES[kind]):
                lost[kind] += struct.unpack_from(shape, record)[-1]
        found.has_deferred_chains |= Record.CALLCHAIN_DEFERRED in window.types
    found.records.sort(key=itemgetter(0))
    found.lost = max(lost.values())  # perf repeats the kernel's count in a record of its own
    return found
