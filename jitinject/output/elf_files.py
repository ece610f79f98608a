"""Builds the planned ELF files, a batch at a time, and puts them into their folder."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from elfgen import Function
from elfgen.writer import Mirror, Module, build_all, mirror_room
from jitinject.arrays import Ints, distinct, groups, heads
from jitinject.discovery.catalog import Catalog
from jitinject.output.destination import Output
from jitinject.output.functions import FunctionReader, host_of
from jitinject.perfdata import features
from jitinject.perfdata.layouts import Sample
from jitinject.perfdata.opening import Input, Run
from jitinject.placement.plan import Plan
from jitinject.report import Kind
from jitinject.viewers.perf_unwind_tables import FreeSpace

BATCH_BYTES = 1 << 19
MEMBER_BYTES = 1024
"""What a function costs in memory besides its code, roughly."""


class Names:
    """The file name of each image: `jitted-PID-INDEX.so`, or `jitted-PID-pack-N.so`."""

    def __init__(self, plan: Plan, catalog: Catalog) -> None:
        self._numbers = np.zeros(len(plan), np.uint64)
        highest: dict[int, int] = defaultdict(int)
        if plan.namesakes is None:
            self._pattern, self._pids = "jitted-%d-pack-%d.so", plan.pids
        else:
            self._pattern = "jitted-%d-%d.so"
            self._pids = np.array(catalog.pids, np.int64)[plan.namesakes["file"]]
            for file, images in groups(plan.namesakes["file"]):
                pid, indices = catalog.pids[file], catalog.files[file].indices
                self._numbers[images] = indices[plan.namesakes["load"][images]]
                highest[pid] = max(highest[pid], int(indices.max()))
        for pid, images in groups(self._pids):
            self._renumber(images, highest[pid])

    def _renumber(self, images: Ints, highest: int) -> None:
        """Where a process uses an index again, the later load gets one that no load has."""
        order = images[np.argsort(self._numbers[images], kind="stable")]
        again = np.delete(order, heads(self._numbers[order]))
        if highest + len(again) >= 2**64:
            again, highest = images, 0
        self._numbers[np.sort(again)] = highest + 1 + np.arange(len(again), dtype=np.uint64)

    def of(self, images: Ints | slice) -> list[str]:
        pairs = zip(self._pids[images].tolist(), self._numbers[images].tolist(), strict=True)
        return [self._pattern % pair for pair in pairs]


@dataclass
class Batch:
    names: list[str]
    images: list[bytes] = field(default_factory=list)
    build_ids: bytearray = field(default_factory=bytearray)
    mirrors: dict[int, tuple[int, Mirror]] = field(default_factory=dict)
    bad_lines: dict[str, int] = field(default_factory=dict)
    """By dump, so far."""


class ImageWriter:
    def __init__(self, plan: Plan, catalog: Catalog, source: Input, output: Output) -> None:
        self.plan, self.names, self.output = plan, Names(plan, catalog), output
        self.size = 0
        self.build_ids = bytearray()
        """Entries for the recording's list of build ids."""
        self.mirrors: dict[int, tuple[int, Mirror]] = {}
        """By image, each with its base."""
        self._order, host = source.recording.order, host_of(source.recording)
        files = distinct(plan.members["file"]).tolist()
        self._readers = {file: FunctionReader(catalog.files[file], host) for file in files}
        # Only a recording with copied stacks is unwound by tables.
        self.makes_mirrors = source.recording.events.any_has(Sample.STACK_USER)
        self._free = FreeSpace.around(source.processes, plan) if self.makes_mirrors else None

    def build(self) -> Iterator[Batch]:
        """Only reads, so that it can run in a fork."""
        for numbers in self._batches():
            modules, batch = list(self._modules(numbers)), Batch(self.names.of(numbers))
            built = zip(batch.names, modules, build_all(modules), strict=True)
            for number, (name, module, image) in enumerate(built, numbers.start):
                batch.images.append(image.data)
                path = self.output.prefix + name.encode()
                batch.build_ids += features.build_id_record(path, image.build_id, self._order)
                if image.mirror and module.mirror is not None:
                    batch.mirrors[number] = (
                        self.plan.addresses[number] + module.mirror,
                        image.mirror,
                    )
            batch.bad_lines = {
                r.file.name: r.bad_lines for r in self._readers.values() if r.bad_lines
            }
            yield batch

    def write(self, batches: Iterable[Batch], run: Run) -> None:
        done, batch = 0, Batch([])
        for batch in batches:
            for name, image in zip(batch.names, batch.images, strict=True):
                self.output.folder.add(name, image)
            self.size += sum(map(len, batch.images))
            self.build_ids += batch.build_ids
            self.mirrors |= batch.mirrors
            done += len(batch.names)
            run.progress("Writing ELF files", done, len(self.plan))
        for file, count in batch.bad_lines.items():
            advice = "That code keeps its name, but has no source lines."
            run.notices.add(
                Kind.BAD_LINES, f"{file} has line tables that cannot be read", advice, count
            )

    def _batches(self) -> Iterator[slice]:
        costs = np.cumsum(self.plan.members["size"].astype(np.int64) + MEMBER_BYTES)
        firsts = heads(costs[self.plan.bounds[1:] - 1] // BATCH_BYTES).tolist()
        return (slice(*pair) for pair in pairwise([*firsts, len(self.plan)]))

    def _modules(self, batch: slice) -> Iterator[Module]:
        bounds = self.plan.bounds[batch.start : batch.stop + 1]
        members = self.plan.members[bounds[0] : bounds[-1]]
        functions: dict[int, Function] = {}
        for file, numbers in groups(members["file"]):
            read = self._readers[file].read(members[numbers])
            functions.update(zip(numbers.tolist(), read, strict=True))
        files, extents = members["file"].tolist(), pairwise((bounds - bounds[0]).tolist())
        for (first, end), address in zip(extents, self.plan.addresses[batch].tolist(), strict=True):
            own = [functions[number] for number in range(first, end)]
            yield Module(own, self._readers[files[first]].target, self._mirror(own, address))

    def _mirror(self, functions: list[Function], address: int) -> int | None:
        if not self._free:
            return None
        if not any(function.eh_frame for function in functions):
            return 0  # an empty table needs no place
        start = self._free.take(mirror_room(functions), below=address)
        return None if start is None else start - address
