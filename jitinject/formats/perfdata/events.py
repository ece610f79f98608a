"""The recorded events, and which layout each record therefore has."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Flag, Sample
from jitinject.support.arrays import Array, Ints, groups
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.errors import JitinjectError

BPF_OUTPUT = (1, 10)
"""The type and config of the software event through which BPF programs write."""
CPU_CLOCK = (1, 0)
DUMMY = (1, 9)
"""An event without samples, which carries the side band."""
FLAGS = slice(40, 48)
"""In an attribute."""


def unknown_layout(what: str) -> JitinjectError:
    return JitinjectError(
        f"cannot read the recording: {what}, which this jitinject does not know. "
        "Unless it is damaged, upgrade jitinject, or record without perf's newest options."
    )


class Event(NamedTuple):
    """An attribute and its ids, as the file has them."""

    attribute: bytes
    ids: bytes

    def kind(self, order: str) -> tuple[int, int]:
        """Returns its type and config."""
        kind, _, config, _ = struct.unpack_from(order + layouts.ATTRIBUTE_HEAD, self.attribute)
        return kind, config

    def has(self, flag: Flag, order: str) -> bool:
        return _has_flag(self.attribute[FLAGS], flag, order)


def _has_flag(flags: bytes, position: Flag, order: str) -> bool:
    """C fills a bit field from the other end on big-endian."""
    byte, bit = divmod(position, 8)
    return bool(flags[byte] >> (bit if order == "<" else 7 - bit) & 1)


@dataclass(frozen=True)
class Layout:
    """Where an event's records keep their fields. Positions count 8-byte words."""

    sample_type: int
    read_format: int
    branch_sample_type: int
    user_register_mask: int
    has_trailer: bool
    from_bpf: bool
    """Whether a BPF program fills the RAW field, and nothing of variable size stands before it."""
    clock: int | None = field(compare=False)
    period: int = field(compare=False)

    @classmethod
    def parse(cls, attribute: bytes, order: str) -> "Layout":
        shape = struct.Struct(order + layouts.ATTRIBUTE)
        fields = shape.unpack_from(attribute.ljust(shape.size, b"\0"))
        kind, _, config, period, sample_type, read_format, flags = fields[:7]
        variable = sample_type & (Sample.READ | Sample.CALLCHAIN | Sample.RAW)
        branches, registers, _, clock = fields[11:]
        return cls(
            sample_type,
            read_format,
            branches,
            registers,
            _has_flag(flags, Flag.SAMPLE_ID_ALL, order),
            (kind, config) == BPF_OUTPUT and variable == Sample.RAW,
            clock if _has_flag(flags, Flag.USE_CLOCKID, order) else None,
            period,
        )

    def has(self, wanted: Sample) -> bool:
        return bool(self.sample_type & wanted)

    @property
    def user_registers(self) -> int:
        return self.user_register_mask.bit_count()

    @cached_property
    def head(self) -> list[Sample]:
        return [one for one in layouts.SAMPLE_HEAD if self.has(one)]

    @cached_property
    def trailer(self) -> list[Sample]:
        return [one for one in layouts.TRAILER if self.has(one) and self.has_trailer]

    def in_sample(self, wanted: Sample) -> int | None:
        """The field's distance from the start of a sample."""
        return 1 + self.head.index(wanted) if self.has(wanted) else None

    def in_trailer(self, wanted: Sample) -> int | None:
        """The field's distance from the end of another record, so a negative number."""
        trailer = self.trailer
        return trailer.index(wanted) - len(trailer) if wanted in trailer else None


class Events:
    """All events of a recording."""

    def __init__(self, events: Sequence[Event], order: str) -> None:
        self.all = tuple(events)
        each = [Layout.parse(event.attribute, order) for event in events]
        self.layouts = list(dict.fromkeys(each))
        for name, known in layouts.KNOWN_BITS.items():
            if (bits := max(getattr(layout, name) for layout in self.layouts)) >> known:
                raise unknown_layout(f"an event's {name} has the bit {bits.bit_length() - 1}")
        self.first = each[0]
        # As in perf, the first event says where ids are, and unknown ids belong to it.
        self.id_field = Sample.IDENTIFIER if self.first.has(Sample.IDENTIFIER) else Sample.ID
        ids = [np.frombuffer(event.ids, order + "i8", len(event.ids) // 8) for event in events]
        all_ids = np.concatenate([*ids, [0]], dtype=np.int64)
        by_id = np.argsort(all_ids, kind="stable")
        self._ids = all_ids[by_id]
        self._event_of_id = np.repeat([*range(len(ids)), 0], [*map(len, ids), 1])[by_id]
        self._layout_of_event = Numbering[Layout]().of(each)
        self.periods = np.array([layout.period % 2**63 for layout in each])
        """Those of samples that do not state their own."""

    def any_has(self, wanted: Sample) -> bool:
        return any(layout.has(wanted) for layout in self.layouts)

    @property
    def from_bpf(self) -> bool:
        return any(layout.from_bpf for layout in self.layouts)

    @property
    def timed(self) -> bool:
        """Whether samples and other records say when they happened."""
        return any(Sample.TIME in layout.trailer for layout in self.layouts)

    def numbers_of(self, ids: Array) -> Ints:
        at = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
        numbers: Ints = self._event_of_id[at] * (self._ids[at] == ids)
        return numbers

    def by_layout(self, ids: Array) -> Iterator[tuple[Layout, Ints]]:
        """Sorts records by their ids: each layout with the positions of its records."""
        for number, positions in groups(self._layout_of_event[self.numbers_of(ids)]):
            yield self.layouts[number], positions
