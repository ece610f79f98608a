"""The jitdump format. The bulk index derives its numpy types from these declarations."""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from construct import Array, Bytes, FormatField, GreedyBytes, NullTerminated, Struct, this

MAGIC = 0x4A695444
MAGICS = {MAGIC.to_bytes(4, "little"): "<", MAGIC.to_bytes(4, "big"): ">"}

USES_TSC = 1
"""The header's flag for times that count processor ticks."""

READ_BY_US = 0x44414552
"""The header's padding in a dump that `record` has written. Its names and lines are final."""

SAME_FILE = b"\xff"
"""A line entry's file name that stands for the one before."""


class RecordId(IntEnum):
    CODE_LOAD = 0
    CODE_MOVE = 1
    DEBUG_INFO = 2
    CLOSE = 3
    UNWINDING_INFO = 4
    INLINED_FRAMES = 827346260
    """Proposed by samply and WebKit. perf skips it."""
    JVM_FRAME = 0x464D564A
    JVM_METHODS = 0x4D4D564A
    """These two are written by our JVM agent, for the unwinder. perf skips them."""


LAST_STANDARD_ID = RecordId.UNWINDING_INFO


class Layouts:
    """The declarations, in one byte order."""

    def __init__(self, order: str) -> None:
        self.order = order
        u32, i32, u64 = (FormatField(order, code) for code in "LlQ")
        string = NullTerminated(GreedyBytes)

        self.header = Struct(
            "magic" / u32,
            "version" / u32,
            "size" / u32,
            "machine" / u32,
            "padding" / u32,
            "pid" / u32,
            "time" / u64,
            "flags" / u64,
        )
        self.prefix = Struct("id" / u32, "size" / u32, "time" / u64)
        self.load = Struct(
            *self.prefix.subcons,
            "pid" / u32,
            "tid" / u32,
            "vma" / u64,
            "address" / u64,
            "code_size" / u64,
            "index" / u64,
            "name" / string,
            # The code is the last `code_size` bytes of the rest, unless there are fewer.
            "rest" / GreedyBytes,
        )
        self.move = Struct(
            *self.prefix.subcons,
            "pid" / u32,
            "tid" / u32,
            "vma" / u64,
            "old_address" / u64,
            "address" / u64,
            "code_size" / u64,
            "index" / u64,
        )
        self.line_entry = Struct(
            "address" / u64,
            "line" / i32,
            "discriminator" / i32,
            "file" / string,
        )
        self.debug_info = Struct(
            *self.prefix.subcons,
            "address" / u64,
            "count" / u64,
            "entries" / Array(this.count, self.line_entry),
        )
        self.unwinding_info = Struct(
            *self.prefix.subcons,
            "tables_size" / u64,
            "eh_frame_hdr_size" / u64,
            "mapped_size" / u64,
            "tables" / Bytes(this.tables_size),
        )
        self.code_offset = Struct("offset" / u32, "position" / u32)  # valid up to the next one
        self.position = Struct(
            "caller" / i32,  # a position, or -1
            "name" / u32,  # a string
            "file" / i32,  # a string, or -1
            "first_line" / u32,
            "first_column" / u32,
            "line" / u32,
            "column" / u32,
        )
        self.inlined_frames = Struct(
            *self.prefix.subcons,
            "address" / u64,
            "offset_count" / u64,
            "position_count" / u64,
            "string_count" / u64,
            "offsets" / Array(this.offset_count, self.code_offset),
            "positions" / Array(this.position_count, self.position),
            "strings" / Array(this.string_count, string),
        )
        self.jvm_frame = Struct(
            *self.prefix.subcons,
            "address" / u64,  # of the load that follows
            "kind" / i32,  # a `CodeKind` of runtimes/jvm/unwinding.py
            "level" / i32,  # HotSpot's compilation level
            "frame_size" / i32,  # in bytes, with the return address; 0 if it is not fixed
            # Offsets in the code, or -1:
            "complete_at" / i32,  # where the prologue ends
            "stubs_at" / i32,
            "deopt_at" / i32,  # where a call returns to once its caller is deoptimized
            "method_handle_deopt_at" / i32,
            # For a method, the distance from the stack pointer to where such a call's true return
            # address is kept. For the interpreter, from the frame pointer to the bytecode pointer.
            "slot" / i32,
        )
        self.jvm_method = Struct(
            "address" / u64,  # of HotSpot's `Method`
            "bytecode" / u64,
            "size" / u32,  # of the bytecode
            "name" / u32,  # a place in the text: the name, then the descriptor or an empty string
            "first_line" / u32,
            "lines" / u32,
        )
        self.jvm_line = Struct(
            "start" / u32,  # an offset in the bytecode
            "line" / u32,
            "file" / i32,  # a place in the text, or -1
        )
        self.jvm_methods = Struct(
            *self.prefix.subcons,
            "method_count" / u32,
            "line_count" / u32,
            "methods" / Array(this.method_count, self.jvm_method),
            "lines" / Array(this.line_count, self.jvm_line),
            "text" / GreedyBytes,  # strings, of which the first is the name of the class
        )
        self.records = {
            RecordId.CODE_LOAD: self.load,
            RecordId.CODE_MOVE: self.move,
            RecordId.DEBUG_INFO: self.debug_info,
            RecordId.CLOSE: self.prefix,
            RecordId.UNWINDING_INFO: self.unwinding_info,
            RecordId.INLINED_FRAMES: self.inlined_frames,
            RecordId.JVM_FRAME: self.jvm_frame,
            RecordId.JVM_METHODS: self.jvm_methods,
        }


layouts_for = cache(Layouts)


@cache
def fixed_part(declaration: Any) -> np.dtype[np.void]:
    """The leading fixed-size fields of a declaration, as a numpy type."""
    fields = []
    for field in declaration.subcons:
        if not isinstance(field.subcon, FormatField):
            break
        order = field.subcon.fmtstr[0]
        code = field.subcon.fmtstr[1]
        fields.append((field.name, f"{order}{'i' if code.islower() else 'u'}{field.sizeof()}"))
    return np.dtype(fields)


_ANY = layouts_for("<")
HEADER_SIZE = fixed_part(_ANY.header).itemsize
PREFIX_SIZE = fixed_part(_ANY.prefix).itemsize
LOAD_SIZE = fixed_part(_ANY.load).itemsize
MOVE_SIZE = fixed_part(_ANY.move).itemsize
DEBUG_INFO_SIZE = fixed_part(_ANY.debug_info).itemsize
LINE_ENTRY_SIZE = fixed_part(_ANY.line_entry).itemsize
UNWINDING_INFO_SIZE = fixed_part(_ANY.unwinding_info).itemsize
INLINED_FRAMES_SIZE = fixed_part(_ANY.inlined_frames).itemsize
