"""Reads the samples that hold registers and a copied stack, and gives them call chains instead.

before    | head | kernel's chain | raw | registers | copy | tail |
after     | head | kernel's chain, user's chain | raw | tail |
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jitinject import machines
from jitinject.formats.perfdata import features, layouts
from jitinject.formats.perfdata.chains import MOST_WORDS
from jitinject.formats.perfdata.events import Event, Events, Layout
from jitinject.formats.perfdata.fields import records_by_layout, set_sizes
from jitinject.formats.perfdata.layouts import Context, Feature, Sample
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.samples import Cursor, skip_counters, skip_raw, skip_registers
from jitinject.formats.perfdata.walk import Window
from jitinject.support.arrays import Array, Ints, Mask, runs

if TYPE_CHECKING:
    from jitinject.machines.architecture import Architecture

LONGEST_CHAIN = 8000
"""What the new attributes state as their limit."""
_SAMPLE_TYPE_AT = 24
_FLAGS_AT = 40
_USER_STATE_AT = 80
_MAX_STACK_AT = 108
_EXCLUDE_USER_CHAIN = 1 << 22


class Unwinding(Enum):
    """Whose copied stacks a command unwinds. It has no other use for those."""

    NEVER = auto()
    IF_BY_RECORD = auto()
    ALWAYS = auto()

    def applies_to(self, recording: Recording) -> bool:
        is_by_record = features.is_by_record(recording.features, recording.order)
        is_wanted = self is Unwinding.ALWAYS or (self is Unwinding.IF_BY_RECORD and is_by_record)
        return is_wanted and can_unwind(recording)


class CopiedSamples(NamedTuple):
    """A row for each sample of a window that can hold a copy. Places count the window's words."""

    records: Ints
    ip_words: Ints
    """0 for a sample without an IP."""
    chain_starts: Ints
    chain_ends: Ints
    """Around the chain with its count. They are equal for a sample without a chain."""
    state_starts: Ints
    state_ends: Ints
    """Around the registers and the copy."""
    abis: Ints
    """0 for a sample without registers, which follow this word."""
    register_masks: Ints
    copy_starts: Ints
    copy_sizes: Ints
    """The words that were really copied."""
    is_full: Mask

    def where(self, rows: Ints | Mask) -> "CopiedSamples":
        return CopiedSamples._make(column[rows] for column in self)


def holds_copies(layout: Layout) -> bool:
    return layout.has(Sample.REGS_USER) and layout.has(Sample.STACK_USER)


def name_of_machine(recording: Recording) -> str:
    return features.text(recording.features, Feature.ARCH) or os.uname().machine


def machine_of(recording: Recording) -> "Architecture | None":
    """None unless we can unwind its copied stacks."""
    return machines.named(name_of_machine(recording)) if recording.order == "<" else None


def can_unwind(recording: Recording) -> bool:
    """Whether it has copied stacks that we can unwind, and no event that needs real addresses."""
    events = recording.events
    copying = [layout for layout in events.layouts if layout.has(Sample.STACK_USER)]
    if not copying or not (machine := machine_of(recording)):
        return False
    needed = (machine.stack_pointer, machine.frame_pointer)
    mask = sum(1 << bit for bit, own in machine.from_perf.items() if own in needed or own < 0)
    has_all = all(holds_copies(one) and not mask & ~one.user_register_mask for one in copying)
    return has_all and not (events.any_has(Sample.BRANCH_STACK) or events.from_bpf)


def copied_samples(window: Window, events: Events) -> CopiedSamples | None:
    """Returns them in the order of the window. No event may have a branch stack."""
    parts = [
        _of_layout(window, records, layout)
        for layout, records in records_by_layout(window, events, samples=True)
        if holds_copies(layout) and len(records)
    ]
    if not parts:
        return None
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    in_order = np.argsort(columns[0])
    return CopiedSamples(*(column[in_order] for column in columns))


