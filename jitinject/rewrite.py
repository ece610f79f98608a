"""The rewrite: a recording and its dumps in, a recording and ELF files out."""

import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

from jitinject.binaries import natives as binaries
from jitinject.binaries.cache import DEFAULT_SIZE, Cache
from jitinject.discovery.catalog import gather
from jitinject.errors import explained
from jitinject.output import summary
from jitinject.output.destination import Output, refuse_to_replace
from jitinject.output.elf_files import ImageWriter
from jitinject.output.pid_filter import pid_filter
from jitinject.perfdata.opening import Input, Run, open_input
from jitinject.perfdata.splice import Edits, splice
from jitinject.perfdata.writer import Writer
from jitinject.placement import planner as planning
from jitinject.report import Notices, Progress, Report, no_progress
from jitinject.sampling.scan import select
from jitinject.store.files import Files, layer_for_run
from jitinject.workers import from_a_fork, meanwhile

StrPath = str | os.PathLike[str]

FORK_PAYS = 500
"""From so many functions on."""


def inject(
    input: StrPath = "perf.data",
    output: StrPath = "perf.jit.data",
    *,
    dumps: Iterable[StrPath] = (),
    elf_dir: StrPath | None = None,
    all_code: bool = False,
    pack: bool = False,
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
) -> Report:
    """Writes `output`, in which viewers can name the JIT code of the recording `input`.

    The arguments are the command line's options; "-" is standard input or output. Raises
    `JitinjectError` if the job cannot be done, and then leaves an earlier output as it was.
    """
    began, input, output = time.monotonic(), os.fspath(input), os.fspath(output)
    given, notices = [os.fspath(dump) for dump in dumps], Notices(max_errors)
    store = Cache(cache_dir, cache_size) if cache or cache_dir else None
    wants_natives = bool(build_ids or all_build_ids or store)
    with explained(f"rewriting {input} to {output}"), ExitStack() as cleanup:
        layer = layer_for_run(files or cleanup.enter_context(Files()))
        run = Run(layer, notices, progress, cleanup, force, low_memory, Path(output).parent)
        refuse_to_replace(output, [input])
        source = open_input(input, run)
        only = pid_filter(source, pids, notices)
        catalog = gather(source, given, run, only.family if only else ())
        refuse_to_replace(output, [file.name for file in catalog.files])
        destination = Output(output, Path(elf_dir) if elf_dir else None, source, run)

        selections = select(source, catalog, run, pids, with_native=wants_natives)
        jitted = [selection for selection in selections if selection.space.layers]
        plan = planning.make_plan(jitted, catalog, source, all_code, pack)
        trimmed = planning.trim(jitted, plan)
        natives = binaries.Natives()
        if wants_natives:
            natives = binaries.handle_natives(selections, all_build_ids, source, run, store)

        images = ImageWriter(plan, catalog, source, destination)
        edits = partial(planning.edits_for, source, jitted, images, trimmed, only)
        _write(source, images, edits, b"".join(natives.build_ids), compress, run)
        processes = summary.of_processes(jitted, catalog, plan, trimmed)
    return Report(
        input=input,
        output=output,
        elf_dir=str(destination.elf_dir) if len(plan) else None,
        elf_files=len(plan),
        elf_bytes=images.size,
        samples=source.survey.samples,
        jit_samples=sum(process.jit_samples for process in processes),
        named_samples=sum(process.named_samples for process in processes),
        late_samples=sum(selection.late_samples for selection in jitted),
        build_ids_added=len(natives.build_ids),
        cache_dir=str(store.folder) if store else None,
        cached_binaries=natives.cached,
        processes=processes,
        warnings=notices.all(),
        seconds=round(time.monotonic() - began, 3),
    )


def _write(
    source: Input,
    images: ImageWriter,
    edits: Callable[[], Edits],
    native_ids: bytes,
    compress: bool,
    run: Run,
) -> None:
    """Writes the ELF files and the recording: at the same time, where neither needs the other."""
    output = images.output
    writer = Writer(output.fd, source.recording, output.is_pipe, compress)
    pieces = partial(splice, source.survey)
    worth_a_fork = run.in_parallel and len(images.plan.members) > FORK_PAYS
    with (from_a_fork if worth_a_fork else nullcontext)(images.build()) as batches:
        if output.is_pipe:  # its reader wants the files, and their ids, before the first sample
            images.write(batches, run)
            output.commit()
            writer.open(images.build_ids + native_ids)
            writer.write(pieces(edits(), run.progress))
            return
        writer.open()
        if images.makes_mirrors or not run.in_parallel:
            images.write(batches, run)
            writer.write(pieces(edits(), run.progress))
        else:
            with meanwhile(pieces(edits()), writer.write):
                images.write(batches, run)
    writer.close(images.build_ids + native_ids)
    output.commit()
