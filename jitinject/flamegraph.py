"""The flame graph: a recording in, one page or folded stacks out."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from jitinject.binaries.cache import Cache
from jitinject.capture.perf import find_perf
from jitinject.errors import explained
from jitinject.output.destination import STANDARD_OUTPUT
from jitinject.perfdata.opening import STANDARD_STREAM
from jitinject.profile import selection
from jitinject.profile.gaps import with_gaps
from jitinject.profile.sums import Sums
from jitinject.profiling import ProfileReader
from jitinject.report import Notice, Progress, no_progress
from jitinject.reporters import reporter_for, summary
from jitinject.reporters.summary import Change, HotMethod
from jitinject.store.atomic import Access, StagedFile
from jitinject.store.files import Files
from jitinject.store.replacing import Output, check_output
from jitinject.symbols.binaries import perfs_cache


@dataclass(frozen=True)
class Drawn:
    """The outcome of `flamegraph()`. The field names are the keys of `--json`."""

    input: str
    base: str | None
    output: str
    event: str
    """The one that the figures below are of, and that the page shows first."""
    samples: int
    weight: int
    methods: tuple[HotMethod, ...]
    changes: tuple[Change, ...]
    warnings: tuple[Notice, ...]
    base_warnings: tuple[Notice, ...]
    seconds: float


def flamegraph(
    input: str,
    output: str,
    *,
    base: str | None = None,
    pids: Collection[int] = (),
    event: str | None = None,
    dumps: Sequence[str] = (),
    cache_dir: str | None = None,
    force: bool = False,
    warnings: Sequence[Notice] = (),
    progress: Progress = no_progress,
    workers: int = 0,
) -> Drawn:
    """An `output` of "-" or `*.folded` gets folded stacks.

    `pids` and `dumps` are those of `input`, and `warnings` what its recorder knows of it.
    """
    began = time.monotonic()
    with explained(f"drawing {input} as {output}"), Files() as files:
        caches = [Cache(cache_dir).folder, perfs_cache()]
        reader = ProfileReader(find_perf().path, caches, files, force, progress, workers, output)
        if output != STANDARD_STREAM:
            check_output(output, Output.PROFILE, [input, *dumps, *([base] if base else [])])

        profile, access = reader.read(input, dumps, pids, warnings)
        if pids:
            profile = selection.of_processes(profile, pids)
        if event:
            profile = selection.of_event(profile, event)
        profile, before = with_gaps(profile), None
        events = profile.sampled_events()

        if base:
            before, base_access = reader.read(base)
            before = with_gaps(selection.comparable(before, profile, by_process=bool(pids)))
            events = [name for name in events if name in before.sampled_events()]
            access = access if access == base_access else Access()

        event = events[0]
        _write(output, reporter_for(output)(profile, before, event), access)
    sums = Sums(profile, event)
    base_sums = Sums(before, event) if before else None
    return Drawn(
        input=input,
        base=base,
        output=output,
        event=event,
        samples=sums.samples,
        weight=sums.weight,
        methods=summary.hottest(sums, base_sums),
        changes=summary.changes(sums, base_sums) if base_sums else (),
        warnings=profile.warnings,
        base_warnings=before.warnings if before else (),
        seconds=round(time.monotonic() - began, 3),
    )


def _write(output: str, parts: Iterable[bytes], access: Access) -> None:
    if output == STANDARD_STREAM:
        with open(STANDARD_OUTPUT, "wb", closefd=False) as stream:
            stream.writelines(parts)
        return
    with closing(StagedFile(Path(output), access)) as staged:
        with open(staged.fd, "wb", closefd=False) as stream:
            stream.writelines(parts)
        staged.commit()
