"""A rewrite's warnings, kept in its output for whoever makes a page of it later.

They stand in the string that names perf's version, as JSON behind its terminating NUL. Every
reader takes that for padding, and it travels through pipes and archives with the other features.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.recording import Recording
from jitinject.support.report import Kind, Notice

ROUTINE = (Kind.NO_MARKER, Kind.ALREADY_INJECTED)
"""These tell of the run, not of its output."""

NOT_KEPT = (*ROUTINE, Kind.LOST_SAMPLES)
"""The output's own records say what was lost."""
MARK = b"\0jitinject warnings:"
# In a pipe, a feature must fit one record.
DETAILS_KEPT = 3
LONGEST_DETAIL = 500


def kept_warnings(recording: Recording) -> list[Notice]:
    text = recording.features.get(Feature.VERSION, b"").partition(MARK)[2].rstrip(b"\0")
    try:
        return [
            Notice(str(kind), int(count), (str(first), *map(str, more)), str(advice))
            for kind, count, (first, *more), advice in json.loads(text)
        ]
    except (ValueError, TypeError, OverflowError, RecursionError):
        return []


def keeping(warnings: Sequence[Notice], recording: Recording) -> Recording:
    """The recording as it is written. Earlier warnings stay if the earlier rewrite's code does."""
    earlier = kept_warnings(recording)
    kept = {one.kind: one for one in warnings if one.kind not in NOT_KEPT}
    if any(one.kind == Kind.ALREADY_INJECTED for one in warnings):
        kept = {one.kind: one for one in earlier} | kept
    if not kept and not earlier:
        return recording
    text = features.text(recording.features, Feature.VERSION).encode()
    text += MARK + json.dumps(list(map(_as_stored, kept.values()))).encode()
    section = features.string(text, recording.order)
    return replace(recording, features={**recording.features, Feature.VERSION: section})


def _as_stored(notice: Notice) -> tuple[str, int, list[str], str]:
    details = [detail[:LONGEST_DETAIL] for detail in notice.details[:DETAILS_KEPT]]
    return notice.kind, notice.count, details, notice.advice
