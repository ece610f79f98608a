"""Writes the ELF files and the recording: at the same time, where neither needs the other."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from jitinject.formats.perfdata.kept_warnings import keeping
from jitinject.formats.perfdata.new_mappings import MappingEncoder
from jitinject.formats.perfdata.notes import with_notes_at_the_host
from jitinject.formats.perfdata.pid_filter import PidFilter
from jitinject.formats.perfdata.splice import Edits, NewRecords, splice
from jitinject.formats.perfdata.survey import Survey
from jitinject.formats.perfdata.walk import Window
from jitinject.formats.perfdata.writer import Writer
from jitinject.rewriting.layouts.planner import Plan
from jitinject.rewriting.writing import elf_files
from jitinject.rewriting.writing.destination import Destination
from jitinject.rewriting.writing.samples import SampleRewriter
from jitinject.support.arrays import Array
from jitinject.support.report import Kind, Notices, Progress
from jitinject.support.workers import in_forks, meanwhile

BATCHES_FOR_A_WORKER = 3
"""Fewer do not pay for the fork."""


class Written(NamedTuple):
    elf_bytes: int
    longest_chain: int


def write(
    plan: Plan,
    survey: Survey,
    destination: Destination,
    notices: Notices,
    progress: Progress,
    *,
    only: PidFilter | None,
    new_samples: NewRecords | None,
    native_ids: bytes,
    compress: bool,
    workers: int,
) -> Written:
    """`native_ids` are further entries for the build ids."""
    samples = SampleRewriter(plan.redirects, survey) if plan.redirects else None
    writer = Writer(destination.fd, survey.recording, destination.is_pipe, compress)
    build = partial(elf_files.build, plan, destination.prefix, survey.recording.order)
    numbers = plan.files.batches()
    with ExitStack() as helpers:
        rewritten = helpers.enter_context(samples.windows(workers)) if samples else None
        edits = _edits(plan, survey, destination.prefix, only, rewritten)
        if new_samples:
            edits = edits.adding(*new_samples)
        forks = min(workers, len(numbers) // BATCHES_FOR_A_WORKER)
        batches = helpers.enter_context(in_forks(build, numbers, forks))
        store = partial(
            elf_files.store, batches, len(plan.files), destination.folder, notices, progress
        )
        if destination.is_pipe:  # its reader wants the files, and their ids, before any sample
            stored = store()
            destination.commit()
            writer.recording = keeping(notices.all(), with_notes_at_the_host(survey.recording))
            writer.open(stored.build_ids + native_ids)
            writer.write(splice(survey, edits, progress))
        elif workers and not samples:
            writer.open()
            with meanwhile(splice(survey, edits), writer.write):
                stored = store()
        else:
            stored = store()
            writer.open()
            writer.write(splice(survey, edits, progress))
    if samples and samples.shortened_chains:
        detail = "a call chain with all its inlined frames does not fit into its record"
        advice = "It lacks inlined frames at its root end; all other frames are there."
        notices.add(Kind.SHORTENED_CHAINS, detail, advice, samples.shortened_chains)
    if not destination.is_pipe:
        writer.recording = keeping(notices.all(), with_notes_at_the_host(survey.recording))
        writer.close(stored.build_ids + native_ids)
        destination.commit()
    return Written(stored.size, samples.longest_chain if samples else 0)


def _edits(
    plan: Plan,
    survey: Survey,
    prefix: bytes,
    only: PidFilter | None,
    rewritten: Iterator[Window] | None,
) -> Edits:
    def paths_of(numbers: Array) -> list[bytes]:
        return [prefix + name.encode() for name in plan.files.names(numbers)]

    encoder = MappingEncoder(survey, paths_of)
    return Edits(
        times=plan.mappings["time"].copy(),
        encode=lambda first, end: encoder.encode(plan.mappings[first:end]),
        trimmed=plan.trimmed,
        keep=only.keep if only else None,
        rewritten=rewritten,
    )
