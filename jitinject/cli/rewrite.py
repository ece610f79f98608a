"""Runs a rewrite and tells how it went, for the main command and for `record`."""

from typing import Any

from jitinject.cli import terminal
from jitinject.cli.startup import load_numpy


def rewrite(strict: bool, as_json: bool, quiet: bool, verbose: int, **settings: Any) -> int:
    """Returns the exit code."""
    load_numpy()
    from jitinject.cli.summary import summary, warn
    from jitinject.rewrite import inject

    with terminal.progress_bar(quiet) as progress:
        report = inject(**settings, progress=progress)
    warn(report.warnings, verbose > 0)
    if as_json:
        terminal.show_json(report)
    if not quiet:
        terminal.tell(*summary(report, verbose > 0, settings["pack"]))
    if strict and not report.exact:
        terminal.complain("error", "something was skipped or guessed, which --strict forbids")
        return 1
    return 0
