"""Each vectorised function against a plain, slow twin."""

import os
import struct
import tempfile
from contextlib import contextmanager
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jitinject.codemap.timeline.layers import VACATED, Layer
from jitinject.codemap.timeline.space import LATE_WINDOW, AddressSpace
from jitinject.formats.jitdump import dump as dumps
from jitinject.formats.jitdump import walk as dump_walk
from jitinject.formats.jitdump.text import on_one_line
from jitinject.formats.perfdata.new_mappings import NEW_MAPPING
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.samples import Field, Samples
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.walk import windows
from jitinject.rewriting.layouts.region_map import trim_remaps
from jitinject.rewriting.selecting.hits import resolve_hits
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays.ownership import NOBODY, Ownership
from jitinject.support.arrays.repeats import Repeats
from jitinject.support.source import Source
from tests.harness.builders.dump import Dump

WIDTH, TIMES = 24, 12
orders = st.sampled_from("<>")
ranges = st.tuples(st.integers(1, WIDTH - 1), st.integers(1, 12)).map(
    lambda pair: (pair[0], min(sum(pair), WIDTH))
)


def timed(*more):
    """Lists of (time, range, ...), in order of time."""
    rows = st.lists(st.tuples(st.integers(1, TIMES), ranges, *more), max_size=12)
    return rows.map(lambda rows: sorted(rows, key=lambda row: row[0]))


def columns(rows):
    table = np.array([(*row[1], row[0]) for row in rows], np.int64).reshape(-1, 3)
    return tuple(table.T)


@contextmanager
def source_of(data):
    with open(os.memfd_create("test"), "w+b") as file:
        file.write(data)
        file.flush()
        yield Source("test", file.fileno(), len(data))


def plain_record_offsets(data, order):
    offsets, at = [], 0
    while at + 8 <= len(data):
        kind, _, size = struct.unpack_from(order + "IHH", data, at)
        field = order + {66: "I", 71: "Q"}.get(kind, "")
        if not 8 + struct.calcsize(field) <= size <= len(data) - at:
            break
        size += sum(struct.unpack_from(field, data, at + 8))
        if at + size > len(data):
            break
        offsets.append(at)
        at += size
    return offsets, at


@st.composite
def streams(draw):
    """Records whose bodies look like records, with odd sizes, payloads and a ragged end."""
    order = draw(orders)
    header = struct.Struct(order + "IHH").pack
    decoys = st.lists(st.sampled_from([0, 8, 8, 16, 24, 40]).map(lambda n: header(9, 0, n)))
    data = b""
    for kind in draw(st.lists(st.sampled_from([9, 9, 9, 9, 10, 68, 66, 71, 74, 300]), max_size=40)):
        body, payload = b"".join(draw(decoys)), b""
        if kind in (66, 71):
            body, payload = struct.pack(order + ("I" if kind == 66 else "Q"), len(body)), body
        body += bytes(draw(st.integers(0, 7)) if kind == 74 else 0)
        data += header(kind, 0, 8 + len(body)) + body + payload
    return order, data[: len(data) - draw(st.integers(0, 20))] + draw(st.binary(max_size=12))


@given(streams(), st.sampled_from([256, 1000, 1 << 20]))
def test_the_record_walk(stream, window_size):
    order, data = stream
    with source_of(data) as source:
        found = list(windows(source, order, window_size))
    offsets = [window.offset + 8 * int(start) for window in found for start in window.starts]
    assert (offsets, sum(window.size for window in found)) == plain_record_offsets(data, order)


dump_steps = st.lists(
    st.tuples(
        st.sampled_from(["load", "load", "bare", "padded", "move", "lines", "tables", "other"]),
        st.sampled_from([0x1000, 0x2000, 0x3000]),
        st.sampled_from([1, 15, 16, 17, 200, 5000]),
        st.binary(max_size=20).map(lambda name: name.replace(b"\0", b"")),
    ),
    max_size=25,
)


@given(orders, dump_steps, st.sampled_from([128, 4096, 1 << 20]), st.binary(min_size=1, max_size=9))
def test_the_dump_walk(order, steps, block_size, pattern):
    built, loads, moves, lines, has_tables = Dump(1, 1, order=order), [], [], {}, False
    for time, (kind, address, size, name) in enumerate(steps, 1):
        if kind in ("load", "bare", "padded"):
            code = b"" if kind == "bare" else (pattern * size)[:size]
            built.load(time, name, address, size, code=bytes(7 * (kind == "padded")) + code)
            shown = on_one_line(name)
            loads.append((shown, address, code or None, lines.pop(address, b""), has_tables))
            has_tables = False
        elif kind == "move" and loads:
            moves.append(size % len(loads))
            built.move(time, moves[-1], 0x1000, address, size)
        elif kind == "lines":
            lines[address] = built.lines(time, address, [(0, 1, name)] * (size % 7))
        elif kind == "tables":
            has_tables = bool(built.unwinding(time, size))
        else:
            built.add(77, time, name)
    with source_of(bytes(built)) as file, mock.patch.object(dump_walk, "LARGEST_BLOCK", block_size):
        dump = dumps.Dump(file)
        bodies = zip(dump.bodies(np.arange(len(dump.loads))), dump.addresses, strict=True)
        found = [(b.name, at, b.code, b.debug_info, bool(b.eh_frame)) for b, at in bodies]
    assert (found, dump.index.moved.tolist(), dump.damage) == (loads, moves, [])


