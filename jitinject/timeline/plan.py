"""The plan of the output: which ELF files hold which code, and how each is mapped."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.arrays import Array, Ints, distinct, heads, runs
from jitinject.timeline import ranges
from jitinject.timeline.layers import VACATED
from jitinject.timeline.packing import Pack
from jitinject.timeline.spans import SPAN

ANONYMOUS = -1
"""In place of an image: a mapping that only ends an earlier one."""

MAPPING = np.dtype(
    [
        ("time", "i8"),
        ("pid", "i4"),
        ("image", "i4"),
        ("start", "i8"),
        ("end", "i8"),
        ("pgoff", "i8"),
    ]
)

MEMBER = np.dtype(
    [
        ("file", "i4"),
        ("load", "i4"),
        ("skipped", "i4"),  # bytes of the code that are left out at its start
        ("size", "i4"),
        ("offset", "i4"),  # from the image's first code
        ("column", "i4"),
    ]
)


@dataclass(frozen=True)
class Plan:
    members: Array
    bounds: Ints
    """Image `i` holds the members from `bounds[i]` up to `bounds[i + 1]`."""
    addresses: Ints
    pids: Ints
    """Of each image: where its code begins, and in which process, when it is first mapped."""
    mappings: list[Array]
    """For each process, in order."""
    packed: bool

    def __len__(self) -> int:
        return len(self.addresses)

    def loads_in(self, images: Ints) -> int:
        """How many different loads some of the images hold."""
        firsts = self.bounds[images]
        return len(_number(self.members[runs(firsts, self.bounds[images + 1] - firsts)])[1])

    def all_mappings(self) -> Array:
        return np.concatenate([np.empty(0, MAPPING), *self.mappings])


def plan_per_load(pids: Sequence[int], spans: Sequence[Array], sizes: Sequence[Array]) -> Plan:
    """An image for each load, which all its spans map. `sizes` are those of each file's loads."""
    every, counts = np.concatenate([np.empty(0, SPAN), *spans]), [len(own) for own in spans]
    is_code = every["load"] != VACATED
    code = every[is_code]
    images, firsts = _number(code)

    members = np.zeros(len(firsts), MEMBER)
    members["file"], members["load"] = code["file"][firsts], code["load"][firsts]
    for at, end in pairwise([*heads(members["file"]).tolist(), len(members)]):
        members["size"][at:end] = sizes[members["file"][at]][members["load"][at:end]]
    members["column"] = _columns(code, images)

    mappings = np.empty(len(every), MAPPING)
    mappings["time"], mappings["pid"] = every["since"], np.repeat(pids, counts)
    mappings["start"], mappings["end"] = every["start"], every["end"]
    mappings["image"], mappings["image"][is_code] = ANONYMOUS, images
    mappings["pgoff"] = TEXT_OFFSET + every["start"] - every["origin"]
    return Plan(
        members,
        np.arange(len(members) + 1),
        code["origin"][firsts],
        mappings["pid"][is_code][firsts].astype(np.int64),
        [mappings[start:end] for start, end in pairwise(np.cumsum([0, *counts]))],
        packed=False,
    )


def plan_packed(pids: Sequence[int], packs: Sequence[Sequence[Pack]]) -> Plan:
    """An image for each pack, which is mapped once."""
    contents: list[Array] = []
    mappings = []
    for pid, own in zip(pids, packs, strict=True):
        rows = []
        for since, spans in own:
            image = ANONYMOUS if spans["load"][0] == VACATED else len(contents)
            rows.append((since, pid, image, spans["start"][0], spans["end"][-1], TEXT_OFFSET))
            contents += [spans] * (image != ANONYMOUS)
        mappings.append(np.array(rows, MAPPING))
    mapped = np.concatenate([np.empty(0, MAPPING), *mappings])
    mapped = mapped[mapped["image"] != ANONYMOUS]
    code, counts = np.concatenate([np.empty(0, SPAN), *contents]), [len(c) for c in contents]

    members = np.empty(len(code), MEMBER)
    members["file"], members["load"] = code["file"], code["load"]
    members["skipped"], members["size"] = (
        code["start"] - code["origin"],
        code["end"] - code["start"],
    )
    members["offset"] = code["start"] - np.repeat(mapped["start"], counts)
    loads, _ = _number(code)
    members["column"] = _columns(code, loads)[loads]
    bounds = np.cumsum([0, *counts])
    return Plan(members, bounds, mapped["start"], mapped["pid"].astype(np.int64), mappings, True)


def _number(spans: Array) -> tuple[Ints, Ints]:
    """Numbers the distinct loads. Returns each span's number, and each number's first span."""
    keys = spans["file"].astype(np.int64) << 32 | spans["load"]
    order = np.argsort(keys, kind="stable")
    firsts = order[heads(keys[order])]
    return keys[firsts].searchsorted(keys), firsts


def _columns(spans: Array, loads: Ints) -> Ints:
    """For each load a number that no load which shares an address with it has; mostly 0."""
    order = np.argsort(spans["start"], kind="stable")
    at, _ = ranges.gaps(spans["start"][order], spans["end"][order])
    pile = at.searchsorted(np.arange(len(spans)), "right")
    pairs = distinct(pile << 32 | loads[order])
    piles, members = pairs >> 32, pairs & 0xFFFFFFFF
    columns = np.zeros(loads.max(initial=-1) + 1, np.int64)
    columns[members] = np.arange(len(pairs)) - piles.searchsorted(piles)
    in_several = np.flatnonzero(np.bincount(members) > 1)  # moved, or cut in pieces
    columns[in_several] = columns.max(initial=0) + 1 + np.arange(len(in_several))
    return columns
