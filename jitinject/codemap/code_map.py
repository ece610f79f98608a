"""Finds out which code lay where in a recording's processes, and when."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from jitinject.codemap.discovery.catalog import Catalog, discover
from jitinject.codemap.timeline.history import Timeline
from jitinject.formats.perfdata.opening import Input
from jitinject.formats.perfdata.pid_filter import PidFilter, pid_filter
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.run import Run


@dataclass(frozen=True)
class CodeMap:
    """A recording with all that is known about its code."""

    survey: Survey
    catalog: Catalog
    timeline: Timeline
    only: PidFilter | None = None
    """The processes that `--pid` asks for."""

    @property
    def pids(self) -> Collection[int]:
        """Empty if all processes are wanted."""
        return self.only.pids if self.only else ()


def map_code(opened: Input, dumps: Sequence[str], pids: Collection[int], run: Run) -> CodeMap:
    """Finds the dumps of a recording. `dumps` are the values of `--dump`."""
    survey = opened.survey
    only = pid_filter(survey, pids, run.notices)
    family = only.family if only else ()
    catalog = discover(survey, dumps, opened.folder, run.files, run.notices, family)
    return CodeMap(survey, catalog, Timeline(catalog, survey.processes), only)


def without_dumps(survey: Survey) -> CodeMap:
    """For a recording that maps all its JIT code as ELF files."""
    nothing = Catalog()
    return CodeMap(survey, nothing, Timeline(nothing, survey.processes))
