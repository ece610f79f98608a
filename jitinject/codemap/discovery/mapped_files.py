"""Decides what it means when a dump or perf map has code where the recording has a file.

| the file is | for example | so |
| --- | --- | --- |
| the JIT's memory | `/dev/shm/x (deleted)` | it counts as anonymous |
| a binary that holds the code | V8's builtins in `node` | the code names those addresses |
| a binary that came later | a library where an arena was | the code is dead |

Times tell the last two apart, except for the files that perf found mapped when it attached.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from jitinject import runtimes
from jitinject.codemap.discovery.markers import is_marker
from jitinject.formats.jitdump.code import CodeFile
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.perfdata.memory import is_file
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.arrays import Ints
from jitinject.support.errors import Unavailable
from jitinject.support.source import DELETED
from jitinject.support.store.files import FileLayer
from jitinject.support.store.places import places_of

LOADS_COMPARED = 8
BYTES_COMPARED = 256
BINARY_MAGICS = (b"\x7fELF", b"MZ")
_LIBRARY = re.compile(rb"\.so(\.\d+)*$")


class CodeInFiles:
    """Where the code of one dump or perf map lies in mapped files."""

    def __init__(self, code: CodeFile, files: FileLayer) -> None:
        self._code = code
        self._files = files
        self._holds: dict[tuple[bytes, int, int], bool] = {}

    def memory_paths(self, process: Process) -> set[bytes]:
        """Returns the paths of this process's mapped files that are really memory."""
        candidates = {one.path: one for one in self._under_code(process) if one.executable}
        return {path for path, mapping in candidates.items() if self._is_memory(mapping)}

    def later_files(self, process: Process) -> list[Mapping]:
        """The files that were mapped when perf attached, over code that had died by then."""
        if process.start:
            return []
        listed = [one for one in self._under_code(process) if one.time == 0]
        return [one for one in listed if not self._holds_code(one)]

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints]:
        """The starts and the ends of all places that code has had, each sorted."""
        code = self._code
        starts = code.addresses
        sizes = code.sizes
        if isinstance(code, Dump) and len(code.moves):
            starts = np.append(starts, code.moves.address)
            sizes = np.append(sizes, sizes[code.index.moved])
        return np.sort(starts), np.sort(starts + sizes)

    def _under_code(self, process: Process) -> Iterator[Mapping]:
        starts, ends, _ = process.table.extents(is_file)
        if len(starts):
            code_starts, code_ends = self._bounds
            overlaps = code_starts.searchsorted(ends) > code_ends.searchsorted(starts, "right")
            mappings = map(process.table.of(is_file).__getitem__, np.flatnonzero(overlaps))
            yield from (one for one in mappings if not is_marker(one))

    def _is_memory(self, mapping: Mapping) -> bool:
        if mapping.build_id or _LIBRARY.search(mapping.path) or runtimes.running_in([mapping.path]):
            return False
        head = self._read(mapping, 0, max(map(len, BINARY_MAGICS)))
        return mapping.may_be_memory if head is None else not head.startswith(BINARY_MAGICS)

    def _holds_code(self, mapping: Mapping) -> bool:
        key = mapping.name, mapping.start, mapping.pgoff
        if key not in self._holds:
            is_runtime = runtimes.running_in([mapping.path]) is not None
            self._holds[key] = is_runtime or self._has_same_bytes(mapping)
        return self._holds[key]

    def _has_same_bytes(self, mapping: Mapping) -> bool:
        """A file that cannot be read is taken for the program, unless it has a library's name."""
        if self._read(mapping, 0, 1) is None:
            return not _LIBRARY.search(mapping.path)
        addresses = self._code.addresses
        loads = np.flatnonzero((mapping.start <= addresses) & (addresses < mapping.end))
        loads = loads[-LOADS_COMPARED:]
        for address, body in zip(addresses[loads].tolist(), self._code.bodies(loads), strict=True):
            code = (body.code or b"")[:BYTES_COMPARED]
            offset = mapping.pgoff + address - mapping.start
            if code and code == self._read(mapping, offset, len(code)):
                return True
        return False

    def _read(self, mapping: Mapping, offset: int, size: int) -> bytes | None:
        """None if the file is gone."""
        if os.path.isabs(mapping.name) and not mapping.name.endswith(DELETED):
            for place in places_of(mapping.name, mapping.pid, self._files):
                with suppress(Unavailable), self._files.lend(self._files.find(*place)) as file:
                    return file.read(offset, size)
        return None
