"""The code addresses that a window's samples hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitinject.formats.perfdata.events import Events, Layout, unknown_layout
from jitinject.formats.perfdata.fields import records_by_layout, stamps, tids_of
from jitinject.formats.perfdata.layouts import MOST_SIMD, Abi, Branch, Read, Record, Sample
from jitinject.formats.perfdata.off_cpu import waits_in
from jitinject.formats.perfdata.stack_copies import StackCopies
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Ints, Mask, runs

BRANCH_WORDS = 3
"""From, to, flags."""
NO_WORD = -1


class Field(NamedTuple):
    """For each sample, `counts` addresses in `values` from `firsts` on, `stride` apart."""

    values: Array
    firsts: Ints
    counts: Ints
    stride: int = 1
    unwound: bool = False
    """An unwinder looks a return address up one byte early, to land inside the call."""


class Samples(NamedTuple):
    """The samples of one layout in one window."""

    pids: Ints
    times: Ints
    ips: Array | None
    fields: list[Field]
    ip_words: Ints | None = None
    """Where in the window each IP lies; `NO_WORD` in a record that is too short for it."""
    chains: Field | None = None
    """That one of the fields which is a call chain in the window's own words."""
    copies: StackCopies | None = None

    def addresses(self, rows: Ints) -> Iterator[tuple[Array, Ints]]:
        """What the samples `rows` hold besides their IP: the addresses, and how many each has."""
        for values, firsts, counts, stride, unwound in self.fields:
            counts = counts[rows]
            if stride == 1:
                positions = runs(firsts[rows], counts)
            else:
                positions = stride * runs(0 * counts, counts) + np.repeat(firsts[rows], counts)
            addresses = values.take(positions, mode="clip").astype(np.int64, copy=False)
            if unwound:
                yield addresses - 1, counts
            yield addresses, counts


def samples_in(window: Window, events: Events) -> Iterator[Samples]:
    pids, times = stamps(window, events)
    for layout, records in records_by_layout(window, events, samples=True):
        if layout.from_bpf:
            waits = waits_in(window, records, layout)
            chains = Field(waits.words, waits.firsts, waits.counts)
            leaves = waits.words[waits.firsts].astype(np.int64)
            yield Samples(waits.waiters, times[waits.records], leaves, [chains])
            records = np.setdiff1d(records, waits.records, assume_unique=True)
        cursor = Cursor(window, records, 1 + len(layout.head))
        ips = ip_words = None
        if (position := layout.in_sample(Sample.IP)) is not None:
            ip_words = window.starts[records] + position
            ips = window.words.take(ip_words, mode="clip").astype(np.int64)
            ip_words[ip_words >= cursor.end] = NO_WORD
        fields = list(_variable_fields(cursor, layout))
        copies = None
        abi = np.zeros_like(cursor.at)
        if layout.has(Sample.REGS_USER):
            abi, registers = skip_registers(cursor, layout)
            fields.append(registers._replace(unwound=True))
        if layout.has(Sample.STACK_USER):
            tids = tids_of(window, layout, records)
            copies = _copies(cursor, tids * (tids != pids[records]))
            fields += _stack(window, copies, narrow=abi == Abi.BITS_32)
        chain = fields[0] if layout.has(Sample.CALLCHAIN) else None
        yield Samples(pids[records], times[records], ips, fields, ip_words, chain, copies)
    deferred = np.flatnonzero(window.types == Record.CALLCHAIN_DEFERRED)
    if len(deferred):
        chain = Cursor(window, deferred, 2).counted_words()  # after the cookie
        yield Samples(pids[deferred], times[deferred], None, [chain], chains=chain)


class Cursor:
    """Moves through many records at once, and never past the end of any."""

    def __init__(self, window: Window, records: Ints, position: int) -> None:
        self.window = window
        self.end = window.ends[records]
        self.at = np.minimum(window.starts[records] + position, self.end)

    def word(self, present: Mask | bool = True) -> Ints:
        """Reads a count or a size. It is 0 in the records in which it is not `present`."""
        is_there = (self.at < self.end) & present
        values: Ints = self.window.words.take(self.at, mode="clip") * is_there
        self.skip(is_there.astype(np.int64))
        return values.clip(0, 1 << 16)

    def skip(self, words: Ints | int) -> Field:
        before = self.at
        self.at = np.minimum(self.at + words, self.end)
        return Field(self.window.words, before, self.at - before)

    def counted_words(self) -> Field:
        return self.skip(self.word())


def _variable_fields(cursor: Cursor, layout: Layout) -> Iterator[Field]:
    """Those before the registers."""
    if layout.has(Sample.READ):
        skip_counters(cursor, layout.read_format)
    if layout.has(Sample.CALLCHAIN):
        yield cursor.counted_words()
    if layout.has(Sample.RAW):
        skip_raw(cursor)
    if layout.has(Sample.BRANCH_STACK):
        yield from _branches(cursor, layout.branch_sample_type)


def skip_registers(cursor: Cursor, layout: Layout) -> tuple[Ints, Field]:
    """Returns each sample's width as an `Abi`, or 0 if it has no registers, and those."""
    abi = cursor.word()
    if (abi >= 2 * Abi.SIMD).any():
        raise unknown_layout(f"its samples have registers of the kind {abi.max():#x}")
    registers = cursor.skip(layout.user_registers * (abi != 0))
    if (has_simd := abi >= Abi.SIMD).any():
        shape = np.array([cursor.word(has_simd) for _ in range(4)])
        if shape.max() > MOST_SIMD:
            raise unknown_layout("its samples have SIMD registers in another form than Linux 7.3's")
        cursor.skip(shape[0] * shape[1] + shape[2] * shape[3])
    return abi & ~Abi.SIMD, registers


def skip_raw(cursor: Cursor) -> None:
    size = cursor.window.view("u4").take(2 * cursor.at, mode="clip").astype(np.int64)
    cursor.skip((4 + size + 7) // 8)


def skip_counters(cursor: Cursor, read_format: int) -> None:
    times = (read_format & (Read.TIME_ENABLED | Read.TIME_RUNNING)).bit_count()
    per_counter = 1 + (read_format & (Read.ID | Read.LOST)).bit_count()
    counters = cursor.word() if read_format & Read.GROUP else 1
    cursor.skip(times + counters * per_counter)


def _branches(cursor: Cursor, branch_sample_type: int) -> Iterator[Field]:
    count = cursor.word()
    cursor.skip(bool(branch_sample_type & Branch.HW_INDEX))
    entries = cursor.skip(BRANCH_WORDS * count)
    cursor.skip(count * bool(branch_sample_type & Branch.COUNTERS))
    for end in (0, 1):
        yield Field(
            entries.values, entries.firsts + end, entries.counts // BRANCH_WORDS, BRANCH_WORDS
        )


def _copies(cursor: Cursor, tids: Ints) -> StackCopies:
    copy = cursor.skip(cursor.word() // 8)
    used = np.minimum(8 * copy.counts, cursor.word())
    starts = 2 * copy.firsts
    is_full = (used > 0) & (used == 8 * copy.counts)
    return StackCopies(cursor.window.view("u4"), starts, starts + used // 4, is_full, tids)


def _stack(window: Window, copies: StackCopies, narrow: Array) -> Iterator[Field]:
    """Any word of a copied stack may turn out to be a return address."""
    counts = copies.ends - copies.starts
    yield Field(window.words, copies.starts // 2, counts // 2 * ~narrow, unwound=True)
    if narrow.any():
        yield Field(copies.words, copies.starts, counts * narrow, unwound=True)
