"""Runs a rewrite and tells how it went, for the main command and for `record`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from jitinject.cli import terminal
from jitinject.cli.startup import load_numpy, workers
from jitinject.support.errors import OutOfMemory

if TYPE_CHECKING:
    from jitinject.support.report import Notice, Report


class Telling(NamedTuple):
    """How the user wants to hear of a rewrite."""

    strict: bool
    as_json: bool
    quiet: bool
    verbose: int

    def tell(self, report: "Report", is_packed: bool, told: Sequence["Notice"] = ()) -> int:
        """Returns the exit code. `record` has `told` some warnings already."""
        from jitinject.cli.summary import summary, warn

        if self.as_json:
            others = [one for one in told if all(one.kind != new.kind for new in report.warnings)]
            terminal.show_json(replace(report, warnings=(*others, *report.warnings)))
        if not self.quiet:
            terminal.tell(*summary(report, self.verbose > 0, is_packed))
        warn(report.warnings, self.verbose > 0, self.strict)
        if self.strict and not report.exact:
            terminal.complain("error", "something was skipped or guessed, which --strict forbids")
            return 1
        return 0


def rewrite(telling: Telling, input: str, output: str, **options: Any) -> int:
    """Returns the exit code."""
    load_numpy()
    from jitinject.commands.rewrite import inject

    try:
        with terminal.progress_bar(telling.quiet) as progress:
            report = inject(input, output, **options, progress=progress, workers=workers())
    except OutOfMemory as error:
        if options["low_memory"]:
            raise
        raise OutOfMemory(f"{error} Or try --low-memory.") from None
    return telling.tell(report, options["pack"])
