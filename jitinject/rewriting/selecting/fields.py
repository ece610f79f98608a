"""The addresses that some samples of one process hold, field by field."""

from collections.abc import Sequence

import numpy as np

from jitinject.codemap.timeline.space import AddressSpace
from jitinject.formats.perfdata.samples import Samples
from jitinject.rewriting.selecting.addresses import Owned
from jitinject.rewriting.synthetic_code import ENDINGS
from jitinject.samples.quality import StackCounts
from jitinject.support.arrays import Ints, among
from jitinject.support.arrays.repeats import Repeats
from jitinject.support.arrays.tally import Hits


class HitField:
    """The addresses in one field of the samples, such as their call chains."""

    def __init__(
        self, space: AddressSpace, addresses: Ints, per_sample: Ints | None, times: Ints
    ) -> None:
        """Without `per_sample` the addresses are the IPs: one each, and every one is counted."""
        self._addresses = addresses
        self._per_sample = per_sample
        self._times = times
        self.repeats = Repeats(addresses)
        self.cells = space.cells(self.repeats.values)
        """For each different address, the start of its cell."""

    def addresses_in(self, cells: Ints, owners: Ints) -> Owned:
        """The different addresses in the ascending `cells`, each with its cell's owner."""
        rows = cells.searchsorted(self.cells).clip(max=len(cells) - 1)
        inside = cells[rows] == self.cells
        return Owned(self.repeats.values[inside], owners[rows[inside]])

    def hits_in(self, cells: Ints) -> Hits:
        """The single hits in the ascending `cells`, each with its address as its key."""
        positions = np.flatnonzero(self.repeats.spread(among(self.cells, cells)))
        keys = self._addresses[positions]
        if self._per_sample is None:
            times = self._times[positions]
            return Hits(keys, times, times, np.ones_like(keys))
        times = self._times[self._per_sample.cumsum().searchsorted(positions, "right")]
        return Hits(keys, times, times, np.zeros_like(keys))

    def counts_in(self, cells: Ints) -> Ints:
        """For each sample, the number of its hits in the ascending `cells`."""
        inside = self.repeats.spread(among(self.cells, cells))
        if (counts := self._per_sample) is None:
            return inside.astype(np.int64)
        sums = np.add.reduceat(np.append(inside, False), counts.cumsum() - counts, dtype="i4")
        return np.where(counts > 0, sums, 0)


def fields_of(space: AddressSpace, samples: Samples, rows: Ints) -> list[HitField]:
    """`rows` are in order of time. The IPs, if the samples have any, come last."""
    times = samples.times[rows]
    fields = [HitField(space, *field, times) for field in samples.addresses(rows)]
    if samples.ips is not None:
        fields.append(HitField(space, samples.ips[rows], None, times))
    return fields


def count_stacks(
    counts: StackCounts, samples: Samples, rows: Ints, hits: Sequence[HitField], jit_cells: Ints
) -> None:
    """`rows` are samples of the process, and `hits` their fields."""
    counts.samples += len(rows)
    if copies := samples.copies:
        cut = rows[copies.cut[rows]]
        counts.copied += len(rows)
        counts.cut += len(cut)
        counts.cut_bytes += 4 * int((copies.ends[cut] - copies.starts[cut]).sum())
    if samples.ips is None or any(field is not samples.chains for field in samples.fields):
        counts.unknown += len(rows)
    else:
        jit_cells = jit_cells[jit_cells < ENDINGS]
        *chains, ips = (field.counts_in(jit_cells) for field in hits)
        frames = (chains[0] if chains else ips)[ips == 0]
        counts.with_jit_frame += len(rows) - int(np.count_nonzero(frames == 0))
        counts.with_jit_caller += int(np.count_nonzero(frames > 1))
