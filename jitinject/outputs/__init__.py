"""The outputs of a profile, with one file for each. The name of the output chooses among them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from jitinject.outputs.folded import folded
from jitinject.outputs.page import page
from jitinject.outputs.pprof import WHY_NO_DIFF, pprof
from jitinject.profile.study import Study

__all__ = ["reporter_for"]


class Reporter(NamedTuple):
    encode: Callable[[Study], Iterator[bytes]]
    """Gives the bytes of an output."""
    why_no_diff: str = ""
    """For an output that cannot show a comparison: what it is, and what to do instead."""


BY_SUFFIX = {
    ".folded": Reporter(folded),
    ".html": Reporter(page),
    ".pb.gz": Reporter(pprof, WHY_NO_DIFF),
    ".pprof": Reporter(pprof, WHY_NO_DIFF),
}


def reporter_for(output: str) -> Reporter:
    """Standard output gets folded stacks, and a name with an unknown suffix gets the page."""
    if output == "-":
        return BY_SUFFIX[".folded"]
    return BY_SUFFIX[next(filter(output.endswith, BY_SUFFIX), ".html")]
