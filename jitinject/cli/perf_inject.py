"""What becomes of a command line that was written for perf inject."""

import os
import stat
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from jitinject.cli.options import together

AFTER = "Run jitinject first, and perf inject {} on its output."
ONLY_AFTER = AFTER + " The other way round, no JIT code would get a name."
BEFORE = "Run perf inject {} first, and jitinject on its output."

NOT_OURS = {
    "--mmap2-buildids -B": ONLY_AFTER,
    "--mmap2-buildid-all": AFTER,
    "--aslr": ONLY_AFTER,
    "--itrace": AFTER,
    "--strip": AFTER,
    "--sched-stat -s": AFTER,
    "--convert-callchain": AFTER,
    "--unwind-style": AFTER,
    "--known-build-ids": AFTER,
    "--vmlinux -k": AFTER,
    "--kallsyms": AFTER,
    "--guest-data": AFTER,
    "--guestmount": AFTER,
    "--vm-time-correlation": BEFORE,
}
"""perf inject's other jobs, with the order in which the two programs must then run."""


def _refuse(advice: str, context: click.Context, option: click.Parameter, value: Any) -> None:
    if value is not None and not context.resilient_parsing:
        names = " or ".join(option.opts)
        raise click.ClickException(f"{names} is perf inject's job. {advice.format(option.opts[0])}")


def _refused(names: str, advice: str) -> Callable[[Any], Any]:
    """An option that is refused with or without a value."""
    return click.option(
        *names.split(), is_flag=False, flag_value="", default=None, hidden=True,
        expose_value=False, is_eager=True, callback=partial(_refuse, advice),
    )  # fmt: skip


other_options = together(
    click.option("--ignore-vmlinux", is_flag=True, hidden=True, expose_value=False),  # we read none
    *(_refused(names, advice) for names, advice in NOT_OURS.items()),
)


def is_fed() -> bool:
    """Whether standard input is a pipe, or a file that holds a recording. It never waits."""
    from jitinject.formats.perfdata.layouts import MAGICS

    try:
        mode = os.fstat(0).st_mode
        if stat.S_ISREG(mode):
            return os.pread(0, 8, 0) in MAGICS
    except OSError:  # it is closed, or not for reading
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
