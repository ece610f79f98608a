"""Builds perf.data: any sample layout, both byte orders, and every form that perf writes."""

import struct
from dataclasses import dataclass
from enum import IntFlag

import zstandard

MMAP, COMM, EXIT, FORK, SAMPLE, MMAP2, DEFERRED = 1, 3, 4, 7, 9, 10, 22
ATTR, ROUND, AUXTRACE, TIME_CONV, FEATURE, COMPRESSED, COMPRESSED2 = 64, 68, 71, 79, 80, 81, 83
BUILD_IDS, EVENT_DESC, AUXTRACE_INDEX, DIR_FORMAT, COMPRESSION = 2, 12, 18, 24, 27
COMMAND_LINE = 11
USER, MONOTONIC = 2, 1
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
READ_ENABLED, READ_RUNNING, READ_ID, READ_GROUP, READ_LOST = 1, 2, 4, 8, 16
BRANCH_ANY, BRANCH_HW_INDEX, BRANCH_COUNTERS = 1 << 3, 1 << 17, 1 << 19
ATTRIBUTE_SIZE = 128


class Has(IntFlag):
    """The sample type."""

    IP = 1
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    WEIGHT = 1 << 14
    DATA_SRC = 1 << 15
    IDENTIFIER = 1 << 16


PLAIN = Has.IP | Has.TID | Has.TIME | Has.PERIOD


@dataclass(frozen=True)
class Event:
    has: Has = PLAIN | Has.CALLCHAIN
    read_format: int = 0
    branch_type: int = BRANCH_ANY
    registers: int = 0b1_1100_0000  # x86: frame pointer, stack pointer, instruction pointer
    clock: int | None = MONOTONIC
    trailer: bool = True
    config: int | None = None
    """Which software event it is; by default its own number."""


def padded(data):
    return data + bytes(-len(data) % 8)


def c_string(text):
    return padded((text if isinstance(text, bytes) else text.encode()) + b"\0")


