"""Explains a recording or a dump. The field names are the keys of `inspect --json`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jitinject import runtimes
from jitinject.codemap.discovery.catalog import discover
from jitinject.codemap.timeline.history import Timeline
from jitinject.commands.diagnosis import Diagnosis, ProcessFindings, SampledMethod, UnnamedRange
from jitinject.formats.jitdump.dump import Dump, is_dump
from jitinject.formats.jitdump.layouts import RecordId
from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.copied_samples import can_unwind
from jitinject.formats.perfdata.opening import open_input
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.selecting.scan import select
from jitinject.samples.quality import judge_stacks
from jitinject.samples.unwinding.outcome import excuse_frame_pointers
from jitinject.support.errors import JitinjectError, Unavailable, explained
from jitinject.support.report import Kind, Notice, Notices, Progress
from jitinject.support.run import Run
from jitinject.support.source import STANDARD_STREAM
from jitinject.support.store.files import FileLayer, Files, layer_for_run
from jitinject.support.store.scratch import scratch_files

CLOCKS = {None: "perf", 0: "realtime", 1: "monotonic", 4: "monotonic_raw", 7: "boottime", 11: "tai"}


@dataclass(frozen=True)
class RecordingFindings:
    type: str
    path: str
    form: str
    compressed: bool
    unfinished: bool
    events: list[str]
    clock: str
    samples: int
    jit_samples: int
    named_samples: int
    """Those that have a name, or will after a rewrite."""
    read_samples: int
    processes: list[ProcessFindings]
    unnamed: list[UnnamedRange]
    hottest: list[SampledMethod]
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class DumpFindings:
    type: str
    path: str
    runtime: str | None
    pid: int
    machine: int
    version: int
    byte_order: str
    clock: str
    counts: dict[str, int]
    code_bytes: int
    line_address_bias: int
    damage: list[dict[str, int | str]]


@contextmanager
def inspected(
    path: str, dumps: Sequence[str], force: bool, progress: Progress, workers: int
) -> Iterator[tuple[RecordingFindings | DumpFindings, Iterator[dict[str, Any]]]]:
    """The findings and, for a dump, its records, which are read as they are asked for."""
    with explained(f"inspecting {path}"), ExitStack() as cleanup:
        files = layer_for_run(cleanup.enter_context(Files()))
        notices = Notices()
        if dump := _as_dump(path, files):
            yield _of_dump(dump), _records(dump)
            return
        scratch = scratch_files(None, cleanup)
        survey, folder, _ = open_input(path, Run(files, scratch, notices, progress), force=force)
        catalog = discover(survey, dumps, folder, files, notices)
        if can_unwind(survey.recording):
            excuse_frame_pointers(catalog, notices)
        timeline = Timeline(catalog, survey.processes)
        selections = select(survey, timeline, progress, with_native=True, workers=workers)
        judge_stacks([(one.space, one.stacks) for one in selections], catalog.files, notices)
        diagnosis = Diagnosis(survey, selections, catalog, files)
        yield _of_recording(path, survey, diagnosis, catalog.read_samples, notices), iter(())


def _as_dump(path: str, files: FileLayer) -> Dump | None:
    if path == STANDARD_STREAM or Path(path).is_dir():
        return None
    try:
        file = files.hold(files.find(path))
        return Dump(file) if is_dump(file) else None
    except Unavailable as why:
        raise JitinjectError(f"cannot read {path}: {why}. Name a recording or a jitdump.") from None


def _of_recording(
    path: str, survey: Survey, diagnosis: Diagnosis, read_samples: int, notices: Notices
) -> RecordingFindings:
    recording = survey.recording
    processes = diagnosis.processes()
    names = features.event_names(recording.features, recording.order)
    clock = recording.events.first.clock
    return RecordingFindings(
        type="recording",
        path=path,
        form=recording.form,
        compressed=recording.compressed,
        unfinished=recording.unfinished,
        events=names or [f"event {number}" for number in range(len(recording.events.all))],
        clock=CLOCKS.get(clock, str(clock)) if recording.events.timed else "none",
        samples=survey.samples,
        jit_samples=sum(process.jit_samples for process in processes),
        named_samples=sum(process.named_samples for process in processes),
        read_samples=read_samples,
        processes=processes,
        unnamed=diagnosis.unnamed(),
        hottest=diagnosis.hottest(),
        warnings=tuple(one for one in notices.all() if one.kind != Kind.ALREADY_INJECTED),
    )


def _kind(record_id: int) -> str:
    return RecordId(record_id).name.lower() if record_id in list(RecordId) else "unknown"


def _of_dump(dump: Dump) -> DumpFindings:
    runtime = runtimes.writer_of(dump)
    counts = dict.fromkeys([*map(_kind, RecordId), "unknown"], 0)
    for record_id, count in dump.index.counts.items():
        counts[_kind(record_id)] += count
    return DumpFindings(
        type="dump",
        path=dump.name,
        runtime=runtime.name if runtime else None,
        pid=dump.pid,
        machine=dump.machine,
        version=dump.version,
        byte_order="big" if dump.big_endian else "little",
        clock="tsc" if dump.uses_tsc else "monotonic",
        counts=counts,
        code_bytes=int(dump.sizes.sum()),
        line_address_bias=runtimes.line_bias(dump, runtime),
        damage=[damage._asdict() for damage in dump.damage],
    )


def _records(dump: Dump) -> Iterator[dict[str, Any]]:
    for offset, record in dump.records():
        yield {"offset": offset, "type": _kind(record.id), **_plain(record)}


def _plain(parsed: Any) -> Any:
    """Without code and unwind tables, and with names as text."""
    if isinstance(parsed, dict):
        left_out = ("_io", "rest", "tables")
        return {key: _plain(value) for key, value in parsed.items() if key not in left_out}
    if isinstance(parsed, list):
        return list(map(_plain, parsed))
    return os.fsdecode(parsed) if isinstance(parsed, bytes) else parsed
