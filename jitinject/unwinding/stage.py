"""The unwinding stage: a recording with copied stacks in, the same with call chains out.

copied_samples ─► walking ─► interpreted ─► made_up ─► the new recording
                     ▲
                process_code ─► native_code (unwind tables), jit_code (dumps)
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitinject.arrays import Ints
from jitinject.discovery.catalog import Catalog
from jitinject.perfdata import features
from jitinject.perfdata.copied_samples import declaring_chains, holds_copies
from jitinject.perfdata.layouts import Feature, Sample
from jitinject.perfdata.survey import Extent, Survey, survey
from jitinject.perfdata.walk import Window
from jitinject.report import Notices, Progress
from jitinject.source import Source, write_all
from jitinject.store.files import FileLayer
from jitinject.store.scratch import Scratch
from jitinject.timeline.history import Timeline
from jitinject.timeline.layers import made_up_layer
from jitinject.unwinding.native_code import Binaries
from jitinject.unwinding.unwinder import Unwinder

BATCH, SMALL_BATCH = 96 << 20, 16 << 20
"""The bytes of a recording that are unwound together. Each step costs the same for few or many."""
NEEDED_REGISTERS = 0b1_1100_0000
"""rbp, rsp and rip, as perf numbers them."""


def can_unwind(surveyed: Survey) -> bool:
    """Whether it has copied stacks of x86-64, and nothing else that needs its real addresses."""
    recording = surveyed.recording
    events = recording.events
    machine = features.text(recording.features, Feature.ARCH) or os.uname().machine
    copying = [layout for layout in events.layouts if layout.has(Sample.STACK_USER)]
    return (
        (machine, recording.order) == ("x86_64", "<")
        and len(copying) > 0
        and all(
            holds_copies(one) and not NEEDED_REGISTERS & ~one.user_register_mask for one in copying
        )
        and not (events.any_has(Sample.BRANCH_STACK) or events.from_bpf or surveyed.has_trace)
    )


def unwind(
    surveyed: Survey,
    catalog: Catalog,
    timeline: Timeline,
    *,
    pids: frozenset[int] | None,
    files: FileLayer,
    caches: Sequence[Path],
    scratch: Scratch,
    notices: Notices,
    progress: Progress,
) -> Survey:
    """Returns the new recording, and adds the made-up code of its chains to catalog and timeline.

    With `pids`, the samples of other processes get no user chain.
    """
    recording = surveyed.recording
    binaries = Binaries(recording, files, caches)
    unwinder = Unwinder(surveyed, catalog, timeline, binaries, pids)
    low_memory = any(extent.starts is None for extent in surveyed.extents)
    fd = scratch()
    for batch in _batches(surveyed.extents, SMALL_BATCH if low_memory else BATCH):
        window = _window_of(surveyed, batch)
        write_all(fd, unwinder.unwound(window))
        data_size = len(window.data)
        recording.stream.part(window.offset + data_size, window.size - data_size).copy_to(fd)
        progress("Unwinding the stacks", window.offset + window.size, surveyed.size)

    for code, users in unwinder.made_up_code():
        dump = code.write(scratch())
        layer = made_up_layer(
            catalog.number(dump, min((one.pid for one in users), default=0)), dump
        )
        for process in users:
            timeline.add_made_up(process, layer)
    if not unwinder.relied_on_jvm_frame_pointers:
        pass
    unwinder.outcome.warn(binaries.missing, notices)
    stream = Source(recording.stream.name, fd, os.fstat(fd).st_size)
    return survey(replace(declaring_chains(recording), stream=stream), low_memory)


def _batches(extents: Sequence[Extent], size: int) -> Iterator[list[Extent]]:
    """Runs of extents. One that has a payload, or breaks the alignment, ends its run."""
    batch: list[Extent] = []
    for extent in extents:
        batch.append(extent)
        is_last = extent.size != extent.data_size or extent.size % 8 or extent is extents[-1]
        if is_last or extent.offset + extent.size - batch[0].offset >= size:
            yield batch
            batch = []


def _window_of(surveyed: Survey, batch: list[Extent]) -> Window:
    def starts(extent: Extent) -> Ints:
        own = surveyed.window(extent).starts if extent.starts is None else extent.starts
        return own.astype(np.int64) + (extent.offset - offset) // 8

    offset = batch[0].offset
    before_last = batch[-1].offset - offset
    data = surveyed.recording.stream.read_array(offset, before_last + batch[-1].data_size)
    size = before_last + batch[-1].size
    return Window(
        offset, size, data, np.concatenate([*map(starts, batch)]), surveyed.recording.order
    )
