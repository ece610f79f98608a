"""The first half of every run: opens a recording, and finds out which JIT code lay where and when.

The rewrite and the flame graph both go on from its result.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject.codemap.discovery.catalog import Catalog, discover
from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata.copied_samples import can_unwind
from jitinject.formats.perfdata.opening import Input
from jitinject.formats.perfdata.pid_filter import PidFilter, pid_filter
from jitinject.formats.perfdata.resurvey import hand_over_processes
from jitinject.formats.perfdata.survey import Survey
from jitinject.samples.waits.timing import time_waits
from jitinject.support.report import Notices, Progress
from jitinject.support.store.files import FileLayer
from jitinject.support.store.scratch import Scratch


@dataclass(frozen=True)
class Run:
    """What all stages of one run share."""

    files: FileLayer
    scratch: Scratch
    notices: Notices
    progress: Progress
    workers: int
    caches: Sequence[Path] = ()
    """Folders in perf's layout, for the unwind tables of binaries that are not at their paths."""


@dataclass(frozen=True)
class Prepared:
    """A recording with all that is known about its JIT code."""

    survey: Survey
    catalog: Catalog
    timeline: Timeline
    only: PidFilter | None
    """The processes that `--pid` asks for."""


def prepare(opened: Input, dumps: Sequence[str], pids: Collection[int], run: Run) -> Prepared:
    """Finds the dumps of a recording. `dumps` are the values of `--dump`."""
    survey = opened.survey
    only = pid_filter(survey, pids, run.notices)
    family = only.family if only else ()
    catalog = discover(survey, dumps, opened.folder, run.files, run.notices, family)
    return Prepared(survey, catalog, Timeline(catalog, survey.processes), only)


def for_methods(prepared: Prepared, run: Run) -> Prepared:
    """Returns the recording as the method view and the flame graph read it.

    Copied stacks become call chains, and waits get their length. `prepared` is used up.
    """
    prepared = unwound(prepared, run, keeps_ips=False)
    return _with(prepared, time_waits(prepared.survey, run.scratch, run.notices))


def unwound(prepared: Prepared, run: Run, keeps_ips: bool) -> Prepared:
    """Without `keeps_ips`, a sample in an interpreter gets the address of its method."""
    survey = prepared.survey
    if not can_unwind(survey.recording) or survey.has_trace:
        return prepared
    from jitinject.samples.unwinding.stage import unwind  # most recordings do without it

    survey = unwind(
        survey, prepared.catalog, prepared.timeline, keeps_ips=keeps_ips,
        pids=prepared.only.pids if prepared.only else None,
        files=run.files, caches=run.caches, scratch=run.scratch,
        notices=run.notices, progress=run.progress, workers=run.workers,
    )  # fmt: skip
    return _with(prepared, survey)


def _with(prepared: Prepared, survey: Survey) -> Prepared:
    hand_over_processes(prepared.survey, survey)
    return replace(prepared, survey=survey)
