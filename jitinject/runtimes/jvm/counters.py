"""Reads what a JVM publishes about itself in `/tmp/hsperfdata_USER/PID`."""

import struct
from collections.abc import Iterator

MAGIC = b"\xca\xfe\xc0\xc0"
LARGEST_FILE = 4 << 20
TEXT = ord("B")


def texts_in(data: bytes) -> dict[str, bytes]:
    """The counters that are text, by name; none if the data is anything else."""
    try:
        return dict(_texts(data)) if data.startswith(MAGIC) else {}
    except struct.error:
        return {}


def _texts(data: bytes) -> Iterator[tuple[str, bytes]]:
    order = "<" if data[4:5] == b"\1" else ">"
    at, count = struct.unpack_from(order + "II", data, 24)
    for _ in range(min(count, len(data) // 20)):
        size, name_at, length, kind, value_at = struct.unpack_from(order + "IIIB3xI", data, at)
        if kind == TEXT:
            name = data[at + name_at : at + value_at].partition(b"\0")[0].decode(errors="replace")
            yield name, data[at + value_at : at + value_at + length].partition(b"\0")[0]
        at += size
