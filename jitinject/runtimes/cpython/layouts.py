"""Where CPython has the fields that we read, on a 64-bit machine.

From 3.13 on, `_PyRuntime` begins with a table of such offsets. The table's own layout is fixed for
each minor version, so for those versions this file says where in that table a field's offset is.
"""

import struct
from typing import NamedTuple

from jitinject.support.errors import Unavailable


class Layout(NamedTuple):
    # _PyRuntime, an interpreter, and a thread's state
    interpreters: int
    next_interpreter: int
    threads: int
    next_thread: int
    thread_id: int
    current: int
    """Its frame. Before 3.13, its innermost `CFrame`."""
    # a frame
    previous: int
    code: int
    instruction: int
    owner: int
    # objects
    type: int
    size: int
    bytes: int
    text_length: int
    text_state: int
    ascii_text: int
    # a code object
    name: int
    file: int
    lines: int
    first_line: int
    bytecode: int
    """Where it begins. In 3.10, where the pointer to its `bytes` is."""
    copies: int = 0
    """Without the GIL, each thread has a copy of the bytecode."""
    interpreter_size: int = 0
    minor: int = 0
    is_free_threaded: bool = False


OFFSETS = {
    10: Layout(32, 0, 8, 8, 176, 48,     24, 32, 96, 0,   8, 16, 32, 16, 32, 48,
               112, 104, 120, 40, 48),
    11: Layout(40, 0, 16, 8, 152, 56,    48, 32, 56, 69,  8, 16, 32, 16, 32, 48,
               128, 112, 136, 72, 184),
    12: Layout(40, 0, 72, 8, 136, 56,    8, 0, 56, 70,    8, 16, 32, 16, 32, 40,
               128, 112, 136, 68, 192),
}  # fmt: skip
PLACES_IN_TABLE = {
    13: Layout(40, 64, 72, 168, 192, 184,  232, 240, 248, 264,  360, 520, 528, 552, 544, 560,
               296, 280, 304, 312, 344, 0, 48),
    14: Layout(40, 64, 72, 192, 216, 208,  256, 264, 272, 288,  408, 600, 608, 632, 624, 640,
               336, 320, 344, 352, 384, 392, 48),
    15: Layout(40, 64, 72, 192, 240, 208,  320, 328, 336, 352,  472, 696, 704, 728, 720, 736,
               400, 384, 408, 416, 448, 456, 48),
}  # fmt: skip
TABLE_SIZE = 1024
TABLE_MARK = b"xdebugpy"
FREE_THREADED_IN_TABLE = 16
FIRST_STABLE = 0xC
"""The release level of a candidate. Before that, a version's table may still change."""
LARGEST_OFFSET = 1 << 20
LARGEST_HEAD = 512
"""Of a frame, a code object or a thread's state, as far as we read them."""

FRAME_OF_THREAD_310 = 24
PREVIOUS_C_FRAME = {10: 8, 11: 16}
FRAME_OF_C_FRAME = {11: 8, 12: 0}
IS_ENTRY_311 = 68
STACK_TOP = 64
"""Of a frame, from 3.11 to 3.13. It is -1 unless the frame waits for a Python function."""
FRAME_HEAD = 72
FRAME_WORDS = (-4, 4)
"""In those versions: where a code object has its stack's size and its number of variables,
from its first line."""
OWNED_BY_THREAD, OWNED_BY_C = 0, 3
WIDE_TEXT = {10: 24, 11: 24}
"""Text that is not ASCII begins so much later; 16 bytes in the other versions."""


def layout_for(version: int, table: bytes) -> Layout:
    """`version` is as in `sys.hexversion`."""
    major, minor, _, level = version.to_bytes(8, "big")[4:]
    if major == 3 and minor in OFFSETS:
        return OFFSETS[minor]._replace(minor=minor)
    places = PLACES_IN_TABLE.get(minor) if major == 3 and level >> 4 >= FIRST_STABLE else None
    if places and table.startswith(TABLE_MARK) and len(table) == TABLE_SIZE:
        words = struct.unpack(f"={TABLE_SIZE // 8}Q", table)
        found = Layout._make(place and words[place // 8] for place in places)
        near = found[3:-3]
        if max(found) < LARGEST_OFFSET and max(near) < LARGEST_HEAD - 8:
            return found._replace(
                minor=minor, is_free_threaded=words[FREE_THREADED_IN_TABLE // 8] > 0
            )
    raise Unavailable(
        "Only its native code will have names. jitinject reads the releases from 3.10 to 3.15. "
        "For a later one, look for a newer jitinject, or start it with: python -X perf_jit"
    )
