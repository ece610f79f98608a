"""Reads the records between a recording's samples from which perf takes its names."""

import struct
from dataclasses import dataclass
from operator import itemgetter

from jitinject.perfdata import layouts
from jitinject.perfdata.layouts import Record
from jitinject.perfdata.sideband import narrowed
from jitinject.perfdata.survey import NAMING, Survey

LOSSES: dict[int, str] = {Record.LOST: layouts.LOST, Record.LOST_SAMPLES: layouts.LOST_SAMPLES}


@dataclass(frozen=True)
class SideBandRecords:
    records: list[tuple[int, bytes]]
    """Each with its time, in the order of time."""
    lost: int
    """The number of records for which the kernel had no room."""


def read_side_band(survey: Survey) -> SideBandRecords:
    """Mappings are corrected as a rewrite would correct them."""
    order = survey.recording.order
    corrections = survey.processes.corrections
    records = []
    lost = dict.fromkeys(LOSSES, 0)
    for position, time in (row for part in survey.noted for row in part.tolist()):
        record = survey.record_at(position)
        kind = struct.unpack_from(order + layouts.RECORD_HEADER, record)[0]
        if position in corrections:
            records += [(time, narrowed(record, order, *part)) for part in corrections[position]]
        elif kind in NAMING:
            records.append((time, record))
        elif len(record) >= struct.calcsize(shape := order + LOSSES[kind]):
            lost[kind] += struct.unpack_from(shape, record)[-1]
    # perf repeats the kernel's count of lost records in a record of its own.
    return SideBandRecords(sorted(records, key=itemgetter(0)), max(lost.values()))
