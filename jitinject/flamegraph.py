"""The flame graph: a recording in, one page or folded stacks out."""

import tempfile
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject.binaries.cache import Cache
from jitinject.capture.perf import find_perf
from jitinject.discovery.markers import injected_files
from jitinject.errors import explained
from jitinject.output.destination import STANDARD_OUTPUT, refuse_to_replace
from jitinject.perfdata.kept_warnings import ROUTINE, kept_warnings
from jitinject.perfdata.opening import STANDARD_STREAM, Input, open_input
from jitinject.report import Kind, Notice, Notices, Progress, no_progress
from jitinject.reporters.folded import folded
from jitinject.reporters.page import page
from jitinject.rewrite import inject
from jitinject.stacks import choice
from jitinject.stacks.binaries import perfs_cache
from jitinject.stacks.gaps import with_gaps
from jitinject.stacks.hottest import Change, HotMethod, Shares
from jitinject.stacks.profile import Profile
from jitinject.stacks.reading import read_profile
from jitinject.store.atomic import Access, StagedFile
from jitinject.store.files import Files, layer_for_run
from jitinject.store.scratch import scratch_files

NOT_OF_A_PAGE = (*ROUTINE, Kind.REAL_ADDRESSES)
"""A page merges a method's compilations itself, and says if it lacks inlined frames."""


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
        reader = Reader(find_perf().path, caches, files, force, progress, workers)
        if output != STANDARD_STREAM:
            refuse_to_replace(output, [input, *dumps, *([base] if base else [])])

        profile, access = reader.read(input, dumps, pids, warnings)
        if pids:
            profile = choice.of_processes(profile, pids)
        if event:
            profile = choice.of_event(profile, event)
        profile, before = with_gaps(profile), None
        events = profile.sampled_events()

        if base:
            before, base_access = reader.read(base)
            before = with_gaps(choice.comparable(before, profile, by_process=bool(pids)))
            events = [name for name in events if name in before.sampled_events()]
            access = access if access == base_access else Access()

        event = events[0]
        if output == STANDARD_STREAM or output.endswith(".folded"):
            _write(output, folded(profile, before, event), access)
        else:
            _write(output, [page([profile, before] if before else [profile], event)], access)

    shares, base_shares = Shares(profile, event), Shares(before, event) if before else None
    return Drawn(
        input=input,
        base=base,
        output=output,
        event=event,
        samples=int(profile.tallies_of(event).samples.sum()),
        weight=int(profile.tallies_of(event).weight.sum()),
        methods=shares.hottest(base_shares),
        changes=shares.changes(base_shares) if base_shares else (),
        warnings=profile.warnings,
        base_warnings=before.warnings if before else (),
        seconds=round(time.monotonic() - began, 3),
    )


@dataclass(frozen=True)
class Reader:
    """Reads a recording's profile. A raw one is first rewritten, into a temporary folder."""

    perf: str
    caches: Sequence[Path]
    files: Files
    force: bool = False
    progress: Progress = no_progress
    workers: int = 0

    def read(
        self,
        name: str,
        dumps: Sequence[str] = (),
        pids: Collection[int] = (),
        known: Sequence[Notice] = (),
    ) -> tuple[Profile, Access]:
        with tempfile.TemporaryDirectory(prefix="jitinject-") as temporary, ExitStack() as cleanup:
            folder, file, notices = Path(temporary), Path(name), Notices()
            source = None if name == STANDARD_STREAM else self._open(file, notices, cleanup)
            if source and not dumps and any(map(injected_files, source.survey.processes)):
                found = notices.all()
            else:
                file = folder / "perf.jit.data"
                found = inject(
                    name, file, methods=True, dumps=dumps, pids=pids, force=self.force,
                    files=self.files, progress=self.progress, workers=self.workers,
                ).warnings  # fmt: skip
                source = self._open(file, notices, cleanup)
            profile = read_profile(
                source.survey, "standard input" if name == STANDARD_STREAM else name, file,
                self.perf, self.caches, layer_for_run(self.files), folder,
                self.progress, self.workers,
            )  # fmt: skip
        latest = {
            one.kind: one for one in (*known, *kept_warnings(source.survey.recording), *found)
        }
        warnings = tuple(one for kind, one in latest.items() if kind not in NOT_OF_A_PAGE)
        return replace(profile, warnings=warnings), source.access

    def _open(self, file: Path, notices: Notices, cleanup: ExitStack) -> Input:
        layer, scratch = layer_for_run(self.files), scratch_files(None, cleanup)
        return open_input(str(file), layer, scratch, notices, self.progress, force=self.force)


def _write(output: str, parts: Iterable[bytes], access: Access) -> None:
    if output == STANDARD_STREAM:
        with open(STANDARD_OUTPUT, "wb", closefd=False) as stream:
            stream.writelines(parts)
        return
    with closing(StagedFile(Path(output), access)) as staged:
        with open(staged.fd, "wb", closefd=False) as stream:
            stream.writelines(parts)
        staged.commit()
