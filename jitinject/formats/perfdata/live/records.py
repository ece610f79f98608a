"""Reads and makes single records of this machine. Everything else here works on whole windows."""

import struct
from collections.abc import Mapping as Table
from typing import NamedTuple

from jitinject.formats.perfdata import framing, layouts, sideband
from jitinject.formats.perfdata.copied_samples import holds_copies, machine_of
from jitinject.formats.perfdata.events import DUMMY, Event, Layout
from jitinject.formats.perfdata.layouts import NATIVE, Abi, Flag, Misc, Record, Sample
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import Comm, Fork, Mapping, TimeConversion
from jitinject.formats.perfdata.trimming import IN_THE_WAY, WORD
from jitinject.formats.perfdata.wait_marks import is_wait_event

LARGEST_COPY = 63 << 10
"""In a sample that we make. It leaves room for the other fields."""
EXECUTABLE = 5
"""A mapping's protection."""
_WORD = struct.Struct(NATIVE + "Q")
_PID = struct.Struct(NATIVE + "8x i")
_EXIT = struct.Struct(NATIVE + layouts.FORK)
_IDS = (Sample.IDENTIFIER, Sample.ID, Sample.STREAM_ID)


class LiveSample(NamedTuple):
    time: int
    pid: int
    tid: int
    id: int
    """Of its event; 0 where there is only one."""
    period: int
    record: bytes


class Ended(NamedTuple):
    """A thread has ended."""

    time: int
    pid: int
    tid: int


class UserState(NamedTuple):
    """What a sample has copied."""

    registers: dict[int, int]
    """By the machine's own numbers."""
    stack: bytes


Change = Mapping | Fork | Comm | Ended
CHANGES = frozenset({*sideband.SIDE_BAND, Record.EXIT})