@given(timed())
def test_ownership(rows):
    table = Ownership(*columns(rows))
    addresses, times = np.mgrid[: WIDTH + 1, : TIMES + 2].reshape(2, -1)
    owners, successors = [], []
    for address, time in zip(addresses, times, strict=True):
        over = [(n, born) for n, (born, (start, end)) in enumerate(rows) if start <= address < end]
        owners.append(max((n for n, born in over if born <= time), default=NOBODY))
        successors.append(min((n for n, born in over if born > time), default=NOBODY))
    assert table.owner(addresses, times).tolist() == owners
    assert table.successor(addresses, times).tolist() == successors


@given(st.lists(st.integers(-3, 40) | st.integers(-(2**63), 2**63 - 1)), st.integers(1, 6))
def test_repeats(items, slot_bits):
    with mock.patch("jitinject.support.arrays.repeats.MOST_SLOT_BITS", slot_bits):
        repeats = Repeats(np.array(items, np.int64))
    counted = np.repeat(repeats.values, repeats.counts())
    assert counted.tolist() == sorted(item for item in items if item)
    assert repeats.spread(repeats.values).tolist() == items


def mappings_of(rows, unit=1):
    return [
        Mapping(position, time * unit, 1, start, end, 0, name, True, True)
        for position, (time, (start, end), name) in enumerate(rows)
    ]


mapping_rows = timed(st.sampled_from([b"//anon", b"//anon", b"[anon:jit]", b"/lib.so"]))
hit_rows = st.lists(st.tuples(st.integers(0, TIMES), st.integers(0, WIDTH), st.integers(0, WIDTH)))


@given(timed(st.booleans()), mapping_rows, hit_rows)
def test_selection_by_cells_equals_selection_hit_by_hit(code, mapped, hits):
    unit = LATE_WINDOW // 3
    starts, ends, births = columns(code)
    loads = np.array([n if row[2] else VACATED for n, row in enumerate(code)], np.int64)
    layers = [(Layer(0, loads, starts, ends - starts, births * unit), 2**62)] * bool(code)
    space = AddressSpace(Process(1, mappings=mappings_of(mapped, unit)), layers)
    times, ips, callers = np.array(sorted(hits), np.int64).reshape(-1, 3).T.copy()
    rows, times = np.arange(len(hits)), times * unit
    samples = Samples(0 * rows + 1, times, ips, [Field(callers, rows, 0 * rows + 1)])
    selection = Selection(space)
    resolve_hits(selection, samples, rows, by_address=True)

    plain, pairs, named, late = {}, set(), 0, 0
    for row in rows:
        for addresses in (ips, callers):
            answers = space.resolve(addresses[[row]], times[[row]])
            if answers.owner[0] != NOBODY and answers.native[0] == NOBODY:
                plain.setdefault(answers.owner[0], []).append((times[row], addresses[row]))
            pairs.add((addresses[row], answers.owner[0] if answers.named[0] else NOBODY))
            named += answers.named[0] and addresses is ips
            late += answers.late[0] and addresses is ips
    found = {
        key: (first, last) for key, first, last, _ in zip(*selection.code.total(), strict=True)
    }
    assert found.keys() == plain.keys()
    assert list(zip(*selection.addresses.total(), strict=True)) == sorted(p for p in pairs if p[0])
    for key, (first, last) in found.items():
        hit_times, hit_addresses = np.array(plain[key]).T
        assert first <= hit_times.min() and hit_times.max() <= last
        for time in (first, last):  # the two enclosing times are ones at which it owns a hit
            assert key in space.resolve(hit_addresses, 0 * hit_times + time).owner
    assert (selection.named_samples, selection.late_samples) == (named, late)


@given(mapping_rows, timed())
def test_the_region_map_shows_live_code_and_else_what_the_input_shows(mapped, code):
    mappings = mappings_of(mapped, unit=2)
    ours = np.zeros(len(code), NEW_MAPPING)
    ours["start"], ours["end"], times = columns(code)
    ours["time"] = 2 * times + 1
    trimmed = trim_remaps(mappings, ours)

    ideal, shown = {}, {}
    steps = [(one.time, one.start, one.end, one.name, one.position) for one in mappings]
    steps += [(one["time"], one["start"], one["end"], b"code", None) for one in ours]
    steps.sort(key=lambda step: step[0])
    last_at = {step[0]: step for step in steps}  # no sample sees what lies between equal times
    for step in steps:
        time, start, end, name, position = step
        spares_code = b"anon" in name
        ideal |= {a: name for a in range(start, end) if not spares_code or ideal.get(a) != b"code"}
        before = dict(shown)
        for part in trimmed.get(position, [(start, end)]):
            shown |= dict.fromkeys(range(*part), name)
            assert not spares_code or all(before.get(a) != name for a in range(*part))
        assert shown == ideal or step is not last_at[time]


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 40))), st.sampled_from([0, 8192]))
def test_parts_are_the_same_whether_read_at_once_or_one_by_one(extents, worth_a_read):
    content = bytes(range(256))
    offsets, sizes = np.array(extents, np.int64).reshape(-1, 2).T
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(content)
        with mock.patch("jitinject.support.source.WORTH_A_READ", worth_a_read):
            found = Source("", file.fileno(), len(content)).read_each(offsets, sizes)
    assert found == [content[at : at + size] for at, size in extents]
