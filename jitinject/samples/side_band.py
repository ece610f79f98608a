"""Reads the records between a recording's samples from which perf takes its names."""

from operator import itemgetter

from jitinject.formats.perfdata.sideband import narrowed
from jitinject.formats.perfdata.survey import Survey


def read_side_band(survey: Survey) -> list[tuple[int, bytes]]:
    """Returns each record with its time, in that order. Mappings are corrected as in a rewrite."""
    order = survey.recording.order
    corrections = survey.processes.corrections
    records = []
    for position, time, record in survey.naming_records():
        if position in corrections:
            records += [(time, narrowed(record, order, *part)) for part in corrections[position]]
        else:
            records.append((time, record))
    return sorted(records, key=itemgetter(0))
