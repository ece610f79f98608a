"""The outputs of a profile, with one file for each. The name of the output chooses among them."""

from collections.abc import Callable, Iterable

from jitinject.profile.study import Study
from jitinject.reporters.folded import folded
from jitinject.reporters.page import page
from jitinject.reporters.pprof import pprof

__all__ = ["pprof", "reporter_for"]

Reporter = Callable[[Study], Iterable[bytes]]
"""Gives the bytes of an output."""

BY_SUFFIX: dict[str, Reporter] = {
    ".folded": folded,
    ".html": page,
    ".pb.gz": pprof,
    ".pprof": pprof,
}


def reporter_for(output: str) -> Reporter:
    """Standard output gets folded stacks, and a name with an unknown suffix gets the page."""
    if output == "-":
        return folded
    return next((one for suffix, one in BY_SUFFIX.items() if output.endswith(suffix)), page)
