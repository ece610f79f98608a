"""The rewrite: a recording and its dumps in, a recording and ELF files out."""

import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject.codemap.binaries.cache import DEFAULT_SIZE, Cache
from jitinject.codemap.binaries.natives import Natives, list_and_cache
from jitinject.commands.preparation import Prepared, Run, for_methods, prepare, unwound
from jitinject.formats.perfdata import features, wall_clock
from jitinject.formats.perfdata.opening import Input, open_input
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.layouts import method_view, packs, per_method
from jitinject.rewriting.layouts.layout import Layout, SampledCode
from jitinject.rewriting.layouts.planner import make_plan
from jitinject.rewriting.selecting.scan import select
from jitinject.rewriting.selecting.summed_waits import judge_sums
from jitinject.rewriting.viewers.hotspot_nested_modules import leave_to_binaries
from jitinject.rewriting.writing import summary
from jitinject.rewriting.writing.destination import Destination
from jitinject.rewriting.writing.write import write
from jitinject.samples.quality import judge_stacks
from jitinject.support.errors import explained
from jitinject.support.report import Kind, Notices, Progress, Report, no_progress
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.replacing import Output, check_not_read, check_output
from jitinject.support.store.scratch import scratch_files
from jitinject.symbols.binaries import perfs_cache
from jitinject.symbols.functions import Readers
from jitinject.symbols.naming import MethodNaming

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Settings:
    """Those arguments of `inject` that say what the output is to hold."""

    all_code: bool = False
    pack: bool = False
    methods: bool = False
    pids: Collection[int] = ()
    compress: bool = False
    build_ids: bool = False
    all_build_ids: bool = False
    cache: Cache | None = None


def inject(
    input: StrPath = "perf.data",
    output: StrPath = "perf.jit.data",
    *,
    dumps: Iterable[StrPath] | StrPath = (),
    elf_dir: StrPath | None = None,
    all_code: bool = False,
    pack: bool = False,
    methods: bool = False,
    pids: Collection[int] = (),
    compress: bool = False,
    build_ids: bool = False,
    all_build_ids: bool = False,
    cache: bool = False,
    cache_dir: StrPath | None = None,
    cache_size: int = DEFAULT_SIZE,
    max_errors: int | None = None,
    low_memory: bool = False,
    force: bool = False,
    files: Files | None = None,
    progress: Progress = no_progress,
    workers: int = 0,
    _opened: Input | None = None,
    _afterwards: Callable[[Prepared, Run], None] | None = None,
) -> Report:
    """Writes `output`, in which viewers can name the JIT code of the recording `input`.

    The arguments are the command line's options; "-" is standard input or output. `workers` is the
    number of processes that it may fork at a time, which only a program without threads can allow.
    Raises `JitinjectError` if the job cannot be done, and then leaves an earlier output as it was.

    `_opened` and `_afterwards` are for `record` alone. It has opened the recording already, and
    reads its profile while the stacks are still unwound.
    """
    began = time.monotonic()
    input = os.fspath(input)
    output = os.fspath(output)
    dumps = [dumps] if isinstance(dumps, str | os.PathLike) else dumps
    store = Cache(cache_dir, cache_size) if cache or cache_dir else None
    settings = Settings(all_code, pack, methods, pids, compress, build_ids, all_build_ids, store)
    with explained(f"rewriting {input} to {output}"), ExitStack() as cleanup:
        run = Run(
            files=layer_for_run(files or cleanup.enter_context(Files())),
            scratch=scratch_files(Path(output).parent, cleanup),
            notices=Notices(max_errors),
            progress=progress,
            workers=0 if low_memory else max(workers, 0),
            caches=[Cache(cache_dir).folder, perfs_cache()],
        )
        check_output(output, Output.RECORDING, [input])
        opened = _opened or open_input(
            input, run.files, run.scratch, run.notices, progress,
            force=force, low_memory=low_memory, to_unwind=methods,
        )  # fmt: skip
        prepared = prepare(opened, [os.fspath(dump) for dump in dumps], pids, run)
        check_not_read(output, [file.name for file in prepared.catalog.files])
        destination = Destination(output, elf_dir, opened.access, opened.survey.processes, cleanup)
        destination.add_kernel_files(opened.survey.recording, run.notices)
        recording = opened.survey.recording
        if methods:
            prepared = for_methods(prepared, run)
        elif features.is_by_record(recording.features, recording.order):
            prepared = unwound(prepared, run, keeps_ips=True)
        report = rewrite(prepared, input, output, destination, settings, run)
        seconds = round(time.monotonic() - began, 3)
        if _afterwards:
            _afterwards(prepared, run)
    return replace(report, seconds=seconds)


