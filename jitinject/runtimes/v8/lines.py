"""Repairs the file names in the line entries of V8's dump.

Node 18 and 20 can write freed memory, NULs included, where a name belongs. Its length is still
right, and the load's own name ends with the real path: `JS:*spin /srv/app.js:2:14`.
"""

import re
from collections.abc import Iterator

from jitinject.formats.jitdump.layouts import LINE_ENTRY_SIZE, SAME_FILE
from jitinject.formats.jitdump.lines import Entries

PADDING = 8
LONGEST_PATH = 4096
LARGEST_CODE = 1 << 21
MOST_SPACES = 16
NO_PATH = b""

_POSITION = re.compile(rb"(:\d+){1,2}$")
_GARBAGE = re.compile(r"[\x00-\x1f\x7f\ufffd]")


def mend_lines(name: bytes, entries: Entries) -> Entries:
    """A name that is lost, and cannot be that of the load `name`, becomes empty."""
    data, count = entries
    head = b" " + _POSITION.sub(b"", name[-LONGEST_PATH:])
    first = data[LINE_ENTRY_SIZE : data.find(0, LINE_ENTRY_SIZE)]
    if first and head.endswith(b" " + first) and data.count(first + b"\0") == count:
        return entries
    lengths = [len(head) - space.end() for space in re.finditer(b" ", head)][:-MOST_SPACES:-1]
    mended = []
    paths = {SAME_FILE: SAME_FILE}
    for fixed, written in _split(data, count, lengths):
        if written not in paths:
            paths[written] = _path(written, head)
        mended.append(fixed + paths[written] + b"\0")
    return Entries(b"".join(mended), count) if len(mended) == count else entries


def _path(written: bytes, head: bytes) -> bytes:
    text = written.decode(errors="replace")
    if head.endswith(b" " + written) or (re.search("[/:.]", text) and not _GARBAGE.search(text)):
        return written
    fits = written and head[: -len(written)].endswith(b" ")
    return head[-len(written) :] if fits else NO_PATH


def _split(data: bytes, count: int, lengths: list[int]) -> Iterator[tuple[bytes, bytes]]:
    """Each entry's fixed part and name. A name ends where an address in the same code follows.

    Freed memory can hold such an address too, so the `lengths` of the load's path are tried first.
    """
    first = int.from_bytes(data[:8], "little")
    start = 0
    for left in reversed(range(count)):
        begins = start + LINE_ENTRY_SIZE
        likely = (
            begins + length
            for length in [len(SAME_FILE)] * data.startswith(SAME_FILE, begins) + lengths
        )
        end = next((one for one in likely if _ends_entry(data, one, first, not left)), -1)
        end = end if end >= 0 else data.find(0, begins)
        while end >= 0 and not _ends_entry(data, end, first, is_last=not left):
            end = data.find(0, end + 1, begins + LONGEST_PATH + 1)
        if end < 0:
            return
        yield data[start:begins], data[begins:end]
        start = end + 1


def _ends_entry(data: bytes, end: int, first_address: int, is_last: bool) -> bool:
    if data[end : end + 1] != b"\0":
        return False
    if is_last:
        return len(data) - end <= PADDING and not any(data[end:])
    return abs(int.from_bytes(data[end + 1 : end + 9], "little") - first_address) < LARGEST_CODE
