"""All that is known about JIT code, on the recording's clock: the layers of every process."""

from collections import defaultdict

from jitinject.arrays import NEVER
from jitinject.discovery.catalog import Catalog
from jitinject.perfdata.processes import Process, Processes
from jitinject.timeline.layers import Layer, dump_layers, perf_map_layer
from jitinject.timeline.space import AddressSpace


class Timeline:
    def __init__(self, catalog: Catalog, processes: Processes) -> None:
        self.layers: dict[Process, list[Layer]] = defaultdict(list)
        """The code that each process made itself."""
        self._left_alone = set(catalog.injected)
        for use in catalog.dumps:
            for process, layer in dump_layers(use, processes):
                self.layers[process].append(layer)
        for process, number in catalog.perf_maps:
            self.layers[process].append(perf_map_layer(number, catalog.files[number]))

    def seen_by(self, process: Process) -> list[tuple[Layer, int]]:
        """Its own and its inherited layers, each with the time after which it sees no more."""
        if process in self._left_alone:
            return []
        return [
            (layer, NEVER if layer.shared else until)
            for forebear, until in process.lineage()
            for layer in self.layers.get(forebear, ())
        ]

    def space(self, process: Process) -> AddressSpace:
        return AddressSpace(process, self.seen_by(process))
