"""Keeps the JIT code of every process as layers, on the recording's clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy

from jitinject.codemap.discovery.catalog import Catalog
from jitinject.codemap.timeline.dump_layers import deal
from jitinject.codemap.timeline.layers import Layer, perf_map_layer
from jitinject.codemap.timeline.moves import with_vacancies
from jitinject.codemap.timeline.space import AddressSpace
from jitinject.formats.perfdata.memory import Memory
from jitinject.formats.perfdata.processes import Process, Processes
from jitinject.support.arrays import NEVER, Mask


class Timeline:
    def __init__(self, catalog: Catalog, processes: Processes) -> None:
        self.layers: dict[Process, list[tuple[Layer, int]]] = defaultdict(list)
        """The code that each process did not inherit, with the time after which it sees no more."""
        self._left_alone = set(catalog.injected)
        for process, layer, until in deal(catalog.dumps, processes):
            self.layers[process].append((layer, until))
        self._add_vacancies()
        for process, number in catalog.perf_maps:
            self.layers[process].append((perf_map_layer(number, catalog.files[number]), NEVER))

    def adding(self, layer: Layer, processes: Iterable[Process]) -> "Timeline":
        """Returns a copy in which the processes also see this, even those that are left alone."""
        other = copy(self)
        other.layers = defaultdict(list, self.layers)
        for process in processes:
            other.layers[process] = [*other.layers[process], (layer, NEVER)]
        return other

    def without(self, unwanted: Callable[[Memory, Layer], Mask]) -> "Timeline":
        """Returns a copy that lacks some rows of its layers. Forks go on sharing theirs."""
        kept: dict[Layer, Layer] = {}
        other = copy(self)
        other.layers = defaultdict(list)
        for process, layers in self.layers.items():
            for layer, until in layers:
                if layer not in kept:
                    rows = unwanted(process.memory(), layer)
                    kept[layer] = layer.rows(~rows) if rows.any() else layer
                if len(kept[layer].loads):
                    other.layers[process].append((kept[layer], until))
        return other

    def _add_vacancies(self) -> None:
        finished: dict[Layer, Layer] = {}
        for process, layers in self.layers.items():
            for layer, _ in layers:
                if layer.moved_from is not None and layer not in finished:
                    timed = (seen for seen in self.seen_by(process) if not seen[0].fallback)
                    others = [seen for seen in timed if seen[0] is not layer]
                    finished[layer] = with_vacancies(layer, others)
        for layers in self.layers.values():
            layers[:] = [(finished.get(layer, layer), until) for layer, until in layers]

    def seen_by(self, process: Process) -> list[tuple[Layer, int]]:
        """Returns the layers of a process, and then those of each of its forebears."""
        if process in self._left_alone:
            return list(self.layers.get(process, ()))
        return [
            (layer, NEVER if layer.shared else min(until, left))
            for forebear, left in process.lineage()
            for layer, until in self.layers.get(forebear, ())
        ]

    def space(self, process: Process) -> AddressSpace:
        return AddressSpace(process, self.seen_by(process))
