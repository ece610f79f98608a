"""Takes each stack as far as it can be trusted. Three ways are tried, the cheapest first.

1. The usual rules.
2. From the last sure frame on, a rule for which its code is traced at any length.
3. A search of the copy for that frame's return address (`searching.py`).

What a failed walk has found beyond its last sure frame is dropped.
"""

from typing import NamedTuple

import numpy as np

from jitinject.machines.rules import IP, Ending, Stop
from jitinject.samples.unwinding.copies import Copies
from jitinject.samples.unwinding.sampled_code import SampledCode
from jitinject.samples.unwinding.searching import search
from jitinject.samples.unwinding.walking import Positions, WalkedFrames, Walks, have_failed, walk
from jitinject.support.arrays import Ints, Mask

MOST_RETRIES = 3


class Stacks(NamedTuple):
    frames: WalkedFrames
    """The innermost frames of all samples come first."""
    endings: Ints
    in_agent_hook: Mask
    dead_ends: list[str]
    """The code in which each stack with an unknown caller ends."""


def stacks_of(copies: Copies, code: SampledCode) -> Stacks:
    samples = np.arange(len(copies.sizes))
    stops = np.full(len(samples), Stop.INTERRUPTED)
    numbers = code.rules_at(copies.registers[:, IP], samples, stops)
    first = walk(copies, code, Positions(samples, copies.registers, stops, numbers))
    endings = first.endings
    parts = [_sure_frames(first)]
    stuck = first.last_sure.where(have_failed(endings))
    for _ in range(MOST_RETRIES):
        stuck, has_advanced = _retried(copies, code, stuck, endings, parts)
        if not has_advanced:
            break
    # A Java frame has a known size, so if that finds no caller, any other would be a false one.
    lost = stuck.where(code.table.flags["caller"][stuck.rules] != Stop.CALLED_METHOD)
    is_found, frames = search(copies, code, lost)
    parts.append(frames._replace(walks=lost.samples[frames.walks]))
    endings[lost.samples[is_found]] = Ending.FINISHED
    stuck = stuck.where(endings[stuck.samples] == Ending.UNKNOWN_CALLER)
    dead_ends = code.labels(stuck.registers[:, IP], stuck.samples)
    return Stacks(WalkedFrames.joined(parts), endings, first.in_agent_hook, dead_ends)


def _sure_frames(walks: Walks) -> WalkedFrames:
    failed = have_failed(walks.endings)
    if not failed.any():
        return walks.frames
    limits = np.where(failed, walks.last_sure_depths, np.iinfo(np.int64).max)
    return walks.frames.where(walks.frames.depths <= limits[walks.frames.walks])


def _retried(
    copies: Copies, code: SampledCode, stuck: Positions, endings: Ints, parts: list[WalkedFrames]
) -> tuple[Positions, bool]:
    """Updates `endings` and adds to `parts`. Returns the walks that are still stuck, and where."""
    thorough = code.rules_at(stuck.registers[:, IP], stuck.samples, stuck.stops, thorough=True)
    if not len(rows := np.flatnonzero(thorough != stuck.rules)):
        return stuck, False
    walks = walk(copies, code, stuck.where(rows)._replace(rules=thorough[rows]))
    frames = _sure_frames(walks)
    frames = frames.where(frames.depths > 0)
    parts.append(frames._replace(walks=stuck.samples[rows][frames.walks]))
    has_advanced = ~have_failed(walks.endings) | (walks.last_sure_depths > 0)
    endings[stuck.samples[rows[has_advanced]]] = walks.endings[has_advanced]
    for column, new in zip(stuck, walks.last_sure, strict=True):
        column[rows] = new
    return stuck.where(have_failed(endings[stuck.samples])), bool(has_advanced.any())
