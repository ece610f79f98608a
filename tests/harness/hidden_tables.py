"""Tries the search for return addresses on stacks whose true callers the unwind tables give."""

from typing import NamedTuple
from unittest import mock

import numpy as np

from jitinject.machines.rules import IP, Ending, Stop
from jitinject.samples.unwinding import finishing, unwinder
from jitinject.samples.unwinding.pieces import FIRST_BINARY
from jitinject.samples.unwinding.searching import search
from jitinject.samples.unwinding.walking import Positions
from tests.harness.profiles import read


class Trial(NamedTuple):
    searched: int
    found: int
    wrong: int


def searched_without_tables(recording):
    """Searches for the caller of each innermost frame that has a table, as if it had none."""
    counts = np.zeros(3, np.int64)

    def with_a_trial(copies, code):
        stacks = finishing.stacks_of(copies, code)
        every = np.arange(len(copies.sizes))
        stops = np.full(len(every), Stop.INTERRUPTED)
        numbers = code.rules_at(copies.registers[:, IP], every, stops)
        is_certain = code.table.flags["is_guess"][numbers] == 0
        is_certain &= code.places(copies.registers[:, IP], every)[0] <= FIRST_BINARY
        samples = np.flatnonzero(is_certain & (stacks.endings == Ending.FINISHED))
        start = Positions(samples, copies.registers[samples], stops[samples], numbers[samples])
        is_found, frames = search(copies, code, start)
        true, found = _by_walk(stacks.frames), _by_walk(frames)
        wrong = sum(true[samples[walk]][1:] != callers for walk, callers in found.items())
        counts[:] += len(samples), is_found.sum(), wrong
        return stacks

    with mock.patch.object(unwinder, "stacks_of", with_a_trial):
        read(recording)
    return Trial(*counts.tolist())


def _by_walk(frames):
    stacks = {}
    for walk, address in zip(frames.walks.tolist(), frames.addresses.tolist(), strict=True):
        stacks.setdefault(walk, []).append(address)
    return stacks
