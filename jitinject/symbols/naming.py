"""Gives code its method's stable name and its place in the source, for the method view."""

from collections.abc import Callable

import numpy as np

from jitinject.formats.jitdump.lines import LineTable
from jitinject.runtimes import origins
from jitinject.runtimes.runtime import Runtime
from jitinject.support.report import Notice
from jitinject.support.store.files import FileLayer


class MethodNaming:
    """Processes of one runtime that see the same files share a `Namer`, which reads each once."""

    def __init__(self, files: FileLayer, recorded: float) -> None:
        """`recorded` is the wall-clock time at which the recording ended."""
        self._files = files
        self._recorded = recorded
        self._namers: dict[tuple[str, int | None], Namer] = {}

    def namer(self, runtime: Runtime, pid: int, warn: Callable[[Notice], None]) -> "Namer":
        container = pid if self._files.in_container(pid) else None
        if (runtime.name, container) not in self._namers:
            read = origins.reader(self._files, container)
            traced = runtime.origins(read, self._recorded, warn) if runtime.origins else None
            self._namers[runtime.name, container] = Namer(runtime.stable_name, traced)
        return self._namers[runtime.name, container]


class Namer:
    """Names the code of one runtime, and follows its source maps."""

    def __init__(
        self, stable_name: Callable[[bytes], bytes], traced: origins.Origins | None
    ) -> None:
        self._stable_name = stable_name
        self.origins = traced
        self._names: dict[bytes, bytes] = {}

    def name(self, written: bytes) -> bytes:
        """Returns the stable name for a name in a dump."""
        if written not in self._names:
            stable = self._stable_name(written)
            self._names[written] = self.origins.method(stable) if self.origins else stable
        return self._names[written]

    def lines(self, table: LineTable) -> LineTable:
        """Returns the table with original files and lines, where a source map has them."""
        if not self.origins or not any(map(self.origins.traces, table.paths)):
            return table
        rows = np.column_stack([table.files, table.numbers, table.columns]).tolist()
        positions = [self.origins.position(table.paths[file], *place) for file, *place in rows]
        numbered: dict[bytes, int] = {}
        files = np.array([numbered.setdefault(path, len(numbered)) for path, _ in positions])
        numbers = np.array([line for _, line in positions])
        return table._replace(numbers=numbers, files=files, paths=list(numbered))
