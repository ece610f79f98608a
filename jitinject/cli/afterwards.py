"""What `jitinject record` does once perf has ended: it rewrites, draws and advises."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jitinject.cli import hottest, terminal
from jitinject.cli.rewrite import Telling
from jitinject.cli.startup import workers
from jitinject.support.errors import JitinjectError, explained

if TYPE_CHECKING:
    from jitinject.capture.leftovers import Leftover
    from jitinject.commands.finishing import Outputs
    from jitinject.commands.rewrite import Settings
    from jitinject.formats.perfdata.opening import Input
    from jitinject.support.report import Notice, Report
    from jitinject.support.store.files import Files

FOLDERS_LISTED = 3


@dataclass(frozen=True)
class Afterwards:
    """What is done with each recording that perf wrote. One that fails does not cost the others."""

    settings: "Settings"
    telling: Telling
    told: Sequence["Notice"]
    """The warnings that the user had before the recording."""
    files: "Files"

    def finish(
        self, recording: Path, read: "tuple[Input, Sequence[Notice]] | None", outputs: "Outputs"
    ) -> int:
        """Rewrites and draws a recording. Returns the exit code for a command that succeeded."""
        from jitinject.cli.summary import warn
        from jitinject.commands.finishing import finish
        from jitinject.support.store.scratch import scratch_files

        name = str(recording)
        try:
            with (
                explained(f"reading {name}"),
                ExitStack() as cleanup,
                terminal.progress_bar(self.telling.quiet) as progress,
            ):
                scratch = scratch_files(recording.parent, cleanup)
                run = self.settings.run(self.files, scratch, progress, workers())
                opened, warnings = read or (self.settings.open(name, run), ())
                run.notices.extend(warnings)
                report, page = finish(name, opened, outputs, self.settings, self.told, run)
        except JitinjectError as error:
            report, page = error, None
        if isinstance(page, JitinjectError):
            code = self._tell_of_rewrite(report)
            terminal.complain("warning", f"{outputs.page} was not drawn: {page}")
            return code or int(self.telling.strict)
        if page and page.overview and not self.telling.quiet:
            terminal.tell(*hottest.summary(page.drawn, page.overview))
        code = self._tell_of_rewrite(report)
        given = () if isinstance(report, JitinjectError) else report.warnings
        kinds = {one.kind for one in (*self.told, *given)}
        untold = (one for one in (page.drawn.warnings if page else ()) if one.kind not in kinds)
        warn(untold, self.telling.verbose > 0)
        return code

    def _tell_of_rewrite(self, report: "Report | JitinjectError") -> int:
        if isinstance(report, JitinjectError):
            terminal.complain("error", str(report))
            return 1
        advice = better_advice(self.told)
        found = [replace(one, advice=advice.get(one.kind, one.advice)) for one in report.warnings]
        return self.telling.tell(
            replace(report, warnings=tuple(found)), self.settings.pack, self.told
        )


def where_they_are(leftovers: Sequence["Leftover"], recording: Path) -> Iterator[str]:
    from jitinject.support.store.places import TIDY

    folders = sorted({str(leftover.path.parent) for leftover in leftovers})
    if not folders:
        return
    size = terminal.size_text(sum(leftover.size for leftover in leftovers))
    places = ", ".join(folders[:FOLDERS_LISTED])
    if len(folders) > FOLDERS_LISTED:
        places += f" and {len(folders) - FOLDERS_LISTED:,} more"
    line = f"Dumps and perf maps: {terminal.counted(len(leftovers), 'file')}, {size}, in {places}"
    is_tidy = folders == [str(recording.absolute()) + TIDY]
    yield line if is_tidy else f"{line}; those that are still being written stay where they are"


def better_advice(told: Sequence["Notice"]) -> dict[str, str]:
    """Returns better advice, by kind of warning, where a rewrite's would be to use `record`."""
    from jitinject.support.report import Kind

    foreseen = next((one.advice for one in told if one.kind == Kind.NOT_SWITCHED_ON), None)
    return {
        Kind.MISSING_CALLERS: "Its functions' shares are wrong. Record again without -g.",
        Kind.NO_MARKER: foreseen
        or "Either no JIT ran, or its runtime is too old, was running "
        "already, or did not get the environment, which holds the switches.",
    }
