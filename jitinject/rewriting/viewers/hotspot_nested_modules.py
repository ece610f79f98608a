"""hotspot 1.6, `PerfSymbolTable::module`: a file that is mapped inside a binary gets no names.

It takes whichever module libdw has for an address, and that is the binary's. hotspot 1.3 and perf
7.3 also lose names and callers there, as chance has it. V8's dump lists its builtins, which lie in
`node`. So code that a binary's own symbols name is left to that binary.

V8 may map the builtins a second time, near its other code. Viewers cannot place a binary twice, so
only its largest mapping counts, which is the loader's.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from jitinject.codemap.binaries import natives
from jitinject.codemap.binaries.layout import debug_file
from jitinject.codemap.timeline.history import Timeline
from jitinject.codemap.timeline.layers import Layer
from jitinject.formats.elf import ElfFile
from jitinject.formats.perfdata.memory import Memory
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.arrays import Ints, Mask, groups
from jitinject.support.errors import Unavailable
from jitinject.support.report import Notices
from jitinject.support.store.files import FileLayer

PADDING = 64
"""A symbol and a load are the same code if their sizes differ by less."""


def leave_to_binaries(timeline: Timeline, recording: Recording, files: FileLayer) -> Timeline:
    """Returns the timeline without the code that a binary names."""
    known: dict[natives.Wanted, Ints] = {}

    def function_offsets(mapping: Mapping) -> Ints:
        for wanted, pids in natives.users_of([(mapping, mapping.pid)], recording).items():
            if wanted not in known:
                known[wanted] = np.empty((2, 0), np.int64)
                for binary in natives.visit({wanted: pids}, recording, files, Notices()):
                    known[wanted] = _function_offsets(binary, files)
            return known[wanted]
        return np.empty((2, 0), np.int64)

    return timeline.without(lambda memory, layer: _are_named(memory, layer, function_offsets))


def _are_named(memory: Memory, layer: Layer, function_offsets: Callable[[Mapping], Ints]) -> Mask:
    named = np.zeros(len(layer.loads), np.bool_)
    if layer.fallback:  # it yields to files anyway
        return named
    numbers, in_file = memory.at(layer.starts, layer.births)
    rows = np.flatnonzero(in_file)
    for number, own in groups(numbers[rows]):
        if _is_the_loaders(mapping := memory[number], memory):
            offsets = layer.starts[rows[own]] - mapping.start + mapping.pgoff % 2**62
            starts, ends = function_offsets(mapping)
            if len(starts):
                at = starts.searchsorted(offsets).clip(max=len(starts) - 1)
                spare = offsets + layer.sizes[rows[own]] - ends[at]
                named[rows[own]] = (starts[at] == offsets) & (abs(spare) < PADDING)
    return named


def _is_the_loaders(mapping: Mapping, others: Iterable[Mapping]) -> bool:
    sizes = (one.end - one.start for one in others if one.name == mapping.name and one.executable)
    return mapping.end - mapping.start >= max(sizes, default=0)


def _function_offsets(binary: natives.Binary, files: FileLayer) -> Ints:
    """Where in the file its functions begin, in ascending order, and below that where they end."""
    elf = ElfFile(binary.content)
    rows = elf.symbols().functions().rows
    if not len(rows):
        with suppress(Unavailable), files.lend(files.find(debug_file(binary.build_id))) as debug:
            rows = ElfFile(debug).symbols().functions().rows
    starts = elf.offsets_of(rows["value"].astype(np.int64))
    return np.array([starts, starts + rows["size"].astype(np.int64)])[:, np.argsort(starts)]