class Recording:
    """Records are kept in the order of the calls, whatever their times."""

    def __init__(self, *events, order="<", arch="x86_64"):
        self.events, self.order = events or (Event(),), order
        self.records = []
        texts = {3: "builder", 4: "6.1.0", 5: "6.1", 6: arch}
        self.features = {n: self.pack("I64s", 64, text.encode()) for n, text in texts.items()}
        self.features[7] = self.pack("II", 2, 2)  # the number of processors

    def pack(self, shape, *values):
        return struct.pack(self.order + shape, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def framed(self, kind, body=b"", misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body=b"", misc=0, payload=b""):
        self.records.append(self.framed(kind, body, misc) + payload)

    @staticmethod
    def id_of(event):
        return 100 + event

    def _fields(self, wanted, event, time, pid, tid, ip=0, period=1000):
        has, identifier = self.events[event].has, self.words(self.id_of(event))
        values = {
            Has.IP: self.words(ip),
            Has.TID: self.pack("ii", pid, tid),
            Has.TIME: self.words(time),
            Has.ADDR: self.words(0xDA7A),
            Has.CPU: self.pack("II", 1, 0),
            Has.PERIOD: self.words(period),
        }
        return b"".join(values.get(Has[n], identifier) for n in wanted.split() if Has[n] in has)

    def side_band(self, kind, body, time, pid, tid=None, misc=0, event=0):
        if self.events[event].trailer:
            wanted = "TID TIME ID STREAM_ID CPU IDENTIFIER"
            body += self._fields(wanted, event, time, pid, tid or pid)
        self.add(kind, body, misc)

    def comm(self, time, pid, name, *, is_exec=False, tid=None):
        body = self.pack("ii", pid, tid or pid) + c_string(name)
        self.side_band(COMM, body, time, pid, tid, misc=0x2000 * is_exec)

    def fork(self, time, pid, parent, tid=None):
        body = self.pack("iiiiQ", pid, parent, tid or pid, parent, time)
        self.side_band(FORK, body, time, parent)

    def exit(self, time, pid, tid=None):
        self.side_band(EXIT, self.pack("iiiiQ", pid, 1, tid or pid, 1, time), time, pid, tid)

    def name_events(self, *names):
        described = (
            self._attribute(n) + self.pack("II64sQ", 1, 64, name.encode(), self.id_of(n))
            for n, name in enumerate(names)
        )
        self.features[EVENT_DESC] = self.pack("II", len(names), ATTRIBUTE_SIZE) + b"".join(
            described
        )

    def name_command(self, *words):
        listed = b"".join(self.pack("I64s", 64, word.encode()) for word in words)
        self.features[COMMAND_LINE] = self.pack("I", len(words)) + listed

    def mmap(
        self, time, pid, start, size, name="//anon", *,
        pgoff=None, inode=0, build_id=b"", shared=False, executable=True, old=False, event=0,
    ):  # fmt: skip
        """`old` asks for MMAP in place of MMAP2."""
        pgoff = start * (name == "//anon") if pgoff is None else pgoff
        body = self.pack("iiQQQ", pid, pid, start, size, pgoff)
        if not old:
            identity = self.pack("IIQQ", 8 * bool(inode), 0, inode, 0)
            body += self.pack("B3x20s", len(build_id), build_id) if build_id else identity
            body += self.pack("II", 7 if executable else 3, 1 if shared else 2)
        misc = USER | 0x4000 * bool(build_id) | 0x2000 * (not executable)
        kind = MMAP if old else MMAP2
        self.side_band(kind, body + c_string(name), time, pid, misc=misc, event=event)

    def sample(
        self, time, pid, ip, *,
        callers=(), branches=(), stack=(), registers=(), bits=64, raw=b"1234", tid=None, event=0,
        period=1000, chain=None, room=16, simd=(),
    ):  # fmt: skip
        """`chain` is a whole call chain, with its markers, in place of one with `callers`.

        `room` is the unused part of the stack's copy, in bytes. `simd` follows the registers.
        """
        layout = self.events[event]
        head = "IDENTIFIER IP TID TIME ADDR ID STREAM_ID CPU PERIOD"
        body = self._fields(head, event, time, pid, tid or pid, ip, period)
        if Has.READ in layout.has:
            body += self._counters(layout.read_format, event, time)
        if Has.CALLCHAIN in layout.has:
            chain = (CONTEXT_USER, ip, *callers) if chain is None else chain
            body += self.words(len(chain), *chain)
        if Has.RAW in layout.has:
            raw += bytes(-(len(raw) + 4) % 8)
            body += self.pack("I", len(raw)) + raw
        if Has.BRANCH_STACK in layout.has:
            body += self.words(len(branches), *[7] * bool(layout.branch_type & BRANCH_HW_INDEX))
            body += b"".join(self.words(source, target, 0) for source, target in branches)
            body += bytes(8 * len(branches) * bool(layout.branch_type & BRANCH_COUNTERS))
        if Has.REGS_USER in layout.has:
            values = [*registers, *[0] * layout.registers.bit_count()]
            values = values[: layout.registers.bit_count() * bool(bits)]
            body += self.words(bits // 32 | 4 * bool(simd), *values, *simd)
        if Has.STACK_USER in layout.has:
            used = self.pack(f"{len(stack)}{'I' if bits == 32 else 'Q'}", *stack)
            copy = padded(used) + bytes(room)
            body += self.words(len(copy)) + copy + self.words(len(used)) if used else bytes(8)
        body += bytes(8 * (layout.has & (Has.WEIGHT | Has.DATA_SRC)).bit_count())
        self.add(SAMPLE, body, USER)

    def _counters(self, read_format, event, value):
        def counter(event):
            identifier = [self.id_of(event)] * bool(read_format & READ_ID)
            return [value, *identifier, *[0] * bool(read_format & READ_LOST)]

        times = [1] * (read_format & (READ_ENABLED | READ_RUNNING)).bit_count()
        if read_format & READ_GROUP:
            members = [word for one in range(len(self.events)) for word in counter(one)]
            return self.words(len(self.events), *times, *members)
        return self.words(value, *times, *counter(event)[1:])

    def deferred(self, time, pid, callers):
        self.side_band(DEFERRED, self.words(0xC00C1E, len(callers), *callers), time, pid, misc=USER)

    def round(self):
        self.add(ROUND)

    def time_conversion(self, shift, multiplier, zero):
        self.add(TIME_CONV, self.words(shift, multiplier, zero))

    def trace(self, payload):
        body = self.pack("QQQIIII", len(payload), 0, 1, 0, 1, 0, 0)
        self.add(AUXTRACE, body, payload=payload)

    def _attribute(self, number):
        event, flags = self.events[number], bytearray(8)
        config = number if event.config is None else event.config
        # mmap, comm, sample_id_all, mmap2, comm_exec, use_clockid
        for bit in [8, 9, 23, 24] + [18] * event.trailer + [25] * (event.clock is not None):
            flags[bit // 8] |= 1 << bit % 8 if self.order == "<" else 0x80 >> bit % 8
        return self.pack(
            "IIQQQQ8s24xQQIi", 1, ATTRIBUTE_SIZE, config, 1000, event.has, event.read_format,
            bytes(flags), event.branch_type * (Has.BRANCH_STACK in event.has),
            event.registers * (Has.REGS_USER in event.has),
            8192 * (Has.STACK_USER in event.has), event.clock or 0,
        ).ljust(ATTRIBUTE_SIZE, b"\0")  # fmt: skip

    def _stream(self, records, compress):
        """Compressed in pieces of 100 bytes, so that events straddle the records."""
        if not compress:
            return b"".join(records)
        packer, stream, waiting = zstandard.ZstdCompressor().compressobj(), b"", b""
        for record in [*records, b""]:
            if record and struct.unpack_from(self.order + "I", record)[0] < ATTR:
                waiting += record
                continue
            for at in range(0, len(waiting), 100):
                body = packer.compress(waiting[at : at + 100])
                body += packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
                if compress == COMPRESSED2:
                    body = self.words(len(body)) + padded(body)
                stream += self.framed(compress, body)
            stream, waiting = stream + record, b""
        return stream

    def _features(self, compress):
        compression = {COMPRESSION: self.pack("5I", 0, 1, 1, 1, 1 << 19)} if compress else {}
        return {**self.features, **compression}

    def _magic(self):
        return self.words(int.from_bytes(b"PERFILE2", "little"))

    def as_file(self, compress=None, *, finished=True, records=None, more_features=()):
        """`compress` is the type of the compressed records."""
        records = self.records if records is None else records
        count, data = len(self.events), self._stream(records, compress)
        front = self.words(*map(self.id_of, range(count)))
        front += b"".join(self._attribute(n) + self.words(104 + 8 * n, 8) for n in range(count))
        data_at = 104 + len(front)
        features = self._features(compress) | dict(more_features)
        traces = [r for r in records if r[:4] == self.pack("I", AUXTRACE)]
        if traces:
            extents = [word for one in traces for word in (data_at + data.index(one), 48)]
            features[AUXTRACE_INDEX] = self.words(len(traces), *extents)
        header = self._magic() + self.words(
            104, ATTRIBUTE_SIZE + 16, 104 + 8 * count, (ATTRIBUTE_SIZE + 16) * count,
            data_at, len(data) * finished, 0, 0, sum(1 << number for number in features), 0, 0, 0,
        )  # fmt: skip
        table, sections = b"", b""
        for _, content in sorted(features.items()):
            at = data_at + len(data) + 16 * len(features) + len(sections)
            table, sections = table + self.words(at, len(content)), sections + content
        return header + front + data + (table + sections) * finished

    def as_pipe(self, compress=None):
        opening = [self._magic(), self.words(16)]
        for number in range(len(self.events)):
            body = self._attribute(number) + self.words(self.id_of(number))
            opening.append(self.framed(ATTR, body))
        for number, content in sorted(self._features(compress).items()):
            opening.append(self.framed(FEATURE, self.words(number) + content))
        return b"".join(opening) + self._stream(self.records, compress)

    def as_directory(self, compress=None, lanes=3):
        """The files by name. Records are dealt out in turn, and there are no rounds."""
        records = [one for one in self.records if one != self.framed(ROUND)]
        version = {DIR_FORMAT: self.words(1)}
        files = {"data": self.as_file(compress, records=records[:1], more_features=version)}
        for lane in range(lanes):
            files[f"data.{lane}"] = self._stream(records[1 + lane :: lanes], compress)
        return files
