"""`--pid`: which records stay."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.fields import Stamps
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.sideband import SIDE_BAND
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Mask
from jitinject.support.errors import JitinjectError
from jitinject.support.report import Kind, Notices

ABOUT_A_PROCESS = (*SIDE_BAND, Record.EXIT)
"""Their first field is that process; the trailer names whoever caused them, or nobody."""
ABOUT_THE_SYSTEM = (Record.LOST, Record.KSYMBOL, Record.BPF_EVENT, Record.CGROUP, Record.TEXT_POKE)
KERNEL = -1


class PidFilter(NamedTuple):
    pids: frozenset[int]
    family: frozenset[int]
    """With those that they were forked from, whose maps viewers copy."""

    def keep(self, window: Window, stamps: Stamps) -> Mask:
        def among(values: Array, wanted: Collection[int]) -> Mask:
            return np.isin(values, list(wanted), kind="sort")

        types = window.types
        subjects = window.view("i4").take(2 * window.starts + 2, mode="clip")
        general = (types >= Record.HEADER_ATTR) | among(types, ABOUT_THE_SYSTEM)
        own = among(stamps.pids, self.pids) | ((stamps.pids == KERNEL) & (types != Record.SAMPLE))
        described = among(subjects, {KERNEL, *self.family})
        return np.where(among(types, ABOUT_A_PROCESS), described, general | own)


def pid_filter(survey: Survey, pids: Collection[int], notices: Notices) -> PidFilter | None:
    if not pids:
        return None
    processes = [process for pid in pids for process in survey.processes.with_pid(pid)]
    unknown = ", ".join(str(pid) for pid in pids if not survey.processes.with_pid(pid))
    detail = f"{survey.recording.name} has no process with the pid {unknown}"
    advice = "`perf report --sort pid` lists those that it has."
    if not processes:
        raise JitinjectError(f"{detail}. {advice}")
    if unknown:
        notices.add(Kind.UNKNOWN_PID, detail, advice)
    family = {forebear.pid for process in processes for forebear, _ in process.lineage()}
    tids = {tid for tid, pid in survey.tids_as_pids.items() if pid in pids}
    return PidFilter(frozenset({*pids, *tids}), frozenset(family))