class Shapes:
    """Where the records of one recording have their fields."""

    def __init__(self, recording: Recording) -> None:
        events = recording.events.all
        tracking = next((one for one in events if one.has(Flag.COMM, NATIVE)), events[0])
        self._tracking = tracking
        self._trailer = Layout.parse(tracking.attribute, NATIVE).trailer
        sampling = [one for one in events if one.kind(NATIVE) != DUMMY] or events
        self.layout, *others = (Layout.parse(one.attribute, NATIVE) for one in sampling)
        self.machine = machine_of(recording)
        self.reads_samples = all(one == self.layout for one in others) and all(
            map(self.layout.has, (Sample.TID, Sample.TIME))
        )
        self.reads_copies = bool(self.reads_samples and self.machine and holds_copies(self.layout))
        self.reads_copies &= not self.layout.sample_type & IN_THE_WAY
        waits = b"".join(one.ids for one in events if is_wait_event(one, NATIVE))
        self._ids_of_waits = set(memoryview(waits).cast("Q"))
        head = self.layout.head
        self._head = struct.Struct(NATIVE + "8x" + "".join(map(_format_of, head)))
        places = [one for field in head for one in ([field] * len(_format_of(field)))]
        id_field = recording.events.id_field
        wanted = (Sample.TIME, Sample.TID, id_field, Sample.PERIOD)
        self._places = [places.index(one) if one in places else -1 for one in wanted]
        mask = self.layout.user_register_mask
        own = self.machine.from_perf if self.machine else {}
        self._registers = [own.get(bit) for bit in range(mask.bit_length()) if mask >> bit & 1]
        self._state = struct.Struct(f"{NATIVE}{len(self._registers) + 1}Q")

    def sample(self, record: bytes) -> LiveSample:
        fields = (*self._head.unpack_from(record), 0)
        time, pid, event, period = self._places
        return LiveSample(
            fields[time], fields[pid], fields[pid + 1], fields[event], fields[period], record
        )

    def is_wait(self, sample: LiveSample) -> bool:
        return sample.id in self._ids_of_waits

    def user_state(self, sample: LiveSample) -> UserState | None:
        record, at = sample.record, self._head.size
        if self.layout.has(Sample.CALLCHAIN):
            at += WORD * (1 + _WORD.unpack_from(record, at)[0])
        if _WORD.unpack_from(record, at)[0] != Abi.BITS_64:
            return None
        *values, room = self._state.unpack_from(record, at + WORD)
        start = at + WORD + self._state.size
        used = room and _WORD.unpack_from(record, start + room)[0]
        pairs = zip(self._registers, values, strict=True)
        registers = {number: value for number, value in pairs if number is not None}
        return UserState(registers, record[start : start + (used & -WORD)])

    def change(self, kind: int, record: bytes) -> Change | None:
        """For a record of one of the types `CHANGES`."""
        time = self.time_of(record)
        if kind == Record.EXIT:
            pid, _, tid = _EXIT.unpack_from(record)[3:6]
            return Ended(time, pid, tid)
        found = sideband.parsed(kind, record, NATIVE, 0, time)
        return None if isinstance(found, TimeConversion) else found

    def time_of(self, record: bytes) -> int:
        """For a record of the kernel's that is no sample."""
        if Sample.TIME not in self._trailer:
            return 0
        return int(_WORD.unpack_from(record, self._in_trailer(Sample.TIME))[0])

    def pid_and_time(self, kind: int, record: bytes) -> tuple[int, int] | None:
        """Says whose a record is, and when it happened."""
        if kind == Record.SAMPLE:
            sample = self.sample(record) if self.reads_samples else None
            return sample and (sample.pid, sample.time)
        if kind in CHANGES:
            return _PID.unpack_from(record)[0], self.time_of(record)
        if kind in layouts.SWITCH_RECORDS and Sample.TID in self._trailer:
            pid = struct.unpack_from(NATIVE + "i", record, self._in_trailer(Sample.TID))[0]
            return pid, self.time_of(record)
        return None

    def as_earlier(self, record: bytes, pid: int) -> bytes:
        """Returns a mapping's record for `pid`, as perf lists what was there before it began."""
        body = record[_PID.size + 4 : len(record) - WORD * len(self._trailer)]
        return record[:WORD] + struct.pack(NATIVE + "ii", pid, pid) + body + self._ending(0, 0)

    def earlier_thread(self, pid: int, tid: int, name: bytes) -> bytes:
        body = struct.pack(NATIVE + "ii", pid, tid) + _padded(name) + self._ending(0, 0)
        return framing.record(Record.COMM, body, NATIVE)

    def new_mapping(self, pid: int, time: int, place: range, name: bytes) -> bytes:
        fields = (pid, pid, place.start, len(place), 0, b"", EXECUTABLE, layouts.MAP_PRIVATE)
        body = struct.pack(NATIVE + layouts.MMAP2, 0, 0, 0, *fields)[WORD:] + _padded(name)
        return framing.record(Record.MMAP2, body + self._ending(pid, time), NATIVE, Misc.USER)

    def new_sample(
        self, event: Event, values: Table[Sample, int], tid: int, state: UserState | None, misc: int
    ) -> bytes:
        """`values` has the pid under `TID`. It takes a recording that `reads_copies`."""
        body = _fields(self.layout.head, event, values, tid)
        body += bytes(WORD * self.layout.has(Sample.CALLCHAIN))
        if state:
            registers = (
                0 if one is None else state.registers.get(one, 0) for one in self._registers
            )
            used = _WORD.pack(len(state.stack))
            room = state.stack + bytes(WORD * (len(state.stack) < LARGEST_COPY))
            body += _WORD.pack(Abi.BITS_64) + self._state.pack(*registers, len(room)) + room + used
        else:
            body += bytes(2 * WORD)
        later = self.layout.sample_type >> int(Sample.STACK_USER).bit_length()
        later &= ~(Sample.IDENTIFIER >> int(Sample.STACK_USER).bit_length())
        return framing.record(Record.SAMPLE, body + bytes(WORD * later.bit_count()), NATIVE, misc)

    def _ending(self, pid: int, time: int) -> bytes:
        values = {Sample.TID: pid, Sample.TIME: time}
        return _fields(self._trailer, self._tracking, values, pid)

    def _in_trailer(self, field: Sample) -> int:
        return WORD * (self._trailer.index(field) - len(self._trailer))


def _format_of(field: Sample) -> str:
    return "ii" if field == Sample.TID else "Q"


def _fields(fields: list[Sample], event: Event, values: Table[Sample, int], tid: int) -> bytes:
    def packed(field: Sample) -> bytes:
        if field == Sample.TID:
            return struct.pack(NATIVE + "ii", values[field], tid)
        return event.ids[:WORD] if field in _IDS else _WORD.pack(values.get(field, 0))

    return b"".join(map(packed, fields))


def _padded(name: bytes) -> bytes:
    return name + bytes(WORD - len(name) % WORD)