def rewrite(
    prepared: Prepared,
    input: str,
    output: str,
    destination: Destination,
    settings: Settings,
    run: Run,
) -> Report:
    """Selects the sampled code, plans the output, and writes it."""
    survey = prepared.survey
    notices = run.notices
    store = settings.cache
    with_native = bool(settings.build_ids or settings.all_build_ids or store)
    layout = _layout(survey, settings.pack, settings.methods, notices)
    timeline = prepared.timeline
    if layout is not method_view.place:
        timeline = leave_to_binaries(timeline, survey.recording, run.files)
    selections = select(
        survey, timeline, run.progress, pids=settings.pids, with_native=with_native,
        by_address=layout is method_view.place, workers=run.workers,
    )  # fmt: skip
    jitted = [selection for selection in selections if selection.space.layers]
    counts = [(selection.space, selection.stacks) for selection in jitted]
    stacks = judge_stacks(counts, prepared.catalog.files, notices)
    judge_sums(jitted, notices)

    ended = wall_clock.end_of(survey, input)
    naming = MethodNaming(run.files, ended) if settings.methods else None
    readers = Readers(prepared.catalog, survey.recording, notices, naming)
    everything = settings.all_code or survey.has_trace
    plan = make_plan(layout, SampledCode(survey, jitted, readers, everything))

    natives = Natives()
    if with_native:
        list_all = settings.all_build_ids
        natives = list_and_cache(selections, survey, run.files, notices, store, list_all)

    written = write(
        plan, survey, destination, notices, run.progress, only=prepared.only,
        native_ids=b"".join(natives.build_ids), compress=settings.compress, workers=run.workers,
    )  # fmt: skip
    processes = summary.of_processes(jitted, prepared.catalog, timeline, plan)
    return Report(
        input=input,
        output=output,
        elf_dir=str(destination.elf_dir) if len(plan.files) else None,
        elf_files=len(plan.files),
        elf_bytes=written.elf_bytes,
        samples=survey.samples,
        jit_samples=sum(process.jit_samples for process in processes),
        named_samples=sum(process.named_samples for process in processes),
        late_samples=sum(selection.late_samples for selection in jitted),
        build_ids_added=len(natives.build_ids),
        cache_dir=str(store.folder) if store else None,
        cached_binaries=natives.cached,
        processes=processes,
        warnings=notices.all(),
        seconds=0,
        method_view=plan.redirects is not None,
        longest_chain=written.longest_chain,
        jit_stack_samples=None if stacks.unknown else stacks.with_jit_frame,
        copied_stacks=stacks.copied,
        only_cached_binaries=natives.only_cached,
    )


def _layout(survey: Survey, pack: bool, methods: bool, notices: Notices) -> Layout:
    if methods:
        if not (obstacle := method_view.obstacle(survey)):
            return method_view.place
        notices.add(
            Kind.REAL_ADDRESSES,
            f"{survey.recording.name} has {obstacle}, which viewers read by real addresses",
            "Methods get their stable names, but no inlined frames, and a row per compilation. "
            "The whole method view takes call chains, or copied stacks from x86-64.",
        )
    return packs.place if pack else per_method.place
