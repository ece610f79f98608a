"""Takes back what viewers hand down to a fork, but is not the fork's.

At a fork a viewer copies the parent's mappings, and so ours. Those can run ahead of time: a pack
holds code that the parent will load later, and a late load is mapped from its first hit. Where the
fork hits code, its own mappings put that right. Where it hits none, this does.

    the parent's pack   |-- early --|     |-- loaded after the fork --|
    the fork's hits          x                   x
    the fork gets       |-- early --|     |-------- anonymous --------|
"""

import numpy as np

from jitinject.formats.perfdata.new_mappings import NEW_MAPPING, Shows, in_one_table
from jitinject.formats.perfdata.processes import Process
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import Array, distinct, ranges
from jitinject.support.arrays.ownership import NOBODY, Ownership


class Inheritance:
    def __init__(self, code: dict[Process, Array]) -> None:
        """`code` has the mappings of ELF files that each process gets, in order of time."""
        self._code = code
        self._ownerships: dict[Process, Ownership] = {}

    def repairs(self, selection: Selection) -> Array:
        """Mappings for the first moment of a fork, which must come before its other ones."""
        space = selection.space
        process = selection.space.process
        cells = np.append(selection.unnamed.total().keys, selection.native.total().keys)
        if not process.parent or not len(cells):
            return in_one_table([])
        cells = distinct(cells)
        repairs = []
        for forebear, until in process.forebears():
            if len(self._code.get(forebear, ())):
                mapped = self._ownership(forebear)
                _, starts, ends = ranges.cut(cells, space.cell_ends(cells), mapped.edges)
                covered = mapped.owner(starts, np.full(len(starts), until)) != NOBODY
                if covered.any():
                    repairs.append(_as_recorded(selection, starts[covered], ends[covered]))
        return in_one_table(repairs)

    def _ownership(self, process: Process) -> Ownership:
        if process not in self._ownerships:
            code = self._code[process]
            self._ownerships[process] = Ownership(code["start"], code["end"], code["time"])
        return self._ownerships[process]


def _as_recorded(selection: Selection, starts: Array, ends: Array) -> Array:
    """Mappings that show at each range what the recording shows there at the fork."""
    process = selection.space.process
    memory = selection.space.mappings
    mappings = np.zeros(len(starts), NEW_MAPPING)
    mappings["time"], mappings["pid"] = process.start + 1, process.pid
    mappings["shows"], mappings["start"], mappings["end"] = Shows.NOTHING, starts, ends
    numbers, in_file = memory.at(starts, np.full(len(starts), process.start))
    for row in np.flatnonzero(in_file).tolist():
        file = memory[numbers[row]]
        mapping = mappings[row]
        mapping["shows"], mapping["subject"] = Shows.RECORDED_FILE, file.position
        mapping["pgoff"] = (file.pgoff + int(starts[row]) - file.start) % 2**63
    return mappings
