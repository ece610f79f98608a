"""The one pass over a recording's samples, which makes its trace.

windows ─► fields ─► chains, with the unwinder's frames for copied stacks ─► trace
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from jitinject.codemap.code_map import CodeMap
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.survey import Survey
from jitinject.samples.chains import ChainReader
from jitinject.samples.table import StackCollector
from jitinject.samples.threads import thread_names
from jitinject.samples.trace import Trace, joined
from jitinject.samples.unwinding.batches import batches
from jitinject.samples.unwinding.outcome import EndingCounts, excuse_frame_pointers
from jitinject.samples.waits.timing import Waits
from jitinject.support.heap import give_back_free_memory
from jitinject.support.report import Progress, no_progress
from jitinject.support.run import Run
from jitinject.support.workers import from_a_fork

if TYPE_CHECKING:
    from jitinject.samples.unwinding.unwinder import Unwinder

MORE_THAN_A_CHAIN = (Sample.BRANCH_STACK, Sample.READ)
"""The processor's own call stack, or one sample that stands for several events."""
WINDOWS_FOR_A_WORKER = 2
COPIES_FOR_A_WORKER = 3000
MOST_UNWINDING_WORKERS = 3
"""Each takes the memory of a batch, and unpacks the whole recording."""
MOST_LOADS_FOR_WORKERS = 1_000_000
"""Each worker indexes all loads for itself, which beyond this takes over 100 MB."""
STEP = "Reading the stacks"


def can_trace(survey: Survey) -> bool:
    """Whether a trace holds the whole stacks. Otherwise only perf can put them together."""
    events = survey.recording.events
    if events.any_has(Sample.STACK_USER) and not survey.is_unwound(Unwinding.ALWAYS):
        return False
    elsewhere = survey.has_deferred_chains or events.from_bpf
    return not elsewhere and not any(map(events.any_has, MORE_THAN_A_CHAIN))


def make_trace(code: CodeMap, waits: Waits | None, run: Run) -> Trace:
    """Reads all stacks, and unwinds the copied ones. Each worker takes a share of the windows."""
    survey = code.survey
    unwinder = _unwinder(code, run)
    threads = thread_names(survey)
    shares = 1 + min(run.workers, _useful_workers(code, bool(unwinder)))

    def read(share: int, progress: Progress) -> Iterator[tuple[Trace, EndingCounts]]:
        reader = ChainReader(code, unwinder, waits)
        collector = StackCollector(threads)
        for window, first_sample in batches(survey, bool(unwinder), share, shares):
            progress(STEP, first_sample, survey.samples)
            for batch in reader.read(window, first_sample):
                collector.add(batch)
        for batch in reader.waits_without_stack() if not share else ():
            collector.add(batch)
        progress(STEP, survey.samples, survey.samples)
        locations = reader.locations.all()
        del reader  # Its tables make room for the merge.
        trace = Trace(collector.parts(), locations, list(threads.numbering))
        trace.lines = list(unwinder.lines) if unwinder else []
        give_back_free_memory()
        yield trace, unwinder.outcome if unwinder else EndingCounts()

    with ExitStack() as workers:
        theirs = [
            workers.enter_context(from_a_fork(read(share, no_progress)))
            for share in range(1, shares)
        ]
        found = [one for results in (read(0, run.progress), *theirs) for one in results]
    trace = joined([share for share, _ in found])
    trace.is_unwound, trace.waits = bool(unwinder), waits
    if unwinder:
        excuse_frame_pointers(code.catalog, run.notices)
        EndingCounts.summed(outcome for _, outcome in found).warn(run.notices)
    return trace


def _useful_workers(code: CodeMap, unwinds: bool) -> int:
    if sum(len(file.addresses) for file in code.catalog.files) > MOST_LOADS_FOR_WORKERS:
        return 0
    if unwinds:
        return min(MOST_UNWINDING_WORKERS, code.survey.samples // COPIES_FOR_A_WORKER)
    return max(len(code.survey.extents) // WINDOWS_FOR_A_WORKER - 1, 0)


def _unwinder(code: CodeMap, run: Run) -> "Unwinder | None":
    if not code.survey.is_unwound(Unwinding.ALWAYS):
        return None
    from jitinject.samples.unwinding.unwinder import Unwinder  # slow to import

    return Unwinder(code, run)
