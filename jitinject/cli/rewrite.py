"""Runs a rewrite and tells how it went, for the main command and for `record`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, TypedDict, Unpack

from jitinject.cli import terminal
from jitinject.cli.startup import load_numpy, workers
from jitinject.support.errors import OutOfMemory

if TYPE_CHECKING:
    from jitinject.commands.preparation import Prepared, Run
    from jitinject.formats.perfdata.opening import Input
    from jitinject.support.report import Notice
    from jitinject.support.store.files import Files


class RewriteOptions(TypedDict, total=False):
    """The keywords of `inject` that a command sets."""

    input: str | PathLike[str]
    output: str | PathLike[str]
    dumps: tuple[str, ...]
    elf_dir: str | None
    all_code: bool
    pack: bool
    methods: bool
    pids: tuple[int, ...]
    compress: bool
    build_ids: bool
    all_build_ids: bool
    cache: bool
    cache_dir: str | None
    cache_size: int
    max_errors: int | None
    low_memory: bool
    force: bool
    files: "Files"
    _opened: "Input | None"
    _afterwards: "Callable[[Prepared, Run], None]"


def rewrite(
    strict: bool,
    as_json: bool,
    quiet: bool,
    verbose: int,
    *,
    told: Sequence["Notice"] = (),
    advice: Mapping[str, str] | None = None,
    **options: Unpack[RewriteOptions],
) -> int:
    """Returns the exit code.

    `record` has `told` some warnings already, and has better `advice` for some kinds.
    """
    load_numpy()
    from jitinject.cli.summary import summary, warn
    from jitinject.commands.rewrite import inject

    try:
        with terminal.progress_bar(quiet) as progress:
            report = inject(**options, progress=progress, workers=workers())
    except OutOfMemory as error:
        if options["low_memory"]:
            raise
        raise OutOfMemory(f"{error} Or try --low-memory.") from None
    found = [
        replace(one, advice=(advice or {}).get(one.kind, one.advice)) for one in report.warnings
    ]
    warn(found, verbose > 0)
    if as_json:
        others = [one for one in told if all(one.kind != new.kind for new in found)]
        terminal.show_json(replace(report, warnings=(*others, *found)))
    if not quiet:
        terminal.tell(*summary(report, verbose > 0, options["pack"]))
    if strict and not report.exact:
        terminal.complain("error", "something was skipped or guessed, which --strict forbids")
        return 1
    return 0