def _of_layout(window: Window, records: Ints, layout: Layout) -> CopiedSamples:
    cursor = Cursor(window, records, 1 + len(layout.head))
    ip_words = np.zeros_like(records)
    if position := layout.in_sample(Sample.IP):
        ip_words = window.starts[records] + position
        ip_words[ip_words >= cursor.end] = 0
    if layout.has(Sample.READ):
        skip_counters(cursor, layout.read_format)
    chain_starts = cursor.at
    if layout.has(Sample.CALLCHAIN):
        cursor.counted_words()
    chain_ends = cursor.at
    if layout.has(Sample.RAW):
        skip_raw(cursor)
    state_starts = cursor.at
    abis, registers = skip_registers(cursor, layout)
    abis *= registers.counts == layout.user_registers
    copy = cursor.skip(cursor.word() // 8)
    used = np.minimum(copy.counts, cursor.word(copy.counts > 0) // 8)
    masks = np.full(len(records), layout.user_register_mask & (1 << 63) - 1)
    return CopiedSamples(
        records, ip_words, chain_starts, chain_ends, state_starts, cursor.at,
        abis, masks, copy.firsts, used, (used > 0) & (used == copy.counts),
    )  # fmt: skip


def with_chains(window: Window, samples: CopiedSamples, frames: Ints, depths: Ints) -> Window:
    """The same records, with the next `depths[i]` frames as the user chain of sample `i`."""
    words = window.words
    kernel_counts = _kernel_counts(words, samples, depths)
    removed = samples.chain_ends - samples.chain_starts + samples.state_ends - samples.state_starts
    rest = (window.ends - window.starts)[samples.records] - removed
    room = np.maximum(MOST_WORDS - rest - 1, 0)
    kernel_counts = np.minimum(kernel_counts, room)
    user_counts = np.minimum(depths + (depths > 0), room - kernel_counts)
    counts = kernel_counts + user_counts
    sizes = window.ends - window.starts
    sizes[samples.records] = rest + 1 + counts
    set_sizes(window, samples.records, np.minimum(sizes[samples.records], MOST_WORDS))

    # Each sample makes five runs, which come from the window or from the new words.
    firsts = np.cumsum(depths) - depths
    new = np.concatenate([counts, np.insert(frames, firsts[depths > 0], Context.USER)])
    user_firsts = len(counts) + firsts + np.cumsum(depths > 0) - (depths > 0)
    before = np.append(0, samples.state_ends[:-1])
    starts = [before, -1 - np.arange(len(counts)), samples.chain_starts + 1]
    starts += [-1 - user_firsts, samples.chain_ends]
    lengths = [samples.chain_starts - before, np.ones_like(counts), kernel_counts]
    lengths += [user_counts, samples.state_starts - samples.chain_ends]
    output = _gathered(
        words, new, np.column_stack(starts).ravel(), np.column_stack(lengths).ravel()
    )
    data = np.append(output.view(np.uint8), window.data[8 * int(samples.state_ends[-1]) :])
    return Window(window.offset, window.size, data, np.cumsum(sizes) - sizes, window.order)


def _gathered(old: Array, new: Ints, starts: Ints, lengths: Ints) -> Array:
    """Runs of words end to end. A start below 0 stands for the word -1 - start of the `new`."""
    is_new = np.repeat(starts < 0, lengths)
    places = runs(np.where(starts < 0, -1 - starts, starts), lengths)
    output = old.take(places, mode="clip")
    output[is_new] = new[places[is_new]]
    return output


def _kernel_counts(words: Array, samples: CopiedSamples, depths: Ints) -> Ints:
    """How much of each old chain stays: all before its user part, if it gets a new one."""
    counts = np.maximum(samples.chain_ends - samples.chain_starts - 1, 0)
    places = runs(samples.chain_starts + 1, counts)
    markers = places[words[places] == Context.USER]
    holders = samples.chain_starts.searchsorted(markers, "right") - 1
    kept = counts.copy()
    np.minimum.at(kept, holders, markers - samples.chain_starts[holders] - 1)
    return np.where(depths > 0, kept, counts)


def declaring_chains(recording: Recording) -> Recording:
    """The recording with attributes that announce call chains in place of copies."""
    order = recording.order
    events = [Event(_attribute(one.attribute, order), one.ids) for one in recording.events.all]
    sections = dict(recording.features)
    if Feature.EVENT_DESC in sections:
        sections[Feature.EVENT_DESC] = _description(sections[Feature.EVENT_DESC], order)
    return replace(
        recording, events=Events(events, order), features=sections, preamble=b"", with_copies=None
    )


def _attribute(attribute: bytes, order: str) -> bytes:
    """The bit field is taken as x86-64 has it."""
    layout = Layout.parse(attribute, order)
    if not holds_copies(layout):
        return attribute
    new = bytearray(attribute.ljust(struct.calcsize(layouts.MAX_STACK), b"\0"))
    sample_type = layout.sample_type & ~(Sample.REGS_USER | Sample.STACK_USER) | Sample.CALLCHAIN
    (flags,) = struct.unpack_from(order + "Q", new, _FLAGS_AT)
    struct.pack_into(order + "Q", new, _SAMPLE_TYPE_AT, sample_type)
    struct.pack_into(order + "Q", new, _FLAGS_AT, flags & ~_EXCLUDE_USER_CHAIN)
    struct.pack_into(order + "QI", new, _USER_STATE_AT, 0, 0)
    struct.pack_into(order + "H", new, _MAX_STACK_AT, LONGEST_CHAIN)
    return bytes(new[: len(attribute)])


def _description(section: bytes, order: str) -> bytes:
    """The feature that names the events, which repeats their attributes."""
    new = bytearray(section)
    for start, end in _attributes_in(section, order):
        new[start:end] = _attribute(section[start:end], order)
    return bytes(new)


def _attributes_in(section: bytes, order: str) -> Iterator[tuple[int, int]]:
    count, size = struct.unpack_from(order + "II", section.ljust(8, b"\0"))
    at = 8
    while count and at + size + 8 <= len(section):
        yield at, at + size
        ids, name_size = struct.unpack_from(order + "II", section, at + size)
        at += size + 8 + name_size + 8 * ids
        count -= 1
