"""Which code the samples hit while it owned the address, and from when to when."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jitinject.codemap.timeline.space import AddressSpace, Occupants
from jitinject.rewriting.selecting.addresses import HitAddresses, Owned
from jitinject.samples.quality import StackCounts
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.tally import Hits, Tally


class Totals(NamedTuple):
    """A selection without its address space, so that it can be sent and added to another."""

    hits: list[Hits]
    addresses: Owned
    named_samples: int
    late_samples: int
    stacks: StackCounts


@dataclass
class Selection:
    """What the samples of one process hit."""

    space: AddressSpace
    code: Tally = field(default_factory=Tally)
    """By owner."""
    unnamed: Tally = field(default_factory=Tally)
    """By cell: addresses in neither code nor a file. Only samples in JIT memory are counted."""
    native: Tally = field(default_factory=Tally)
    """By cell: addresses in a file."""
    binaries: Tally = field(default_factory=Tally)
    """The same, by the number of the file's mapping."""
    addresses: HitAddresses = field(default_factory=HitAddresses)
    """Empty unless the scan was asked for them."""
    named_samples: int = 0
    late_samples: int = 0
    stacks: StackCounts = field(default_factory=StackCounts)
    """Of a process that can see JIT code."""

    @property
    def jit_samples(self) -> int:
        return self.named_samples + int(self.unnamed.total().samples.sum())

    @property
    def _tallies(self) -> tuple[Tally, ...]:
        return self.code, self.unnamed, self.native, self.binaries

    def totals(self) -> Totals:
        hits = [tally.total() for tally in self._tallies]
        return Totals(
            hits, self.addresses.total(), self.named_samples, self.late_samples, self.stacks
        )

    def add_totals(self, totals: Totals) -> None:
        for tally, hits in zip(self._tallies, totals.hits, strict=True):
            tally.add(hits)
        self.addresses.add(totals.addresses)
        self.named_samples += totals.named_samples
        self.late_samples += totals.late_samples
        self.stacks.add_counts(totals.stacks)

    def add(self, cells: Hits, occupants: Occupants) -> None:
        owned = occupants.owner != NOBODY
        native = occupants.native != NOBODY
        self.code.add(cells._replace(keys=occupants.owner).where(owned & ~native))
        self.native.add(cells.where(native))
        in_jit_memory = cells._replace(samples=cells.samples * occupants.anonymous)
        self.unnamed.add(in_jit_memory.where(~occupants.named & ~native))
        self.binaries.add(cells._replace(keys=occupants.native).where(native))
        self.named_samples += int(cells.samples[occupants.named].sum())
        self.late_samples += int(cells.samples[occupants.late].sum())
