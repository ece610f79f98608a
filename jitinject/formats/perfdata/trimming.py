"""Takes the unused room out of copied stacks, or the copies altogether.

Such samples are so large that a step of Python for each costs less than a scan of their bytes.

    | head | chain | registers | size | the copy | room | used | tail |
"""

import struct

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.copied_samples import holds_copies
from jitinject.formats.perfdata.events import Events, Layout
from jitinject.formats.perfdata.layouts import Abi, Record, Sample

WORD = 8
LEAST_ROOM = 1024
"""Less is left as it is. Otherwise one word stays, which shows that the copy was long enough."""
IN_THE_WAY = Sample.READ | Sample.RAW | Sample.BRANCH_STACK

Parts = tuple[bytes | memoryview, ...]
"""The bytes of one record, which need not be joined before they are written."""


class Trimmer:
    def __init__(self, layout: Layout, order: str, keeps_copies: bool) -> None:
        self._keeps_copies = keeps_copies
        self._header = struct.Struct(order + layouts.RECORD_HEADER)
        self._word = struct.Struct(order + "Q")
        self._head_size = WORD * (1 + len(layout.head))
        self._has_chain = layout.has(Sample.CALLCHAIN)
        self._registers = layout.user_registers

    @classmethod
    def of(cls, events: Events, order: str, keeps_copies: bool = True) -> "Trimmer | None":
        """None unless all large samples have a copy, and have it at the same place."""
        copying = [layout for layout in events.layouts if holds_copies(layout)]
        places = {(len(one.head), one.has(Sample.CALLCHAIN), one.user_registers) for one in copying}
        others = (one for one in events.layouts if not holds_copies(one))
        if any(one.has(Sample.CALLCHAIN) or one.has(Sample.AUX) for one in others):
            return None
        if len(places) != 1 or any(one.sample_type & IN_THE_WAY for one in events.layouts):
            return None
        return cls(copying[0], order, keeps_copies)

    def trimmed(self, data: bytes) -> tuple[list[Parts], int]:
        """Returns the whole records at the start of `data`, and how many of its bytes they took."""
        view = memoryview(data)
        records = []
        at = 0
        while at + WORD <= len(data):
            kind, _, size = self._header.unpack_from(data, at)
            if not WORD <= size <= len(data) - at or size % WORD:
                break
            record = view[at : at + size]
            is_large = kind == Record.SAMPLE and size > LEAST_ROOM
            records.append(self.trimmed_sample(record) if is_large else (record,))
            at += size
        return records, at

    def trimmed_sample(self, record: memoryview) -> Parts:
        at = self._head_size
        if self._has_chain:
            at += WORD * (1 + self._word_at(record, at))
        abi = self._word_at(record, at)
        if abi >= Abi.SIMD:
            return (record,)
        at += WORD * (1 + self._registers * (abi != 0))
        start = at + WORD
        end = start + self._word_at(record, at)
        if end % WORD or end + WORD > len(record) or end == start:
            return (record,)
        if self._keeps_copies:
            kept = (self._word_at(record, end) + 2 * WORD - 1) // WORD * WORD
            if end - start - kept < LEAST_ROOM:
                return (record,)
        else:
            kept = 0
            end += WORD  # An empty copy does not say how much of it is used.
        kind, misc, size = self._header.unpack_from(record)
        header = self._header.pack(kind, misc, size - (end - start - kept))
        copy = record[start : start + kept]
        return header, record[WORD:at], self._word.pack(kept), copy, record[end:]

    def _word_at(self, record: memoryview, at: int) -> int:
        return self._word.unpack_from(record, at)[0] if at + WORD <= len(record) else 0
