"""A plain reader of our output, and a plain viewer: the newest mapping over an address wins."""

import os
import struct
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from tests.harness.builders import recording as kinds
from tests.harness.judges import UNKNOWN


class Record(NamedTuple):
    kind: int
    data: bytes

    def field(self, shape, at):
        return struct.unpack_from("<" + shape, self.data, at)[0]

    @property
    def time(self):
        """In the builder's default layout."""
        return self.field("Q", 24 if self.kind == kinds.SAMPLE else -8) * (self.kind < kinds.ATTR)


class Mapping(NamedTuple):
    time: int
    pid: int
    tid: int
    start: int
    size: int
    pgoff: int
    name: str


def records_in(path):
    """Of a little-endian file."""
    data = Path(path).read_bytes()
    at, size = struct.unpack_from("<QQ", data, 40)
    end, records = at + size, []
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        records.append(Record(kind, data[at : at + size]))
        at += size + (records[-1].field("Q", 8) if kind == kinds.AUXTRACE else 0)
    return records


def features_in(path):
    data = Path(path).read_bytes()
    table, bits = sum(struct.unpack_from("<QQ", data, 40)), int.from_bytes(data[72:104], "little")
    numbers = [number for number in range(256) if bits >> number & 1]
    extents = struct.iter_unpack("<QQ", data[table : table + 16 * len(numbers)])
    return {n: data[at : at + size] for n, (at, size) in zip(numbers, extents, strict=True)}


def as_mapping(record):
    name = record.data[72 if record.kind == kinds.MMAP2 else 40 :].partition(b"\0")[0]
    return Mapping(record.time, *struct.unpack_from("<iiQQQ", record.data, 8), os.fsdecode(name))


def mappings_in(path, containing=""):
    records = [one for one in records_in(path) if one.kind in (kinds.MMAP, kinds.MMAP2)]
    return [one for one in map(as_mapping, records) if containing in one.name]


def symbols_in(path):
    """Start, end and name of each function."""
    with open(path, "rb") as file:
        symbols = list(ELFFile(file).get_section_by_name(".symtab").iter_symbols())
    symbols = [one for one in symbols if one["st_info"]["type"] == "STT_FUNC"]
    return [(one["st_value"], one["st_value"] + one["st_size"], one.name) for one in symbols]


def stacks_in(path):
    """The names in each sample's call chain, in order of time."""
    maps, stacks, symbols = defaultdict(list), [], cache(symbols_in)

    def name(pid, address):
        found = [one for one in maps[pid] if 0 <= address - one.start < one.size]
        if not found or not found[-1].name.endswith(".so"):
            return UNKNOWN
        offset = address - found[-1].start + found[-1].pgoff
        return next(
            (n for low, high, n in symbols(found[-1].name) if low <= offset < high), UNKNOWN
        )

    for record in sorted(records_in(path), key=lambda record: record.time):
        if record.kind in (kinds.MMAP, kinds.MMAP2):
            maps[record.field("i", 8)].append(as_mapping(record))
        elif record.kind == kinds.FORK:
            maps[record.field("i", 8)] = list(maps[record.field("i", 12)])
        elif record.kind == kinds.SAMPLE:
            chain = struct.unpack_from(f"<{record.field('Q', 40) - 1}Q", record.data, 56)
            stacks.append([name(record.field("i", 16), address) for address in chain])
    return stacks
