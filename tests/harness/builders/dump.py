"""Builds jitdumps, sound or with the faults that real runtimes have."""

import struct

LOAD, MOVE, DEBUG_INFO, CLOSE, UNWINDING_INFO = range(5)
INLINED_FRAMES = 827346260
JVM_FRAME = int.from_bytes(b"JVMF", "little")
JVM_METHODS = int.from_bytes(b"JVMM", "little")
STUB, COMPILED_METHOD, INTERPRETER = range(3)
X86_64 = 62


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


class Dump:
    """`records` may be edited freely; each method returns the record that it appended."""

    def __init__(self, pid, time, *, order="<", machine=X86_64, flags=0, version=1, size=40):
        self.pid, self.order, self.records, self.next_index = pid, order, [], 0
        self.header = self.pack("6I2Q", 0x4A695444, version, size, machine, 0, pid, time, flags)

    def __bytes__(self):
        return self.header + b"".join(self.records)

    def pack(self, shape, *values):
        return struct.pack(self.order + shape, *values)

    def offset_of(self, number):
        return len(self.header) + sum(map(len, self.records[:number]))

    def add(self, kind, time, body=b""):
        self.records.append(self.pack("IIQ", kind, 16 + len(body), time) + body)
        return self.records[-1]

    def misstate_size(self, number, size):
        record = self.records[number]
        self.records[number] = record[:4] + self.pack("I", size) + record[8:]

    def load(self, time, name, address, size, *, code=None, index=None, pid=None, tid=0xBAD):
        """Without `code` it consists of no-ops; `b""` leaves it out."""
        index = self.next_index if index is None else index
        self.next_index = index + 1
        fixed = self.pack("IIQQQQ", pid or self.pid, tid, address, address, size, index)
        code = b"\x90" * size if code is None else code
        return self.add(LOAD, time, fixed + as_bytes(name) + b"\0" + code)

    def move(self, time, index, old, new, size, pid=None):
        body = self.pack("IIQQQQQ", pid or self.pid, 0xBAD, new, old, new, size, index)
        return self.add(MOVE, time, body)

    def lines(self, time, address, entries, count=None):
        """Each entry is an offset into the code, a line and a file name."""
        body = self.pack("QQ", address, len(entries) if count is None else count)
        for offset, line, file in entries:
            body += self.pack("Qii", address + offset, line, 0) + as_bytes(file) + b"\0"
        return self.add(DEBUG_INFO, time, body)

    def inlined(self, time, address, stacks):
        """`stacks` has each offset's frames, innermost first: (name, file or None, line)."""
        strings, positions, offsets = {}, {}, b""
        for offset, frames in stacks.items():
            caller = -1
            for name, file, line in reversed(frames):
                name = strings.setdefault(as_bytes(name), len(strings))
                file = strings.setdefault(as_bytes(file), len(strings)) if file else -1
                position = self.pack("iIi4I", caller, name, file, 0, 0, line, 0)
                caller = positions.setdefault(position, len(positions))
            offsets += self.pack("II", offset, caller)
        head = self.pack("4Q", address, len(stacks), len(positions), len(strings))
        texts = b"".join(text + b"\0" for text in strings)
        return self.add(INLINED_FRAMES, time, head + offsets + b"".join(positions) + texts)

    def jvm_frame(
        self, time, address, kind, *, level=-1, size=0, complete_at=-1, stubs_at=-1, deopt_at=-1,
        slot=0,
    ):  # fmt: skip
        fields = kind, level, size, complete_at, stubs_at, deopt_at, -1, slot
        return self.add(JVM_FRAME, time, self.pack("Q8i", address, *fields))

    def jvm_methods(self, time, owner, file, methods):
        """Each method is a name, its address, that of its bytecode, their size, and its lines."""
        text = as_bytes(f"{owner}\0{file}\0")
        entries = b""
        rows = []
        for name, address, bytecode, size, lines in methods:
            entries += self.pack("2Q4I", address, bytecode, size, len(text), len(rows), len(lines))
            rows += [self.pack("IIi", *row, len(owner) + 1) for row in lines.items()]
            text += as_bytes(name) + b"\0\0"
        counts = self.pack("II", len(methods), len(rows))
        return self.add(JVM_METHODS, time, counts + entries + b"".join(rows) + text)

    def unwinding(self, time, code_size, *, header_first=False):
        frame = eh_frame(code_size, self.order)
        to_code = -(code_size + 7 & ~7) - len(frame)
        header = b"\x01\x1b\x03\x3b" + self.pack("iIii", -len(frame) - 4, 1, to_code, -28)
        tables = header + frame if header_first else frame + header
        sizes = self.pack("QQQ", len(tables), len(header), len(tables))
        return self.add(UNWINDING_INFO, time, sizes + tables)

    def batch_unwinding(self, time, table_at, code_size, pushes):
        """As LLVM ORC writes it. `pushes` has, by a function's address, the size of its push."""
        table = eh_frame(code_size)[:24]  # the common entry
        for address, push in pushes.items():
            frame = self.pack("iiB", address - (table_at + len(table) + 8), code_size, 0)
            table += self.pack("II", 16, len(table) + 4) + frame + bytes([0x40 + push, 0x0E, 0x10])
        tables = b"\x01\x0c\xff\xff" + self.pack("Q", table_at) + table
        return self.add(UNWINDING_INFO, time, self.pack("QQQ", len(tables), 12, 0) + tables)

    def close(self, time):
        return self.add(CLOSE, time)


def eh_frame(code_size, order="<"):
    """For x86-64 code whose first byte pushes a register; it lies at the code's aligned end."""
    common = b"\1zR\0\1\x78\x10\1\x1b" + b"\x0c\x07\x08\x90\x01\0\0"
    table = struct.pack(order + "II", 4 + len(common), 0) + common
    to_code = -(code_size + 7 & ~7) - len(table) - 8
    frame = struct.pack(order + "iiB", to_code, code_size, 0) + b"\x41\x0e\x10\0\0\0\0"
    return table + struct.pack(order + "II", 4 + len(frame), len(table) + 4) + frame + bytes(4)
