"""The feature sections that we read or change. All others stay opaque bytes."""

import struct
from collections.abc import Iterable, Iterator, Sequence

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.events import Event
from jitinject.formats.perfdata.layouts import Feature, Misc

Features = dict[int, bytes]

HOST = -1
"""The pid under which the host's build ids are listed."""

STRING_ALIGNMENT = 64
ZSTD = 1
ZSTD_LEVEL = 1


def bitmap_word(bitmap: bytes, order: str) -> str:
    """The bitmap consists of the host's `long`s, whose width shows in where the host name is."""
    low_word = struct.unpack_from(order + "Q", bitmap)[0]
    narrow = not low_word >> Feature.HOSTNAME & 1 and low_word >> 32 + Feature.HOSTNAME & 1
    return "I" if order == ">" and narrow else "Q"


def parse_bitmap(bitmap: bytes, order: str, word: str) -> list[int]:
    bits = 8 * struct.calcsize(order + word)
    words = struct.unpack(f"{order}{256 // bits}{word}", bitmap)
    return [feature for feature in range(256) if words[feature // bits] >> feature % bits & 1]


def build_bitmap(features: Iterable[int], order: str, word: str) -> bytes:
    bits = 8 * struct.calcsize(order + word)
    words = [0] * (256 // bits)
    for feature in features:
        words[feature // bits] |= 1 << feature % bits
    return struct.pack(f"{order}{len(words)}{word}", *words)


def text(features: Features, feature: Feature) -> str:
    """A section that is one string, such as the host name; empty if it is absent."""
    return features.get(feature, b"")[4:].partition(b"\0")[0].decode(errors="replace")


def string(content: bytes, order: str) -> bytes:
    content += bytes(STRING_ALIGNMENT - len(content) % STRING_ALIGNMENT)
    return struct.pack(order + "I", len(content)) + content


def strings(contents: Sequence[bytes], order: str) -> bytes:
    return struct.pack(order + "I", len(contents)) + b"".join(string(c, order) for c in contents)


def command_line(features: Features, order: str) -> list[str]:
    """The words that perf was called with."""
    section = features.get(Feature.CMDLINE, b"")
    words = []
    at = 4
    while at + 4 <= len(section):
        end = at + 4 + struct.unpack_from(order + "I", section, at)[0]
        words.append(section[at + 4 : end].partition(b"\0")[0].decode(errors="replace"))
        at = end
    return words


def event_names(features: Features, order: str) -> list[str]:
    section = features.get(Feature.EVENT_DESC, b"")
    names = []
    try:
        count, attribute_size = struct.unpack_from(order + "II", section)
        at = 8
        for _ in range(count):
            ids, length = struct.unpack_from(order + "II", section, at + attribute_size)
            at += attribute_size + 8
            names.append(section[at : at + length].partition(b"\0")[0].decode(errors="replace"))
            at += length + 8 * ids
    except struct.error:
        pass
    return names


def event_description(events: Sequence[Event], names: Sequence[str], order: str) -> bytes:
    parts = [struct.pack(order + "II", len(events), len(events[0].attribute))]
    for (attribute, ids), name in zip(events, names, strict=True):
        count = struct.pack(order + "I", len(ids) // 8)
        parts += [attribute, count, string(name.encode(), order), ids]
    return b"".join(parts)


def build_id_records(features: Features, order: str) -> Iterator[bytes]:
    section = features.get(Feature.BUILD_ID, b"")
    at = 0
    smallest = struct.calcsize(order + layouts.BUILD_ID)
    while at + smallest <= len(section):
        size = struct.unpack_from(order + layouts.RECORD_HEADER, section, at)[2]
        if not smallest <= size <= len(section) - at:
            return
        yield section[at : at + size]
        at += size


def build_ids(features: Features, order: str) -> dict[bytes, bytes]:
    """Build ids by path. Old versions of perf pad a short id with zeroes."""
    shape = struct.Struct(order + layouts.BUILD_ID)
    found = {}
    for record in build_id_records(features, order):
        _, misc, _, _, build_id, length = shape.unpack_from(record)
        name = record[shape.size :].partition(b"\0")[0]
        found[name] = build_id[:length] if misc & Misc.BUILD_ID_SIZE else build_id
    return found


def build_id_record(path: bytes, build_id: bytes, order: str, mode: int = Misc.USER) -> bytes:
    shape = struct.Struct(order + layouts.BUILD_ID)
    path += bytes(8 - (shape.size + len(path)) % 8)
    size = shape.size + len(path)
    return shape.pack(0, mode | Misc.BUILD_ID_SIZE, size, HOST, build_id, len(build_id)) + path


def auxtrace_index(records: list[tuple[int, int]], order: str) -> bytes:
    """The section that lists the offset and size of each AUXTRACE record."""
    entries = (struct.pack(order + layouts.SECTION, *record) for record in records)
    return struct.pack(order + "Q", len(records)) + b"".join(entries)


def compression(buffer_size: int, order: str) -> bytes:
    """Version, method, level, ratio, and the most that one record unpacks to."""
    return struct.pack(order + "5I", 0, ZSTD, ZSTD_LEVEL, 1, buffer_size)


def is_by_record(sections: Features, order: str) -> bool:
    """Whether `jitinject record` made it, which alone gives perf these two options spelled out."""
    words = command_line(sections, order)
    options = words[: words.index("--")] if "--" in words else words
    return {"--no-buildid", "--no-buildid-cache"}.issubset(options)
