"""Counts the records for which the kernel had no room."""

import struct

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.report import Kind, Notices

SHAPES: dict[int, str] = {Record.LOST: layouts.LOST, Record.LOST_SAMPLES: layouts.LOST_SAMPLES}
WORTH_A_WARNING = 0.01
"""Of all samples."""


def warn_of_losses(survey: Survey, notices: Notices) -> None:
    order = survey.recording.order
    lost = dict.fromkeys(SHAPES, 0)
    for position in survey.losses:
        record = survey.record_at(position)
        kind = struct.unpack_from(order + layouts.RECORD_HEADER, record)[0]
        if len(record) >= struct.calcsize(shape := order + SHAPES[kind]):
            lost[kind] += struct.unpack_from(shape, record)[-1]
    count = max(lost.values())  # perf repeats the kernel's count in a record of its own
    if count and count >= WORTH_A_WARNING * survey.samples:
        advice = "Busy moments weigh too little. Record with a lower -F, or a larger -m."
        notices.add(
            Kind.LOST_SAMPLES,
            f"perf lost {count:,} records",
            advice,
            share=count / (count + survey.samples),
        )
