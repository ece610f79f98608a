"""Gives addresses to frames that have no code of their own, since a call chain holds nothing else.

Each interpreted line, and each way in which a stack can be unfinished, becomes a piece of code at
an address that no process uses. The rest of the rewrite treats it like compiled code.
"""

from dataclasses import replace

import numpy as np

from jitinject.codemap.code_map import CodeMap
from jitinject.codemap.timeline.layers import timeless_layer
from jitinject.formats.jitdump.code import SourceLine, Tier
from jitinject.formats.jitdump.listed_lines import ListedLines
from jitinject.samples.locations import Content
from jitinject.samples.trace import Trace
from jitinject.samples.unwinding.outcome import LAST_FRAMES
from jitinject.support.arrays import Array, Ints, distinct

LINES = 1 << 55
ENDINGS = LINES + (1 << 54)
SIZE = 16


def addresses_of(locations: Array) -> Ints:
    """A synthetic one is amid its code, since a return address is looked up a byte early."""
    offsets = SIZE * locations["number"] + SIZE // 2
    found = np.where(
        locations["content"] == Content.ENDING, ENDINGS + offsets, locations["address"]
    )
    return np.where(locations["content"] == Content.INTERPRETED, LINES + offsets, found)


def with_synthetic_code(code: CodeMap, trace: Trace) -> CodeMap:
    """Lets each process see it whose stacks hold some."""
    is_synthetic = np.isin(trace.locations["content"], (Content.INTERPRETED, Content.ENDING))
    processes = list(code.survey.processes)
    users = [processes[one] for one in distinct(trace.locations["memory"][is_synthetic]).tolist()]
    if not users:
        return code
    lines = [*trace.lines, *(SourceLine(name, None, 0) for name in LAST_FRAMES.values())]
    addresses = np.append(
        LINES + SIZE * np.arange(len(trace.lines)), ENDINGS + SIZE * np.array([*LAST_FRAMES])
    )
    tiers = np.where(addresses < ENDINGS, Tier.INTERPRETED, Tier.UNKNOWN)
    file = ListedLines(lines, addresses, SIZE, tiers)
    layer = timeless_layer(code.catalog.number(file, min(one.pid for one in users)), file)
    return replace(code, timeline=code.timeline.adding(layer, users))
