"""Parses the line entries of many debug records together."""

import re
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise, starmap
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump import layouts
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.index import NONE
from jitinject.formats.jitdump.layouts import Layouts, fixed_part
from jitinject.formats.jitdump.text import as_path, on_one_line
from jitinject.support.arrays import Ints, unaligned

OLD_TEXT_OFFSET = 0x40
"""Where perf's ELF files once had their code. Some runtimes still add it to line addresses."""
EVIDENCE = 256
"""So many records are asked whether they do."""

_FILE_NAMES = re.compile(rb".{%d}([^\0]*)\0" % layouts.LINE_ENTRY_SIZE, re.DOTALL)


class Entries(NamedTuple):
    """The undecoded entries of one record."""

    data: bytes
    number: int


class LineTable(NamedTuple):
    addresses: Ints
    numbers: Ints
    files: Ints
    paths: list[bytes]
    columns: Ints
    """The entries' discriminators, where V8 puts the column."""


def entries_of(record: bytes, formats: Layouts) -> Entries:
    if not record:
        return Entries(b"", 0)
    (count,) = struct.unpack_from(formats.order + "Q", record, layouts.DEBUG_INFO_SIZE - 8)
    return Entries(record[layouts.DEBUG_INFO_SIZE :], count)


def parse(records: Sequence[Entries], formats: Layouts) -> list[LineTable | None]:
    """Finds the entries of each record; None if it has none, or not as many as it says."""
    names = [_file_names(record) for record in records]
    counts = np.array([len(own) for own in names], np.int64)
    sizes = np.array([len(record.data) for record in records], np.int64)
    bounds = np.append(0, np.cumsum(counts))

    lengths = np.fromiter(map(len, chain.from_iterable(names)), np.int64, bounds[-1])
    before = np.append(0, np.cumsum(lengths + layouts.LINE_ENTRY_SIZE + 1))
    starts = before[:-1] + np.repeat(np.cumsum(sizes) - sizes - before[bounds[:-1]], counts)
    data = np.frombuffer(b"".join(record.data for record in records), np.uint8)
    shape = fixed_part(formats.line_entry)
    fixed = unaligned(data, f"V{shape.itemsize}")[starts].view(shape)
    addresses = fixed["address"].astype(np.int64)
    numbers = fixed["line"].astype(np.int64)

    paths = []
    file_numbers = []
    for own in names:
        if layouts.SAME_FILE in own:
            own = _spelled_out(own)
        numbered = {path: number for number, path in enumerate(dict.fromkeys(own))}
        paths.append([_fit_path(path) for path in numbered])
        file_numbers.append(map(numbered.__getitem__, own))
    files = np.fromiter(chain.from_iterable(file_numbers), np.int64, bounds[-1])
    columns = fixed["discriminator"].astype(np.int64)
    return [
        LineTable(addresses[rows], numbers[rows], files[rows], own, columns[rows]) if own else None
        for rows, own in zip(starmap(slice, pairwise(bounds.tolist())), paths, strict=True)
    ]


@lru_cache(maxsize=1024)
def _fit_path(source: bytes) -> bytes:
    return on_one_line(as_path(source))


def _file_names(record: Entries) -> list[bytes]:
    if not record.number:
        return []
    # The added terminator spares the pattern from failing, slowly, at every byte of a bad tail.
    names: list[bytes] = _FILE_NAMES.findall(record.data + b"\0")
    return names if len(names) == record.number else []


def _spelled_out(names: list[bytes]) -> list[bytes]:
    before = b""
    return [before := before if name == layouts.SAME_FILE else name for name in names]


def address_bias(dump: Dump, offset: int, known_to_add: bool) -> int:
    """What the runtime added to its line addresses, going by a spread of the dump's records.

    With `offset` added, no table begins in the first so many bytes of its code. That alone
    may be chance, so a table must also run past its code, or several begin exactly there.
    """
    loads = np.flatnonzero(dump.index.debug_info_of != NONE)
    loads = loads[:: max(len(loads) // EVIDENCE, 1)]
    records = [entries_of(record, dump.layouts) for record in dump.debug_infos(loads)]
    firsts = []
    overruns = 0
    for load, table in zip(loads.tolist(), parse(records, dump.layouts), strict=True):
        if table:
            start = int(dump.addresses[load])
            size = int(dump.sizes[load])
            first = int(table.addresses.min()) - start
            last = int(table.addresses.max()) - start
            if -size - offset <= first and last <= size + offset:
                firsts.append(first)
                overruns += last > size
    if any(first < offset for first in firsts):
        return 0
    return offset if known_to_add or overruns or firsts.count(offset) > 1 else 0
