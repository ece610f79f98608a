"""The plan of the output: which ELF files hold which code, and how each is mapped."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from elfgen import TEXT_OFFSET
from jitinject.arrays import Array, Ints, distinct, groups, heads, ranges, runs
from jitinject.placement.epochs import Pack
from jitinject.placement.spans import SPAN
from jitinject.timeline.layers import VACATED
from jitinject.viewers.hotspot_overlapping_modules import neighbourhoods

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
    namesakes: Array | None
    """Of each image, the load that it is named after; None for packs."""

    def __len__(self) -> int:
        return len(self.addresses)

    def loads_in(self, images: Ints) -> int:
        """How many different loads some of the images hold."""
        if self.namesakes is not None:
            return len(distinct(images))
        firsts = self.bounds[images]
        return len(_number(self.members[runs(firsts, self.bounds[images + 1] - firsts)])[1])

    def all_mappings(self) -> Array:
        return np.concatenate([np.empty(0, MAPPING), *self.mappings])


def plan_per_load(
    pids: Sequence[int], spans: Sequence[Array], sizes: Sequence[Array], hot: Ints
) -> Plan:
    """An image for each load, which all its spans map.

    `sizes` are those of each file's loads, and `hot` the keys of the loads with several samples.
    """
    every, counts = np.concatenate([np.empty(0, SPAN), *spans]), [len(own) for own in spans]
    is_code = every["load"] != VACATED
    code = every if is_code.all() else every[is_code]
    images, firsts = _number(code)
    origins = code["origin"][firsts]

    loads = np.zeros(len(firsts), MEMBER)
    loads["file"], loads["load"] = code["file"][firsts], code["load"][firsts]
    loads["column"] = _columns(code, images)
    is_hot = (
        np.isin(keys_of(loads), hot, kind="sort") if len(hot) else np.zeros(len(loads), np.bool_)
    )
    fixed = np.bincount(images, code["origin"] != origins[images], len(loads)) == 0
    by_address, leaders, group_sizes = np.empty((3, len(loads)), np.int64)
    for file, own in groups(loads["file"]):  # a run of consecutive images
        loads["size"][own] = sizes[file][loads["load"][own]]
        by_address[own] = order = own[np.argsort(origins[own], kind="stable")]
        extents = origins[order], origins[order] + loads["size"][order]
        leaders[order], group_sizes[order] = neighbourhoods(*extents, is_hot[order], fixed[order])
        leaders[order] += own[0]
    held, addresses = by_address[runs(leaders, group_sizes)], origins[by_address[leaders]]
    members = loads[held]
    members["offset"] = origins[held] - np.repeat(addresses, group_sizes)

    mappings = np.empty(len(every), MAPPING)
    mappings["time"], mappings["pid"] = every["since"], np.repeat(pids, counts)
    mappings["start"], mappings["end"] = every["start"], every["end"]
    mappings["image"], mappings["image"][is_code] = ANONYMOUS, images
    mappings["pgoff"] = TEXT_OFFSET + every["start"] - every["origin"]
    mappings["pgoff"][is_code] += (origins - addresses)[images]
    return Plan(
        members,
        np.append(0, np.cumsum(group_sizes)),
        addresses,
        mappings["pid"][is_code][firsts].astype(np.int64),
        [mappings[start:end] for start, end in pairwise(np.cumsum([0, *counts]))],
        loads,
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
    return Plan(members, bounds, mapped["start"], mapped["pid"].astype(np.int64), mappings, None)


def keys_of(rows: Array) -> Ints:
    """One number for a row's file and load."""
    keys: Ints = rows["file"].astype(np.int64) << 32 | rows["load"]
    return keys


def _number(spans: Array) -> tuple[Ints, Ints]:
    """Numbers the distinct loads. Returns each span's number, and each number's first span."""
    keys = keys_of(spans)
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
