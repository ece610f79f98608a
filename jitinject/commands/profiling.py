"""From a recording to its profile. Start here to follow a sample to the page.

1. `codemap` finds the recording's dumps, as it does for a rewrite.
2. `samples` reads every sample once, into a trace.
3. `symbols` gives each distinct location its frames.
4. `profile` puts the frames into the tree.
"""

import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitinject import machines
from jitinject.codemap.code_map import map_code, without_dumps
from jitinject.codemap.discovery.markers import injected_files
from jitinject.commands.detail import Detail
from jitinject.commands.reading import Reading, read
from jitinject.formats.perfdata.copied_samples import (
    LONGEST_CHAIN,
    Unwinding,
    machine_of,
    name_of_machine,
)
from jitinject.formats.perfdata.kept_warnings import ROUTINE, kept_warnings
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.opening import open_input
from jitinject.profile.broken_chains import with_endings
from jitinject.profile.building import Builder
from jitinject.profile.profile import Profile
from jitinject.samples.scan import can_trace
from jitinject.sources.own_code import own_native_lines
from jitinject.support.report import Kind, Notice, Notices, Progress, no_progress
from jitinject.support.run import Run
from jitinject.support.source import STANDARD_STREAM
from jitinject.support.store.atomic import Access
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.replacing import check_not_read
from jitinject.support.store.scratch import scratch_files
from jitinject.symbols.losses import report_losses

NOT_OF_A_PROFILE = (*ROUTINE, Kind.REAL_ADDRESSES)
"""A profile merges a method's compilations itself, and says if it lacks inlined frames."""


@dataclass(frozen=True)
class ProfileReader:
    caches: Sequence[Path]
    files: Files
    force: bool = False
    progress: Progress = no_progress
    workers: int = 0
    output: str = STANDARD_STREAM
    """What will be written afterwards, which must not be among the files that are read."""
    detail: Detail = field(default_factory=Detail)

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
            opened = open_input(name, run, Unwinding.ALWAYS, force=self.force)
            if not dumps and any(map(injected_files, opened.survey.processes)):
                code = without_dumps(opened.survey)
            else:
                code = map_code(opened, dumps, pids, run)
                check_not_read(self.output, [file.name for file in code.catalog.files])
            reading = read(name, code, run, methods=True, for_profile=can_trace(code.survey))
            return profile_of(reading, self.detail, run), opened.access


def profile_of(reading: Reading, detail: Detail, run: Run, known: Sequence[Notice] = ()) -> Profile:
    """Uses the reading up. `known` are further warnings for the profile to keep."""
    name, survey = reading.name, reading.code.survey
    with tempfile.TemporaryDirectory(prefix="jitinject-") as folder:
        if reading.trace and can_trace(survey):
            profile = Builder(survey, name, Path(name), Path(folder), run).from_trace(
                reading.trace, reading.code, reading.symbols, detail.with_all_lines
            )
            report_losses(reading.symbols.readers.take_losses(), run.notices)
        else:
            profile = _by_perf(reading, Path(folder), run)
    found = (*kept_warnings(survey.recording), *run.notices.all(), *known)
    latest = {one.kind: one for one in found}
    warnings = tuple(one for kind, one in latest.items() if kind not in NOT_OF_A_PROFILE)
    profile = replace(profile, warnings=warnings)
    is_by_pointers = 0 < profile.metadata.deepest < LONGEST_CHAIN
    is_by_pointers &= not survey.recording.events.any_has(Sample.BRANCH_STACK)
    profile = with_endings(profile) if is_by_pointers else profile
    own = own_native_lines(profile, detail.source_folders) if profile.setting.built else None
    return replace(profile, own_native=own) if own else profile


def _by_perf(reading: Reading, folder: Path, run: Run) -> Profile:
    """For the stacks that only perf can put together. It needs ELF files for their JIT code."""
    from jitinject.capture.perf import find_perf  # Most profiles do without these.
    from jitinject.commands.rewrite import Settings, rewrite
    from jitinject.rewriting.writing.destination import Destination

    name, code, perf = reading.name, reading.code, find_perf().path
    recording = code.survey.recording
    if recording.events.any_has(Sample.STACK_USER) and not machine_of(recording):
        run.notices.add(
            Kind.OTHER_MACHINE,
            f"jitinject cannot unwind the stacks that were copied on {name_of_machine(recording)}",
            f"It can on {machines.IN_WORDS}. These were left to perf, which needs that machine's "
            "binaries and stops at most JIT code. For callers, record with --call-graph fp, and "
            "let the runtime keep frame pointers, as -XX:+PreserveFramePointer does.",
        )
    if not (code.catalog.files or reading.trace or name == STANDARD_STREAM):
        return Builder(code.survey, name, Path(name), folder, run).from_perf_script(perf)
    file = folder / "perf.jit.data"
    with ExitStack() as cleanup:
        destination = Destination(str(file), None, Access(), code, run.notices, cleanup)
        rewrite(reading, destination, Settings(methods=True, pids=code.pids), run)
    return Builder(open_input(str(file), run).survey, name, file, folder, run).from_perf_script(
        perf
    )
