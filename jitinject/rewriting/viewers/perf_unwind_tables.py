"""perf 6.1 with libunwind, `find_proc_info`: unwind tables are read through the mappings.

Behind the code, where the runtime had them, mapped tables could hide the next method. So a file
gets a second copy of them, its mirror, with a mapping of its own: below the code and within reach
of 32-bit distances, where no process of the recording has anything.

    memory    |base|   |tables|        ...        |-- code --|-- next method --|

The base maps the file's first byte, because versions of perf differ in whether they subtract the
offset of the lowest mapping.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping

import numpy as np

from elfgen import TEXT_OFFSET
from elfgen.writer import Mirror, Module, mirror_of, mirror_room
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.memory import extents
from jitinject.formats.perfdata.new_mappings import in_one_table, of_elf_files
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import Array, Ints, ranges

REACH = 1 << 30
SMALLEST_GAP = 1 << 16
LOWEST_ADDRESS = 1 << 16


def mirrors(survey: Survey, modules: Iterable[Module], ours: Array) -> tuple[dict[int, int], Array]:
    """`Module.mirror` by the number of the ELF file, and the mappings to add to `ours`."""
    if not survey.recording.events.any_has(Sample.STACK_USER):  # else nothing is unwound by tables
        return {}, in_one_table([])
    starts, ends, _ = extents(one for process in survey.processes for one in process.mappings)
    free = _FreeSpace(np.append(starts, ours["start"]), np.append(ends, ours["end"]))
    ours = of_elf_files(ours)
    first = ours[np.unique(ours["subject"], return_index=True)[1]]
    text_starts = (first["start"] - first["pgoff"] + TEXT_OFFSET).tolist()

    distances = {}
    placed = {}
    for number, (module, text) in enumerate(zip(modules, text_starts, strict=True)):
        if not any(function.eh_frame for function in module.functions):
            distances[number] = 0  # an empty table needs no place
        elif (base := free.take(mirror_room(module.functions), below=text)) is not None:
            distances[number] = base - text
            if mirror := mirror_of(module._replace(mirror=base - text)):
                placed[number] = base, mirror
    return distances, _mappings(ours, placed)


class _FreeSpace:
    def __init__(self, used_starts: Ints, used_ends: Ints) -> None:
        order = np.argsort(used_starts)
        starts, ends = np.append(0, used_starts[order]), np.append(LOWEST_ADDRESS, used_ends[order])
        at, bottoms = ranges.gaps(starts, ends)
        wide = starts[at] - bottoms >= SMALLEST_GAP
        self._bottoms: list[int] = bottoms[wide].tolist()
        self._tops: list[int] = starts[at][wide].tolist()

    def take(self, size: int, below: int) -> int | None:
        """The start of `size` free bytes, which are then no longer free."""
        for gap in reversed(range(bisect_right(self._tops, below))):
            start = (self._tops[gap] - size) & ~7
            if below - start > REACH:
                break
            if start >= self._bottoms[gap]:
                self._tops[gap] = start
                return start
        return None


def _mappings(ours: Array, placed: Mapping[int, tuple[int, Mirror]]) -> Array:
    """Two for each mapping of a file with a mirror: its tables, and its base."""
    bases = ours[np.isin(ours["subject"], list(placed))]
    tables = bases.copy()
    rows = [(base, *mirror) for base, mirror in map(placed.__getitem__, bases["subject"])]
    base, address, size, offset = np.array(rows, np.int64).reshape(-1, 4).T
    bases["start"], bases["end"], bases["pgoff"] = base, base + 1, 0
    tables["start"], tables["end"], tables["pgoff"] = base + address, base + address + size, offset
    return in_one_table([tables, bases])
