"""Reads the records that start a thread or give it a name."""

import struct
from typing import NamedTuple

from jitinject.formats.perfdata import layouts
from jitinject.formats.perfdata.layouts import Misc, Record

BEFORE_EXEC = "perf-exec"
"""What perf calls the process that is about to become the command."""
LONGEST_NAME = 64
"""Bytes. The kernel allows 15, and each fork inherits the name that a damaged record claims."""


class Started(NamedTuple):
    pid: int
    tid: int
    parent_tid: int


class Named(NamedTuple):
    pid: int
    tid: int
    name: str
    is_exec: bool


def thread_record(record: bytes, order: str) -> Started | Named | None:
    """Returns None for a record of another type, or one that is too short for its fields."""
    kind, misc, size = struct.unpack_from(order + layouts.RECORD_HEADER, record)
    if kind == Record.FORK and size >= struct.calcsize(order + layouts.FORK):
        pid, _, tid, parent_tid = struct.unpack_from(order + layouts.FORK, record)[3:7]
        return Started(pid, tid, parent_tid)
    if kind == Record.COMM and size > (name_at := struct.calcsize(order + layouts.COMM)):
        pid, tid = struct.unpack_from(order + layouts.COMM, record)[3:]
        name = record[name_at:].partition(b"\0")[0][:LONGEST_NAME]
        return Named(pid, tid, name.decode(errors="replace"), bool(misc & Misc.COMM_EXEC))
    return None
