"""The first pass over a recording: where its records are, and what the side band says."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitinject.formats.perfdata import fileform, layouts
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.formats.perfdata.fields import misc_of, stamps
from jitinject.formats.perfdata.layouts import Misc, Record, Sample
from jitinject.formats.perfdata.off_cpu import AT_THE_END
from jitinject.formats.perfdata.processes import Processes
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import (
    SIDE_BAND,
    SideBand,
    TimeConversion,
    narrowed,
    side_band,
)
from jitinject.formats.perfdata.threads import Threads, changes_in
from jitinject.formats.perfdata.walk import Window, first_window, windows
from jitinject.support.arrays import NEVER, Array, among, distinct
from jitinject.support.report import Progress, no_progress

WINDOW = 4 << 20
SMALL_WINDOW = 512 << 10
NAMING = np.sort([*SIDE_BAND, Record.NAMESPACES, Record.KSYMBOL, Record.BPF_EVENT])
"""The types of record from which perf learns what lies where."""
LOSSES = np.sort([Record.LOST, Record.LOST_SAMPLES])


class Extent(NamedTuple):
    """What is remembered of a window, to get it back or to pass it over."""

    offset: int
    size: int
    data_size: int
    """Without the payload."""
    trace_record: int
    """The size of the last record if that is an AUXTRACE record, else 0."""
    latest: int
    """The latest time in this window or before it."""
    first_sample: int
    """The number of samples before it. Samples are known by their number in the recording."""
    starts: NDArray[np.uint32] | None


@dataclass
class Survey:
    recording: Recording
    extents: list[Extent] = field(default_factory=list)
    side_band: list[SideBand] = field(default_factory=list)
    conversion: TimeConversion | None = None
    samples: int = 0
    sampled_pids: set[int] = field(default_factory=set)
    thread_changes: list[Array] = field(default_factory=list)
    naming: list[Array] = field(default_factory=list)
    """The position and the time of each record of a `NAMING` type."""
    losses: list[int] = field(default_factory=list)
    """The positions of the records that say that others were lost."""
    has_deferred_chains: bool = False
    earliest: int = NEVER
    latest: int = 0
    """Off-CPU sums, which have no real time, do not count."""
    has_trace: bool = False
    """A hardware trace holds addresses that only its decoder can find."""
    edit: Callable[[Window, Extent], Window] | None = None
    """Changes the content of samples as they are read. The records stay the same ones."""

    @cached_property
    def processes(self) -> Processes:
        return Processes(self.side_band, self.sampled_pids, self.tids_as_pids)

    @cached_property
    def threads(self) -> Threads:
        return Threads(self.thread_changes)

    @property
    def tids_as_pids(self) -> dict[int, int]:
        """The tids that a sample may state in place of its pid (see `Waits`), with that pid."""
        return self.threads.pid_of if self.recording.events.from_bpf else {}

    @property
    def start(self) -> int:
        """When the recording began. A later piece also holds records from before that."""
        return self.recording.previous_end or self.earliest

    @property
    def size(self) -> int:
        """The bytes that whole records take."""
        return self.extents[-1].offset + self.extents[-1].size if self.extents else 0

    def is_unwound(self, unwinding: Unwinding) -> bool:
        return unwinding.applies_to(self.recording) and not self.has_trace

    def record_at(self, position: int) -> bytes:
        stream = self.recording.stream
        shape = self.recording.order + layouts.RECORD_HEADER
        size = struct.unpack(shape, stream.read(position, layouts.RECORD_HEADER_SIZE))[2]
        return stream.read(position, size)

    def naming_records(self) -> Iterator[tuple[int, int, bytes]]:
        """Yields each record of a `NAMING` type after its position and its time."""
        for part in self.naming:
            for position, time in part.tolist():
                yield position, time, self.record_at(position)

    @cached_property
    def naming_records_in_order(self) -> list[tuple[int, bytes]]:
        """Each with its time. Mappings are corrected as in a rewrite."""
        corrections = self.processes.corrections
        records = []
        for position, time, record in self.naming_records():
            if position in corrections:
                parts = corrections[position]
                records += [(time, narrowed(record, self.recording.order, *one)) for one in parts]
            else:
                records.append((time, record))
        return sorted(records, key=itemgetter(0))

    def window(self, extent: Extent) -> Window:
        stored = self.stored_window(extent)
        return self.edit(stored, extent) if self.edit else stored

    def stored_window(self, extent: Extent) -> Window:
        order = self.recording.order
        data = self.recording.stream.read_array(extent.offset, extent.data_size)
        if extent.starts is not None:
            return Window(extent.offset, extent.size, data, extent.starts.astype(np.int64), order)
        if window := first_window(data, order, extent.offset):
            return window
        raise fileform.damaged(self.recording.stream, "it changed while it was read")


def survey(recording: Recording, low_memory: bool, progress: Progress = no_progress) -> Survey:
    """With `low_memory`, later passes find the records again instead of remembering them."""
    stream = recording.stream
    latest = 0
    result = Survey(recording, has_trace=recording.events.any_has(Sample.AUX))
    is_small = low_memory or recording.with_copies  # Samples grow tenfold with their chains.
    for window in windows(stream, recording.order, SMALL_WINDOW if is_small else WINDOW):
        first_sample = result.samples
        pids, times = stamps(window, recording.events)
        for record in side_band(window, times):
            if isinstance(record, TimeConversion):
                result.conversion = record
            else:
                result.side_band.append(record)
        is_sample = window.types == Record.SAMPLE
        result.samples += int(np.count_nonzero(is_sample))
        result.sampled_pids.update(distinct(pids[is_sample]).tolist())
        trace = len(window.record(len(times) - 1)) if window.types[-1] == Record.AUXTRACE else 0
        result.has_trace |= trace > 0
        result.thread_changes.append(changes_in(window, times))
        positions = window.offset + 8 * window.starts
        naming = among(window.types, NAMING)
        if recording.events.any_has(Sample.STACK_USER):  # perf then lists all data, to unwind
            is_data = misc_of(window, np.arange(len(times))) & Misc.MMAP_DATA > 0
            naming &= ~is_data | (window.types != Record.MMAP2)
        result.naming.append(np.column_stack([positions[naming], times[naming]]))
        result.losses += positions[among(window.types, LOSSES)].tolist()
        result.has_deferred_chains |= Record.CALLCHAIN_DEFERRED in window.types
        real = (times > 0) & (times < AT_THE_END)
        result.earliest = int(times.min(initial=result.earliest, where=real))
        result.latest = int(times.max(initial=result.latest, where=real))
        latest = int(times.max(initial=latest))
        starts = None if low_memory else window.starts.astype(np.uint32)
        result.extents.append(
            Extent(
                window.offset, window.size, len(window.data), trace, latest, first_sample, starts
            )
        )
        progress("Reading the recording", result.size, stream.size)
    if result.size < stream.size and not recording.unfinished:
        why = f"the record at offset {stream.start + result.size} has an impossible size"
        raise fileform.damaged(stream, why)
    return result
