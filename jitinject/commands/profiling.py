"""From a recording to its profile. Start here to follow a sample to the page.

1. `preparation` opens the recording and finds its dumps, as it does for a rewrite.
2. `stacks` reads every sample once, into a tree of locations and a table of samples.
3. `symbols` gives each distinct location its frames.
4. `profile` puts the frames into the tree.
"""

import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.discovery.markers import injected_files
from jitinject.codemap.timeline.history import Timeline
from jitinject.commands.preparation import Prepared, Run, for_methods, prepare
from jitinject.formats.perfdata import wall_clock
from jitinject.formats.perfdata.copied_samples import LONGEST_CHAIN
from jitinject.formats.perfdata.kept_warnings import ROUTINE, kept_warnings
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.opening import STANDARD_STREAM, Input, open_input
from jitinject.profile.broken_chains import with_endings
from jitinject.profile.building import Builder, Tools
from jitinject.profile.profile import Profile
from jitinject.samples.scan import has_plain_chains
from jitinject.support.report import Kind, Notice, Notices, Progress, no_progress
from jitinject.support.store.atomic import Access
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.replacing import check_not_read
from jitinject.support.store.scratch import scratch_files
from jitinject.symbols.functions import Readers
from jitinject.symbols.losses import report_losses
from jitinject.symbols.naming import MethodNaming

NOT_OF_A_PROFILE = (*ROUTINE, Kind.REAL_ADDRESSES)
"""A profile merges a method's compilations itself, and says if it lacks inlined frames."""


@dataclass(frozen=True)
class ProfileReader:
    perf: str
    caches: Sequence[Path]
    files: Files
    force: bool = False
    progress: Progress = no_progress
    workers: int = 0
    output: str = STANDARD_STREAM
    """What will be written afterwards, which must not be among the files that are read."""

    def read(
        self,
        name: str,
        dumps: Sequence[str] = (),
        pids: Collection[int] = (),
    ) -> tuple[Profile, Access]:
        """Reads a raw or a rewritten recording."""
        with ExitStack() as cleanup:
            layer = layer_for_run(self.files)
            scratch = scratch_files(None, cleanup)
            run = Run(layer, scratch, Notices(), self.progress, self.workers, self.caches)
            opened = self._open(name, run)
            if not dumps and any(map(injected_files, opened.survey.processes)):
                nothing = Catalog()
                prepared = Prepared(
                    opened.survey, nothing, Timeline(nothing, opened.survey.processes), None
                )
            else:
                prepared = prepare(opened, dumps, pids, run)
                check_not_read(self.output, [file.name for file in prepared.catalog.files])
            return self.of_prepared(for_methods(prepared, run), name, run), opened.access

    def of_prepared(
        self, prepared: Prepared, name: str, run: Run, known: Sequence[Notice] = ()
    ) -> Profile:
        """Goes on from `preparation.for_methods`. `known` are warnings that were given already."""
        survey = prepared.survey
        with tempfile.TemporaryDirectory(prefix="jitinject-") as folder:
            tools = Tools(self.perf, self.caches, Path(folder))
            if has_plain_chains(survey):
                naming = MethodNaming(run.files, wall_clock.end_of(survey, name))
                readers = Readers(prepared.catalog, survey.recording, run.notices, naming)
                builder = Builder(survey, name, Path(name), tools, run)
                profile = builder.from_chains(prepared, readers)
                report_losses(readers.take_losses(), run.notices)
            else:
                file = Path(name)
                if prepared.catalog.files or name == STANDARD_STREAM:
                    file = _rewritten_for_perf(prepared, name, tools.folder, run)
                    survey = self._open(str(file), run).survey
                profile = Builder(survey, name, file, tools, run).from_perf_script()
        found = (*kept_warnings(prepared.survey.recording), *run.notices.all(), *known)
        latest = {one.kind: one for one in found}
        warnings = tuple(one for kind, one in latest.items() if kind not in NOT_OF_A_PROFILE)
        profile = replace(profile, warnings=warnings)
        is_by_pointers = 0 < profile.metadata.deepest < LONGEST_CHAIN
        is_by_pointers &= not survey.recording.events.any_has(Sample.BRANCH_STACK)
        return with_endings(profile) if is_by_pointers else profile

    def _open(self, name: str, run: Run) -> Input:
        return open_input(
            name, run.files, run.scratch, run.notices, run.progress,
            force=self.force, to_unwind=True,
        )  # fmt: skip


def _rewritten_for_perf(prepared: Prepared, name: str, folder: Path, run: Run) -> Path:
    """perf needs ELF files for the JIT code in the stacks that only it can put together."""
    from jitinject.commands.rewrite import Settings, rewrite
    from jitinject.rewriting.writing.destination import (
        Destination,  # most recordings do without these
    )

    output = str(folder / "perf.jit.data")
    settings = Settings(methods=True, pids=prepared.only.pids if prepared.only else ())
    with ExitStack() as cleanup:
        destination = Destination(output, None, Access(), prepared.survey.processes, cleanup)
        destination.add_kernel_files(prepared.survey.recording, run.notices)
        rewrite(prepared, name, output, destination, settings, run)
    return Path(output)
