"""Takes the unused room out of copied stacks.

Such samples are so large that a step of Python for each costs less than a scan of their bytes.

    | head | chain | registers | size | the copy | room | used | tail |
"""

import struct

from jitinject.perfdata import layouts
from jitinject.perfdata.copied_samples import holds_copies
from jitinject.perfdata.events import Events, Layout
from jitinject.perfdata.layouts import Record, Sample

WORD = 8
LEAST_ROOM = 1024
"""Less is left as it is. Otherwise one word stays, which shows that the copy was long enough."""
_IN_THE_WAY = Sample.READ | Sample.RAW | Sample.BRANCH_STACK


class Trimmer:
    def __init__(self, layout: Layout, order: str) -> None:
        self._layout = layout
        self._header = struct.Struct(order + layouts.RECORD_HEADER)
        self._word = struct.Struct(order + "Q")
        self._head_size = WORD * (1 + len(layout.head))
        self._has_chain = layout.has(Sample.CALLCHAIN)

    @classmethod
    def of(cls, events: Events, order: str) -> "Trimmer | None":
        """None unless all large samples have a copy, and have it at the same place."""
        copying = [layout for layout in events.layouts if holds_copies(layout)]
        places = {(len(one.head), one.has(Sample.CALLCHAIN), one.user_registers) for one in copying}
        others = (one for one in events.layouts if not holds_copies(one))
        if any(one.has(Sample.CALLCHAIN) or one.has(Sample.AUX) for one in others):
            return None
        if len(places) != 1 or any(one.sample_type & _IN_THE_WAY for one in events.layouts):
            return None
        return cls(copying[0], order)

    def trimmed(self, data: bytes) -> tuple[bytes, int]:
        """The whole records at the start of `data`, and how many of its bytes they took."""
        view = memoryview(data)
        parts: list[bytes | memoryview] = []
        at = 0
        while at + self._header.size <= len(data):
            kind, _, size = self._header.unpack_from(data, at)
            if not self._header.size <= size <= len(data) - at:
                break
            record = view[at : at + size]
            parts += (
                self._parts(record) if kind == Record.SAMPLE and size > LEAST_ROOM else [record]
            )
            at += size
        return b"".join(parts), at

    def _parts(self, record: memoryview) -> list[bytes | memoryview]:
        def word(at: int) -> int:
            return int(self._word.unpack_from(record, at)[0]) if at + WORD <= len(record) else 0

        at = self._head_size
        if self._has_chain:
            at += WORD * (1 + word(at))
        at += WORD * (1 + self._layout.user_registers * (word(at) != 0))
        start = at + WORD
        end = start + word(at)
        kept = (word(end) + 2 * WORD - 1) // WORD * WORD
        room = end - start - kept
        if room < LEAST_ROOM or end % WORD or end + WORD > len(record):
            return [record]
        header = self._header.pack(*self._header.unpack_from(record)[:2], len(record) - room)
        head = record[self._header.size : at]
        return [header, head, self._word.pack(kept), record[start : start + kept], record[end:]]
