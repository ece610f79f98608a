"""What `--methods` shows for code: its method's stable name, and its place in the source."""

from collections.abc import Callable

import numpy as np

from jitinject.jitdump.lines import LineTable
from jitinject.report import Notice
from jitinject.runtimes import origins
from jitinject.runtimes.runtime import Runtime
from jitinject.store.files import FileLayer


class MethodNaming:
    """Processes of one runtime that see the same files share a `Namer`, which reads each once."""

    def __init__(self, files: FileLayer, recorded: float) -> None:
        """`recorded` is the wall-clock time at which the recording ended."""
        self._files, self._recorded = files, recorded
        self._namers: dict[tuple[str, int | None], Namer] = {}

    def namer(self, runtime: Runtime, pid: int, warn: Callable[[Notice], None]) -> "Namer":
        container = pid if self._files.in_container(pid) else None
        if (runtime.name, container) not in self._namers:
            read = origins.reader(self._files, container)
            traced = runtime.origins(read, self._recorded, warn) if runtime.origins else None
            self._namers[runtime.name, container] = Namer(runtime.stable_name, traced)
        return self._namers[runtime.name, container]


class Namer:
    def __init__(
        self, stable_name: Callable[[bytes], bytes], traced: origins.Origins | None
    ) -> None:
        self._stable_name, self._origins = stable_name, traced
        self._names: dict[bytes, bytes] = {}

    def name(self, written: bytes) -> bytes:
        if written not in self._names:
            stable = self._stable_name(written)
            self._names[written] = self._origins.method(stable) if self._origins else stable
        return self._names[written]

    def lines(self, table: LineTable) -> LineTable:
        if not self._origins or not any(map(self._origins.traces, table.paths)):
            return table
        rows = np.column_stack([table.files, table.numbers, table.columns]).tolist()
        positions = [self._origins.position(table.paths[file], *place) for file, *place in rows]
        numbered: dict[bytes, int] = {}
        files = np.array([numbered.setdefault(path, len(numbered)) for path, _ in positions])
        numbers = np.array([line for _, line in positions])
        return table._replace(numbers=numbers, files=files, paths=list(numbered))
