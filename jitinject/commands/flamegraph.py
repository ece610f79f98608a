"""The flame graph: recordings in, and one page or folded stacks out, with a summary."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from jitinject.codemap.binaries.cache import Cache
from jitinject.commands.detail import Detail
from jitinject.commands.profiling import ProfileReader
from jitinject.outputs import reporter_for
from jitinject.outputs.summary import Change, HotLine, HotMethod, Overview, Summary
from jitinject.profile.comparing.comparison import Comparison, compare
from jitinject.profile.jit_findings import Finding
from jitinject.profile.pools import idle_pools, idle_seconds
from jitinject.profile.selection import Choice, selected
from jitinject.profile.study import FrameChoice, Study
from jitinject.profile.waiters import Waiter, waiters_of
from jitinject.support.errors import JitinjectError, explained
from jitinject.support.heap import give_back_free_memory
from jitinject.support.report import Kind, Notice, Progress, no_progress, notice
from jitinject.support.source import STANDARD_STREAM
from jitinject.support.store.atomic import Access, StagedFile
from jitinject.support.store.files import FileLayer, Files, layer_for_run
from jitinject.support.store.replacing import STANDARD_OUTPUT, Output, check_output
from jitinject.support.workers import meanwhile
from jitinject.symbols.binaries import perfs_cache


@dataclass(frozen=True)
class Drawn:
    """The figures of an output. The field names are the keys of `--json`."""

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
    inputs: tuple[str, ...]
    bases: tuple[str, ...]
    frames: str
    """Those that `methods`, `changes` and `lines` are of."""
    lines: tuple[HotLine, ...]
    findings: tuple[Finding, ...]
    comparison: Comparison | None
    waits: tuple[Waiter, ...]
    idle_threads: dict[str, int]
    """By pool, the threads of a recording with waits that the figures above leave out."""
    idle_seconds: float
    """They also leave out this time, in which the pools that worked waited for work."""


class Outcome(NamedTuple):
    drawn: Drawn
    overview: Overview | None
    """None unless it was asked for."""
    study: Study


def flamegraph(
    inputs: Sequence[str],
    output: str,
    *,
    bases: Sequence[str] = (),
    pids: Collection[int] = (),
    event: str | None = None,
    time_range: tuple[float, float] | None = None,
    frames: str | None = None,
    fail_above: float | None = None,
    with_overview: bool = False,
    source: bool = False,
    source_dirs: Sequence[str] = (),
    dumps: Sequence[str] = (),
    cache_dir: str | None = None,
    symfs: str | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    workers: int = 0,
) -> Outcome:
    """Reads the recordings and writes `output`. `pids` and `dumps` are those of the inputs."""
    began = time.monotonic()
    with explained(f"drawing {inputs[0]} as {output}"), Files() as files:
        caches = [Cache(cache_dir).folder, perfs_cache()]
        detail = Detail.of(source, source_dirs, frames)
        reader = ProfileReader(caches, files, force, progress, workers, output, detail)
        if symfs:
            reader = _with_symfs(reader, Path(symfs).absolute())
        if output != STANDARD_STREAM:
            check_output(output, Output.PROFILE, [*inputs, *dumps, *bases])
        read = [reader.read(name, dumps, pids) for name in inputs]
        read += [reader.read(name) for name in bases]
        profiles, accesses = zip(*read, strict=True)
        choice = Choice(pids, event, time_range, FrameChoice(frames) if frames else None)
        study = selected(profiles[: len(inputs)], profiles[len(inputs) :], choice)
        study = with_listings(study, detail, layer_for_run(files))
    access = accesses[0] if len(set(accesses)) == 1 else Access()
    return draw(
        study, output, access, began,
        fail_above=fail_above, with_overview=with_overview, workers=workers,
    )  # fmt: skip


def _with_symfs(reader: ProfileReader, folder: Path) -> ProfileReader:
    """As for perf, the folder has binaries by their paths, and its `.debug` by their build ids."""
    if not folder.is_dir():
        raise JitinjectError(
            f"--symfs {folder} is not a folder. Name the `root` of an unpacked archive."
        )
    layer_for_run(reader.files).symfs = bytes(folder)
    return replace(reader, caches=[folder / ".debug", *reader.caches])


def with_listings(study: Study, detail: Detail, files: FileLayer) -> Study:
    if not detail.with_source:
        return study
    from jitinject.sources.listings import listings_of

    return replace(study, listings=listings_of(study.inputs[0], detail.source_folders, files))


def draw(
    study: Study,
    output: str,
    access: Access,
    began: float,
    *,
    fail_above: float | None = None,
    with_overview: bool = False,
    workers: int = 0,
) -> Outcome:
    """Writes the output, and sums it up. `began` is when the work began, by `time.monotonic`."""
    with explained(f"writing {output}"):
        findings = study.findings[0]  # First, since the output and the summary both need them.
        with _writing(output, reporter_for(output).encode(study), access, workers):
            drawn = _summed_up(study, output, findings, fail_above)
            overview = Overview.of(study) if with_overview else None
    return Outcome(replace(drawn, seconds=round(time.monotonic() - began, 3)), overview, study)


def _summed_up(
    study: Study, output: str, findings: tuple[Finding, ...], fail_above: float | None
) -> Drawn:
    summary = Summary(study, study.frames_for_programs)
    comparison = compare(study, study.frames_for_people, fail_above) if study.bases else None
    sums = study.sums(study.frames_for_programs)[: len(study.inputs)]
    inputs = tuple(run.metadata.path for run in study.inputs)
    bases = tuple(run.metadata.path for run in study.bases)
    warnings = _once_each(one for run in study.inputs for one in run.warnings)
    return Drawn(
        input=inputs[0],
        base=bases[0] if bases else None,
        output=output,
        event=study.event,
        samples=sum(one.samples for one in sums),
        weight=sum(one.weight for one in sums),
        methods=summary.hottest(),
        changes=summary.changes(),
        warnings=(*warnings, *_too_few_samples(comparison)),
        base_warnings=_once_each(one for run in study.bases for one in run.warnings),
        inputs=inputs,
        bases=bases,
        frames=study.frames_for_programs,
        lines=summary.hot_lines(),
        findings=findings,
        comparison=comparison,
        waits=waiters_of(study.inputs, study.event),
        idle_threads=idle_pools(study.inputs[0]),
        idle_seconds=idle_seconds(study.inputs[0], study.event),
        seconds=0,
    )


def _once_each(warnings: Iterable[Notice]) -> tuple[Notice, ...]:
    first_of_kind: dict[str, Notice] = {}
    for one in warnings:
        first_of_kind.setdefault(one.kind, one)
    return tuple(first_of_kind.values())


def _too_few_samples(comparison: Comparison | None) -> tuple[Notice, ...]:
    if not comparison or comparison.fail_above is None:
        return ()
    if comparison.smallest_visible <= comparison.fail_above:
        return ()
    detail = (
        f"there are too few samples or runs to see every growth of {comparison.fail_above:g} "
        f"points: a large method must grow by {comparison.smallest_visible:.1f} to stand out"
    )
    advice = "Record for longer. Or give -i and --diff several times, each with a run of its own."
    return (notice(Kind.TOO_FEW_SAMPLES, detail, advice),)


@contextmanager
def _writing(output: str, parts: Iterable[bytes], access: Access, workers: int) -> Iterator[None]:
    """Writes the output when the block has ended, or meanwhile. A file appears only then."""
    if output == STANDARD_STREAM:  # A thread that waits for a pipe could not be interrupted.
        yield
        with open(STANDARD_OUTPUT, "wb", closefd=False) as stream:
            stream.writelines(parts)
        return
    with closing(StagedFile(Path(output), access)) as staged:
        with open(staged.fd, "wb", closefd=False) as stream:
            if workers:
                give_back_free_memory()  # A thread has a heap of its own.
                with meanwhile(parts, stream.writelines):
                    yield
            else:
                yield
                stream.writelines(parts)
        staged.commit()
