"""Reads and writes what surrounds the records in an ordinary perf.data."""

import struct

from jitinject.formats.perfdata import features, layouts
from jitinject.formats.perfdata.events import Event, Events
from jitinject.formats.perfdata.features import Features
from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.recording import Recording
from jitinject.support.errors import JitinjectError
from jitinject.support.source import Source

MOST_EVENTS = 1 << 16
LARGEST_PREAMBLE = 64 << 20
LARGEST_FEATURES = 256 << 20


def read(file: Source, order: str) -> Recording:
    header = _section(file, 0, layouts.FILE_HEADER_SIZE, "header")
    _, header_size, entry_size, attributes_at, attributes_size, data_at, data_size, *_, bitmap = (
        struct.unpack(order + layouts.FILE_HEADER, header)
    )
    if header_size != layouts.FILE_HEADER_SIZE:
        raise damaged(file, f"its header claims {header_size} bytes")
    if data_at < header_size:
        raise damaged(file, f"its records are said to begin at offset {data_at}")
    check_limits(file, preamble=data_at - header_size)
    events = _events(file, order, attributes_at, attributes_size, entry_size)
    preamble = _section(file, 0, data_at, "list of events")
    word = features.bitmap_word(bitmap, order)

    stream = file.part(data_at, data_size)
    sections = {}
    numbers = features.parse_bitmap(bitmap, order, word)
    unfinished = data_size == 0 and not _has_table(file, order, data_at, numbers)
    if unfinished:
        stream = file.part(data_at, file.size)
    elif stream.size < data_size:
        raise _truncated(file, "records", data_at + data_size)
    else:
        sections = _features(file, order, data_at + data_size, numbers)
    in_preamble = attributes_at + attributes_size <= data_at
    return Recording(
        file.name,
        order,
        events,
        sections,
        stream,
        form="directory" if Feature.DIR_FORMAT in numbers else "file",
        compressed=Feature.COMPRESSED in numbers,
        unfinished=unfinished,
        preamble=preamble if in_preamble else b"",
        bitmap_word=word,
    )


def _has_table(file: Source, order: str, at: int, numbers: list[int]) -> bool:
    """Tells a finished recording without records from one whose size was never filled in."""
    first = file.read(at, layouts.SECTION_SIZE)
    if not numbers or len(first) < layouts.SECTION_SIZE:
        return False
    return bool(at < struct.unpack(order + layouts.SECTION, first)[0] <= file.size)


def _events(file: Source, order: str, at: int, size: int, entry_size: int) -> Events:
    attribute_size = entry_size - layouts.SECTION_SIZE
    if attribute_size < layouts.SMALLEST_ATTRIBUTE or size < entry_size:
        raise damaged(file, f"its list of events has {size} bytes, in entries of {entry_size}")
    check_limits(file, events=size // entry_size, preamble=size)
    table = _section(file, at, size - size % entry_size, "list of events")
    entries = list(struct.iter_unpack(f"{order}{attribute_size}s{layouts.SECTION}", table))
    check_limits(file, preamble=size + sum(ids_size for _, _, ids_size in entries))
    events = [Event(body, _section(file, at, size, "event ids")) for body, at, size in entries]
    return Events(events, order)


def _features(file: Source, order: str, at: int, numbers: list[int]) -> Features:
    table = _section(file, at, layouts.SECTION_SIZE * len(numbers), "feature table")
    extents = list(struct.iter_unpack(order + layouts.SECTION, table))
    check_limits(file, sections=sum(size for _, size in extents))
    return {
        number: _section(file, start, size, f"feature {number}")
        for number, (start, size) in zip(numbers, extents, strict=True)
    }


def _section(file: Source, at: int, size: int, what: str) -> bytes:
    if size and at + size > file.size:
        raise _truncated(file, what, at + size)
    return file.read(at, size)


def _truncated(file: Source, what: str, end: int) -> JitinjectError:
    return JitinjectError(
        f"{file.name} is a truncated perf recording: it has {file.size} bytes, but needs {end} "
        f"for its {what}. Copy or record it again."
    )


def check_limits(file: Source, *, events: int = 0, preamble: int = 0, sections: int = 0) -> None:
    """`preamble` and `sections` are the bytes of the attributes with their ids, and of features."""
    if events > MOST_EVENTS:
        raise past_limit(file, f"{MOST_EVENTS:,} events")
    if preamble > LARGEST_PREAMBLE:
        raise past_limit(file, f"{LARGEST_PREAMBLE >> 20} MiB for attributes and ids")
    if sections > LARGEST_FEATURES:
        raise past_limit(file, f"{LARGEST_FEATURES >> 20} MiB for feature sections")


def past_limit(file: Source, limit: str) -> JitinjectError:
    return JitinjectError(
        f"{file.name} is past the limit of {limit}. Most likely it is damaged: "
        "copy or record it again."
    )


def damaged(file: Source, why: str) -> JitinjectError:
    return JitinjectError(
        f"{file.name} is a damaged perf recording: {why}. Copy or record it again."
    )


def preamble_of(recording: Recording) -> bytes:
    """All that precedes the records. Attributes keep their size: older perfs read no larger."""
    if recording.preamble:
        return recording.preamble
    order = recording.order
    events = recording.events.all
    size = max(len(event.attribute) for event in events)
    ids = bytearray()
    entries = bytearray()
    for event in events:
        extent = (layouts.FILE_HEADER_SIZE + len(ids), len(event.ids))
        entries += struct.pack(f"{order}{size}s{layouts.SECTION}", event.attribute, *extent)
        ids += event.ids
    at = layouts.FILE_HEADER_SIZE + len(ids)
    header = struct.pack(
        order + layouts.FILE_HEADER, layouts.MAGIC_OF[order], layouts.FILE_HEADER_SIZE,
        size + layouts.SECTION_SIZE, at, len(entries), at + len(entries), 0, 0, 0, b"",
    )  # fmt: skip
    return header + ids + entries


def closing(recording: Recording, data_size: int, sections: Features) -> tuple[bytes, list[bytes]]:
    """The final header, and what follows the records."""
    order = recording.order
    preamble = preamble_of(recording)
    fields = list(struct.unpack_from(order + layouts.FILE_HEADER, preamble))
    fields[6] = data_size
    fields[-1] = features.build_bitmap(sections, order, recording.bitmap_word)
    contents = [sections[number] for number in sorted(sections)]
    table = bytearray()
    at = len(preamble) + data_size + layouts.SECTION_SIZE * len(contents)
    for content in contents:
        table += struct.pack(order + layouts.SECTION, at, len(content))
        at += len(content)
    return struct.pack(order + layouts.FILE_HEADER, *fields), [bytes(table), *contents]
