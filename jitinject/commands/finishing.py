"""What `record` makes of a recording: the rewrite and the page, from one reading.

Either may fail without costing the other.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from jitinject.codemap.code_map import map_code
from jitinject.commands.detail import Detail
from jitinject.commands.reading import Reading, read
from jitinject.commands.rewrite import Settings, rewrite
from jitinject.formats.perfdata.opening import Input
from jitinject.rewriting.writing.destination import Destination
from jitinject.support.errors import JitinjectError, explained
from jitinject.support.report import Notice, Notices, Report
from jitinject.support.run import Run
from jitinject.support.store.atomic import Access
from jitinject.support.store.replacing import Output, check_output

if TYPE_CHECKING:
    from jitinject.commands.flamegraph import Outcome

T = TypeVar("T")


class Outputs(NamedTuple):
    rewritten: Path
    page: Path | None
    detail: Detail


class Finished(NamedTuple):
    report: Report | JitinjectError
    page: "Outcome | JitinjectError | None"


def finish(
    name: str, opened: Input, outputs: Outputs, settings: Settings, told: Sequence[Notice], run: Run
) -> Finished:
    """`told` are the warnings that the user had before the recording. The page keeps them too."""
    began = time.monotonic()
    with explained(f"reading {name}"):
        code = map_code(opened, settings.dumps, settings.pids, run)
        reading = read(name, code, run, methods=settings.methods, for_profile=bool(outputs.page))

    def rewritten() -> Report:
        output = str(outputs.rewritten)
        check_output(output, Output.RECORDING, [name])
        with ExitStack() as cleanup:
            destination = Destination(
                output, settings.elf_dir, opened.access, code, run.notices, cleanup
            )
            report = rewrite(reading, destination, settings, run)
        return replace(report, seconds=round(time.monotonic() - began, 3))

    report = _attempted(f"rewriting {name} to {outputs.rewritten}", rewritten)
    if not (page := outputs.page):
        return Finished(report, None)
    drawn = _attempted(
        f"drawing {name}", lambda: _drawn(reading, page, outputs.detail, opened.access, told, run)
    )
    return Finished(report, drawn)


def _drawn(
    reading: Reading, page: Path, detail: Detail, access: Access, told: Sequence[Notice], run: Run
) -> "Outcome":
    from jitinject.commands.flamegraph import (
        draw,
        with_listings,
    )  # Without a page, `record` ends sooner.
    from jitinject.commands.profiling import profile_of
    from jitinject.profile.selection import Choice, selected

    began = time.monotonic()
    known = (*told, *run.notices.all())
    profile = profile_of(reading, detail, replace(run, notices=Notices()), known)
    study = with_listings(selected([profile], [], Choice()), detail, run.files)
    return draw(study, str(page), access, began, with_overview=True, workers=run.workers)


def _attempted(doing: str, work: Callable[[], T]) -> T | JitinjectError:
    try:
        with explained(doing):
            return work()
    except JitinjectError as error:
        return error
