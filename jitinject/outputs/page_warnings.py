"""Sorts a run's warnings for the page: those that could change a conclusion, and mere notes."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from jitinject.support.report import Kind, Notice

MISLEADING = 0.05
"""A warning stands under the title if it concerns this share of the samples."""
WHY_UNNAMED = (
    *(Kind.MISSING_DUMP, Kind.FOREIGN_DUMP, Kind.AMBIGUOUS_DUMP, Kind.UNKNOWN_CLOCK),
    *(Kind.NOT_SWITCHED_ON, Kind.DAMAGED_DUMP, Kind.DAMAGED_PERF_MAP, Kind.MISSING_BINARY),
)


def page_warnings(warnings: Sequence[Notice]) -> list[dict[str, Any]]:
    """The largest share comes first."""
    ordered = sorted(_with_causes_joined(warnings), key=lambda one: -(one.share or 0))
    return [{**asdict(one), "misleads": (one.share or 0) >= MISLEADING} for one in ordered]


def _with_causes_joined(warnings: Sequence[Notice]) -> Sequence[Notice]:
    """One warning knows how much code has no name, and another why, and what to do."""
    by_kind = {one.kind: one for one in warnings}
    causes = (by_kind[kind] for kind in WHY_UNNAMED if kind in by_kind and not by_kind[kind].share)
    if not (unnamed := by_kind.get(Kind.UNNAMED_CODE)) or not (cause := next(causes, None)):
        return warnings
    details = (f"{unnamed.details[0]}: {cause.details[0]}", *cause.details[1:])
    joined = replace(cause, details=details, share=unnamed.share)
    return [joined, *(one for one in warnings if one not in (unnamed, cause))]
