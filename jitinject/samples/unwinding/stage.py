"""Turns a recording with copied stacks into the same recording with call chains.

batches ─► unwinder ─► chains ─► the new recording, and a dump of made-up code
              │           └─ interpreted (methods and lines), outcome (warnings)
           walking ─► process_code ─► native_code (unwind tables), jit_code (dumps)
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from jitinject import runtimes
from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.timeline.history import Timeline
from jitinject.codemap.timeline.layers import made_up_layer
from jitinject.formats.perfdata.copied_samples import declaring_chains
from jitinject.formats.perfdata.survey import Survey, survey
from jitinject.runtimes import jvm
from jitinject.samples.unwinding.batches import batches
from jitinject.samples.unwinding.chains import ChainWriter
from jitinject.samples.unwinding.native_code import UnwindTables
from jitinject.samples.unwinding.unwinder import Unwinder, WalkedWindow
from jitinject.support.report import Kind, Notices, Progress
from jitinject.support.source import Source, write_all
from jitinject.support.store.files import FileLayer
from jitinject.support.store.scratch import Scratch
from jitinject.support.workers import from_a_fork

BATCH = 96 << 20
SMALL_BATCH = 16 << 20
"""The bytes of a recording that are unwound together, usually and with `--low-memory`."""
SAMPLES_FOR_A_FORK = 3000
MOST_FORKS = 3
"""Each takes the memory of a batch, and unpacks the whole recording."""


def unwind(
    surveyed: Survey,
    catalog: Catalog,
    timeline: Timeline,
    *,
    keeps_ips: bool,
    pids: frozenset[int] | None,
    files: FileLayer,
    caches: Sequence[Path],
    scratch: Scratch,
    notices: Notices,
    progress: Progress,
    workers: int,
) -> Survey:
    """Returns the new recording, and adds the made-up code of its chains to catalog and timeline.

    With `pids`, the samples of other processes get no user chain.
    """
    recording = surveyed.recording
    unwinder = Unwinder(surveyed, catalog, timeline, UnwindTables(recording, files, caches), pids)
    writer = ChainWriter(surveyed, catalog, keeps_ips)
    low_memory = any(extent.starts is None for extent in surveyed.extents)
    forks = min(workers, MOST_FORKS, surveyed.samples // SAMPLES_FOR_A_FORK)
    fd = scratch()
    with _walked(surveyed, unwinder, SMALL_BATCH if low_memory else BATCH, forks) as windows:
        for walked in windows:
            write_all(fd, writer.records_of(walked))
            walked.payload.copy_to(fd)
            done = surveyed.size * writer.outcome.total // max(surveyed.samples, 1)
            progress("Unwinding the stacks", done, surveyed.size)

    for code, users in writer.made_up_code():
        dump = code.write(scratch())
        file = catalog.number(dump, min((one.pid for one in users), default=0))
        layer = made_up_layer(file, dump)
        for process in users:
            timeline.add_made_up(process, layer)
    excuse_frame_pointers(catalog, notices)
    writer.outcome.warn(notices)
    stream = Source(recording.stream.name, fd, os.fstat(fd).st_size)
    return survey(replace(declaring_chains(recording), stream=stream), low_memory)


@contextmanager
def _walked(
    surveyed: Survey, unwinder: Unwinder, size: int, forks: int
) -> Iterator[Iterator[WalkedWindow]]:
    """The windows in their order, walked in turn by this process and its forks."""

    def share(number: int) -> Iterator[WalkedWindow]:
        return map(unwinder.walked, batches(surveyed, size, number, 1 + forks))

    with ExitStack() as cleanup:
        theirs = [cleanup.enter_context(from_a_fork(share(1 + one))) for one in range(forks)]
        yield filter(None, chain.from_iterable(zip_longest(share(0), *theirs)))


def excuse_frame_pointers(catalog: Catalog, notices: Notices) -> None:
    """The unwinder needs none, unless a JVM's dump lacks the sizes of frames."""
    lacking = (use.dump for use in catalog.dumps if not len(use.dump.index.jvm_frames))
    if not any(runtimes.writer_of(dump) is jvm.RUNTIME for dump in lacking):
        notices.withdraw(Kind.NO_FRAME_POINTERS)
