"""Reads a recording as far as the rewrite and the profile have their work in common.

                                       ┌─► rewrite.py
recording ─► code map ─► trace, symbols┤
                                       └─► profiling.py
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from jitinject.codemap.code_map import CodeMap
from jitinject.formats.perfdata import wall_clock
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.samples.waits.timing import time_waits
from jitinject.support.run import Run
from jitinject.symbols.functions import Readers
from jitinject.symbols.jit_code import JitSymbols
from jitinject.symbols.naming import MethodNaming

if TYPE_CHECKING:
    from jitinject.samples.trace import Trace


@dataclass(frozen=True)
class Reading:
    name: str
    """The recording, as the user gave it."""
    code: CodeMap
    trace: "Trace | None"
    """None where plain call chains are only rewritten, which takes no tree of stacks."""
    symbols: JitSymbols


def unwinding_for(methods: bool) -> Unwinding:
    """With real addresses, a hand-made recording keeps its copies for the viewer's own unwinder."""
    return Unwinding.ALWAYS if methods else Unwinding.IF_BY_RECORD


def read(name: str, code: CodeMap, run: Run, *, methods: bool, for_profile: bool) -> Reading:
    """With `methods`, code is named after its method, and waits get their length."""
    survey = code.survey
    waits = time_waits(survey, run.notices) if methods else None
    trace = None
    if waits or for_profile or survey.is_unwound(unwinding_for(methods)):
        from jitinject.samples.scan import make_trace  # A plain rewrite starts sooner without it.

        trace = make_trace(code, waits, run)
    naming = MethodNaming(run.files, wall_clock.end_of(survey, name)) if methods else None
    readers = Readers(code.catalog, survey.recording, run.notices, naming)
    return Reading(name, code, trace, JitSymbols(readers))
