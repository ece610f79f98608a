"""Processes that run already: what can be had from them, and attaching to them."""

import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jitinject import runtimes
from jitinject.capture.loans import Loan, written_by
from jitinject.codemap.discovery.perf_maps import is_older
from jitinject.formats.jitdump.code import is_dump_path
from jitinject.runtimes import without_dump
from jitinject.runtimes.runtime import Launch
from jitinject.support.errors import JitinjectError, Unavailable
from jitinject.support.processes import START_TIME, executable_files, open_files, stat_field
from jitinject.support.report import Kind, Notice
from jitinject.support.source import DELETED, Source
from jitinject.support.store.files import FileLayer, Files, layer_for_run
from jitinject.support.store.roots import pid_in_container


def process_of(pid: int) -> int:
    """Takes the id of a thread, as `top -H` shows it, for that of its process."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        raise JitinjectError(f"there is no process {pid}. Check the pid.") from None
    found = re.search(rb"^Tgid:\s*(\d+)", status, re.MULTILINE)
    return int(found[1]) if found else pid


def checked(pid: int, launch: Launch) -> Launch:
    """Returns `launch` with a warning if the process will get no names."""
    mapped = executable_files(pid)
    has_map = _has_perf_map(pid)
    if not has_map:
        launch = replace(launch, warnings=(*launch.warnings, *without_dump.in_process(mapped)))
    if not (runtime := runtimes.running_in(mapped)) or runtime.attach:
        return launch
    if runtime.reader and launch.is_read:
        return launch
    if has_map or _dump_paths(pid):
        return launch
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        f"{runtime.name} (pid {pid}) writes no jitdump, and cannot be made to while it runs",
        f"Only its native code will have names. Start it again with: {runtime.switch}",
    )


def attach(pid: int, launch: Launch) -> Loan | None:
    """Switches jitdump on, where a runtime allows it and the user has not done so."""
    if not (runtime := runtimes.running_in(executable_files(pid))) or not runtime.attach:
        return None
    earlier = written_by(pid)
    loan = Loan(pid, runtime, earlier)
    if not loan.is_shared():
        loan.close()
        if _dump_paths(pid) or (earlier and runtime.detach):  # that would end the user's map too
            return None
        runtime.attach(pid, launch)
        loan = Loan(pid, runtime, written_by(pid) - earlier)
    loan.share()
    return loan


def loan_of_survivor(pid: int, dump_dir: Path) -> Loan | None:
    """For a process that the command has started. A later `record -p` can switch it on again."""
    if not (runtime := runtimes.running_in(executable_files(pid))) or not runtime.attach:
        return None
    return Loan(pid, runtime, (path for path in written_by(pid) if path.parent == dump_dir))


def flaws_of(pid: int) -> list[Notice]:
    """Returns the flaws that the dump of a process owns to."""
    flaws: list[Notice] = []
    with Files() as files:
        for path in _dump_paths(pid):
            with suppress(Unavailable):
                flaws += runtimes.flaws_of(_opened(path, pid, layer_for_run(files)), pid)
    return flaws


def _has_perf_map(pid: int) -> bool:
    """A map that is older than the process was left by an earlier one with the same pid."""
    try:
        status = os.stat(f"/proc/{pid}/root/tmp/perf-{pid_in_container(pid) or pid}.map")
    except OSError:
        return False
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return not is_older(
        status, booted + int(stat_field(pid, START_TIME) or 0) / os.sysconf("SC_CLK_TCK")
    )


def _opened(path: bytes, pid: int, files: FileLayer) -> Source:
    return files.hold(files.find(path, pid))


def _dump_paths(pid: int) -> list[bytes]:
    """Returns the dumps of a process that have not been removed.

    On a `noexec` mount none is mapped.
    """
    paths = executable_files(pid, with_removed=False)
    paths += map(os.fsencode, open_files(pid).values())
    return list(
        dict.fromkeys(one for one in paths if is_dump_path(one) and not one.endswith(DELETED))
    )
