"""The rewrite: a recording and its dumps in, a recording and ELF files out."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from jitinject import machines
from jitinject.codemap.binaries.cache import DEFAULT_SIZE, Cache
from jitinject.codemap.code_map import map_code
from jitinject.commands.reading import Reading, read, unwinding_for
from jitinject.formats.perfdata.opening import Input, open_input
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.layouts import packs, per_method
from jitinject.rewriting.layouts.layout import Layout, SampledCode
from jitinject.rewriting.layouts.planner import make_plan
from jitinject.rewriting.selecting.scan import select
from jitinject.rewriting.selecting.summed_waits import judge_sums
from jitinject.rewriting.viewers.hotspot_nested_modules import leave_to_binaries
from jitinject.rewriting.writing import summary
from jitinject.rewriting.writing.binaries import Natives, list_and_cache
from jitinject.rewriting.writing.destination import Destination
from jitinject.rewriting.writing.write import write
from jitinject.samples.quality import judge_stacks
from jitinject.support.errors import explained
from jitinject.support.report import Kind, Notices, Progress, Report, no_progress
from jitinject.support.run import Run
from jitinject.support.store.files import Files, layer_for_run
from jitinject.support.store.replacing import Output, check_output
from jitinject.support.store.scratch import Scratch, scratch_files
from jitinject.symbols.binaries import perfs_cache

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Settings:
    """The options of a rewrite, which are the keywords of `inject`."""

    dumps: Sequence[str] = ()
    elf_dir: StrPath | None = None
    all_code: bool = False
    pack: bool = False
    methods: bool = False
    pids: Collection[int] = ()
    compress: bool = False
    build_ids: bool = False
    all_build_ids: bool = False
    cache: bool = False
    cache_dir: StrPath | None = None
    cache_size: int = DEFAULT_SIZE
    max_errors: int | None = None
    low_memory: bool = False
    force: bool = False

    def run(self, files: Files, scratch: Scratch, progress: Progress, workers: int) -> Run:
        caches = [Cache(self.cache_dir).folder, perfs_cache()]
        workers = 0 if self.low_memory else max(workers, 0)
        return Run(
            layer_for_run(files), scratch, Notices(self.max_errors), progress, workers, caches
        )

    def open(self, name: str, run: Run) -> Input:
        unwinding = unwinding_for(self.methods)
        return open_input(name, run, unwinding, force=self.force, low_memory=self.low_memory)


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
    began = time.monotonic()
    input = os.fspath(input)
    output = os.fspath(output)
    given = [os.fspath(one) for one in ([dumps] if isinstance(dumps, str | os.PathLike) else dumps)]
    settings = Settings(
        given, elf_dir, all_code, pack, methods, pids, compress, build_ids, all_build_ids,
        cache, cache_dir, cache_size, max_errors, low_memory, force,
    )  # fmt: skip
    with explained(f"rewriting {input} to {output}"), ExitStack() as cleanup:
        scratch = scratch_files(Path(output).parent, cleanup)
        run = settings.run(files or cleanup.enter_context(Files()), scratch, progress, workers)
        check_output(output, Output.RECORDING, [input])
        opened = settings.open(input, run)
        code = map_code(opened, given, pids, run)
        destination = Destination(output, elf_dir, opened.access, code, run.notices, cleanup)
        reading = read(input, code, run, methods=methods, for_profile=False)
        report = rewrite(reading, destination, settings, run)
    return replace(report, seconds=round(time.monotonic() - began, 3))


def rewrite(reading: Reading, destination: Destination, settings: Settings, run: Run) -> Report:
    """Selects the sampled code, plans the output, and writes it."""
    code, trace, new_samples = reading.code, reading.trace, None
    if trace and (trace.is_unwound or trace.waits):
        from jitinject.rewriting.replay import replayed  # A plain rewrite starts sooner.

        code, new_samples = replayed(code, trace, keeps_ips=not settings.methods)
    survey = code.survey
    notices = run.notices
    store = (
        Cache(settings.cache_dir, settings.cache_size)
        if settings.cache or settings.cache_dir
        else None
    )
    with_native = bool(settings.build_ids or settings.all_build_ids or store)
    method_view = _method_view(survey, notices) if settings.methods else None
    timeline = code.timeline
    if not method_view:
        timeline = leave_to_binaries(timeline, survey.recording, run.files)
    selections = select(
        survey, timeline, run.progress, pids=settings.pids, with_native=with_native,
        by_address=bool(method_view), workers=run.workers,
    )  # fmt: skip
    jitted = [selection for selection in selections if selection.space.layers]
    counts = [(selection.space, selection.stacks) for selection in jitted]
    stacks = judge_stacks(counts, code.catalog.files, notices, bool(trace and trace.is_unwound))
    judge_sums(jitted, notices)

    everything = settings.all_code or survey.has_trace
    layout = method_view or (packs.place if settings.pack else per_method.place)
    plan = make_plan(layout, SampledCode(survey, jitted, reading.symbols, everything))

    natives = Natives()
    if with_native:
        list_all = settings.all_build_ids
        natives = list_and_cache(selections, survey, run.files, notices, store, list_all)

    written = write(
        plan, survey, destination, notices, run.progress, only=code.only, new_samples=new_samples,
        native_ids=b"".join(natives.build_ids), compress=settings.compress, workers=run.workers,
    )  # fmt: skip
    processes = summary.of_processes(jitted, code.catalog, timeline, plan)
    return Report(
        input=reading.name,
        output=destination.name,
        elf_dir=str(destination.elf_dir) if len(plan.files) else None,
        elf_files=len(plan.files),
        elf_bytes=written.elf_bytes,
        samples=survey.samples + (len(new_samples[0]) if new_samples else 0),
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
        read_samples=code.catalog.read_samples,
    )


def _method_view(survey: Survey, notices: Notices) -> Layout | None:
    from jitinject.rewriting.layouts import method_view

    if not (obstacle := method_view.obstacle(survey)):
        return method_view.place
    notices.add(
        Kind.REAL_ADDRESSES,
        f"{survey.recording.name} has {obstacle}, which viewers read by real addresses",
        "Methods get their stable names, but no inlined frames, and a row per compilation. "
        f"The whole method view takes call chains, or copied stacks from {machines.IN_WORDS}.",
    )
    return None
