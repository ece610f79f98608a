"""The rewrite: a recording and its dumps in, a recording and ELF files out."""

import os
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from pathlib import Path

from jitinject.binaries.cache import DEFAULT_SIZE, Cache
from jitinject.binaries.natives import Natives, list_and_cache
from jitinject.errors import explained
from jitinject.output import summary
from jitinject.output.destination import Destination
from jitinject.output.write import write
from jitinject.perfdata import wall_clock
from jitinject.perfdata.opening import open_input
from jitinject.perfdata.survey import Survey
from jitinject.placement import method_view, packs, per_method
from jitinject.placement.layout import Layout, SampledCode
from jitinject.placement.planner import make_plan
from jitinject.preparation import Run, for_methods, prepare
from jitinject.report import Kind, Notices, Progress, Report, no_progress
from jitinject.sampling.scan import select
from jitinject.sampling.stacks import judge_stacks
from jitinject.sampling.summed_waits import judge_sums
from jitinject.store.files import Files, layer_for_run
from jitinject.store.replacing import Output, check_not_read, check_output
from jitinject.store.scratch import scratch_files
from jitinject.symbols.functions import Readers
from jitinject.symbols.naming import MethodNaming

StrPath = str | os.PathLike[str]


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
) -> Report:
    """Writes `output`, in which viewers can name the JIT code of the recording `input`.

    The arguments are the command line's options; "-" is standard input or output. `workers` is the
    number of processes that it may fork at a time, which only a program without threads can allow.
    Raises `JitinjectError` if the job cannot be done, and then leaves an earlier output as it was.
    """
    began, input, output = time.monotonic(), os.fspath(input), os.fspath(output)
    dumps = [dumps] if isinstance(dumps, str | os.PathLike) else dumps
    given, notices = [os.fspath(dump) for dump in dumps], Notices(max_errors)
    store = Cache(cache_dir, cache_size) if cache or cache_dir else None
    with_native = bool(build_ids or all_build_ids or store)
    workers = 0 if low_memory else max(workers, 0)
    with explained(f"rewriting {input} to {output}"), ExitStack() as cleanup:
        layer = layer_for_run(files or cleanup.enter_context(Files()))
        scratch = scratch_files(Path(output).parent, cleanup)
        check_output(output, Output.RECORDING, [input])
        opened = open_input(
            input, layer, scratch, notices, progress, force=force, low_memory=low_memory
        )
        run = Run(layer, scratch, notices, progress, workers)
        prepared = prepare(opened, given, pids, run)
        check_not_read(output, [file.name for file in prepared.catalog.files])
        destination = Destination(output, elf_dir, opened.access, opened.survey.processes, cleanup)
        destination.add_kernel_files(opened.survey.recording, notices)

        if methods:
            prepared = for_methods(prepared, run)
        survey, catalog, timeline = prepared.survey, prepared.catalog, prepared.timeline
        layout = _layout(survey, pack, methods, notices)
        in_method_view = layout is method_view.place
        selections = select(
            survey, timeline, progress,
            pids=pids, with_native=with_native, by_address=in_method_view, workers=workers,
        )  # fmt: skip
        jitted = [selection for selection in selections if selection.space.layers]
        stacks = judge_stacks([(one.space, one.stacks) for one in jitted], catalog.files, notices)
        judge_sums(jitted, notices)

        naming = MethodNaming(layer, wall_clock.end_of(survey, input)) if methods else None
        readers = Readers(catalog, survey.recording, notices, naming)
        plan = make_plan(layout, SampledCode(survey, jitted, readers, all_code or survey.has_trace))

        natives = Natives()
        if with_native:
            natives = list_and_cache(selections, survey, layer, notices, store, all_build_ids)

        written = write(
            plan, survey, destination, notices, progress,
            only=prepared.only, native_ids=b"".join(natives.build_ids),
            compress=compress, workers=workers,
        )  # fmt: skip
        processes = summary.of_processes(jitted, catalog, timeline, plan)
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
        seconds=round(time.monotonic() - began, 3),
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
            "For the whole method view, record with --call-graph fp alone.",
        )
    return packs.place if pack else per_method.place
