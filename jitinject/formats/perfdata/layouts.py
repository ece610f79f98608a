"""The layout of perf.data, as `struct` formats that lack only the byte order.

    | file header | ids | attributes | records ... | feature table | feature sections |

The pipe form has a short header, and all else as records.
"""

import sys
from enum import IntEnum

NATIVE = "<" if sys.byteorder == "little" else ">"
MAGICS = {b"PERFILE2": "<", b"2ELIFREP": ">"}
MAGIC_OF = {order: magic for magic, order in MAGICS.items()}

FILE_HEADER = "8s 2Q 2Q 2Q 2Q 32s"
"""Magic; header and attribute size; sections of attributes, data and event types; feature bits."""
FILE_HEADER_SIZE = 104
PIPE_HEADER = "8s Q"
PIPE_HEADER_SIZE = 16
SECTION = "2Q"
"""Offset and size."""
SECTION_SIZE = 16

RECORD_HEADER = "I H H"
"""Type, misc, size."""
RECORD_HEADER_SIZE = 8
LARGEST_RECORD = 0xFFFF

KSYMBOL = RECORD_HEADER + "Q I H H"
"""Address, size, type and flags; then the name."""
MMAP = RECORD_HEADER + "i i Q Q Q"
"""Pid, tid, start, length, file offset; then the name."""
MMAP2 = MMAP + "24s I I"
"""... the file's identity, protection, flags; then the name."""
FILE_IDENTITY = "I I Q Q"
"""Device (major, minor), inode, generation. With `Misc.MMAP_BUILD_ID`: length, 3 spare, id."""
COMM = RECORD_HEADER + "i i"
"""Pid, tid; then the name."""
FORK = RECORD_HEADER + "i i i i Q"
"""Pid, parent's pid, tid, parent's tid, time."""
LOST = RECORD_HEADER + "Q Q"
"""The event's id, the number of records."""
LOST_SAMPLES = RECORD_HEADER + "Q"
TIME_CONV = RECORD_HEADER + "Q Q Q"
"""Shift, multiplier, zero."""
BUILD_ID = RECORD_HEADER + "i 20s B 3x"
"""Pid, id, its length; then the name."""

ATTRIBUTE = "I I Q Q Q Q 8s I I Q Q Q Q I i"
"""Type, size, config, period, sample type, read format, flags, wakeup, breakpoint type, config1,
config2, branch sample type, user registers, user stack size, clock. Old ones are shorter."""
ATTRIBUTE_HEAD = "I I Q Q"
"""Up to the period."""
MAX_STACK = "108x H"
"""The attribute's limit on the frames of a call chain; 0 leaves it to the kernel."""
USUAL_MAX_STACK = 127
SMALLEST_ATTRIBUTE = 64

CLOCK_MONOTONIC = 1
MAP_SHARED = 1
MAP_PRIVATE = 2
MAP_HUGETLB = 0x40000


class Record(IntEnum):
    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    FORK = 7
    SAMPLE = 9
    MMAP2 = 10
    LOST_SAMPLES = 13
    NAMESPACES = 16
    KSYMBOL = 17
    BPF_EVENT = 18
    CGROUP = 19
    TEXT_POKE = 20
    CALLCHAIN_DEFERRED = 22
    # From here on the records are perf's, not the kernel's, and have no trailer.
    HEADER_ATTR = 64
    HEADER_EVENT_TYPE = 65
    HEADER_TRACING_DATA = 66
    HEADER_BUILD_ID = 67
    FINISHED_ROUND = 68
    AUXTRACE = 71
    EVENT_UPDATE = 78
    TIME_CONV = 79
    HEADER_FEATURE = 80
    COMPRESSED = 81
    COMPRESSED2 = 83


SWITCH_RECORDS = (14, 15)
"""PERF_RECORD_SWITCH, and its kin in a recording of the whole system."""
PAYLOAD_SIZE: dict[int, str] = {Record.HEADER_TRACING_DATA: "I", Record.AUXTRACE: "Q"}
"""Records followed by a payload that their size leaves out; its size is their first field."""


class Misc(IntEnum):
    CPU_MODE = 7
    KERNEL = 1
    USER = 2
    MMAP_DATA = 0x2000
    COMM_EXEC = 0x2000
    FORK_EXEC = 0x2000
    MMAP_BUILD_ID = 0x4000
    BUILD_ID_SIZE = 0x8000


class Feature(IntEnum):
    TRACING_DATA = 1
    BUILD_ID = 2
    HOSTNAME = 3
    OSRELEASE = 4
    VERSION = 5
    ARCH = 6
    CMDLINE = 11
    EVENT_DESC = 12
    AUXTRACE = 18
    SAMPLE_TIME = 21
    DIR_FORMAT = 24
    COMPRESSED = 27
    CLOCK_DATA = 29


class Sample(IntEnum):
    """Bits of the sample type."""

    IP = 1 << 0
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
    IDENTIFIER = 1 << 16
    AUX = 1 << 20


SAMPLE_HEAD = (
    Sample.IDENTIFIER,
    Sample.IP,
    Sample.TID,
    Sample.TIME,
    Sample.ADDR,
    Sample.ID,
    Sample.STREAM_ID,
    Sample.CPU,
    Sample.PERIOD,
)
"""The one-word fields that a sample begins with; those of variable size follow."""

TRAILER = (Sample.TID, Sample.TIME, Sample.ID, Sample.STREAM_ID, Sample.CPU, Sample.IDENTIFIER)
"""The one-word fields that the kernel's other records end with."""


class Context(IntEnum):
    """Markers in a call chain, which say whose the addresses after them are."""

    HYPERVISOR = -32
    KERNEL = -128
    USER = -512
    GUEST_KERNEL = -2176
    GUEST_USER = -2560
    LEAST = -4095
    """No address lies between this and 0."""


class Read(IntEnum):
    """Bits of the read format."""

    TIME_ENABLED = 1 << 0
    TIME_RUNNING = 1 << 1
    ID = 1 << 2
    GROUP = 1 << 3
    LOST = 1 << 4


class Branch(IntEnum):
    """Bits of the branch sample type."""

    HW_INDEX = 1 << 17
    COUNTERS = 1 << 19


class Flag(IntEnum):
    """Positions in the attribute's bit field."""

    EXCLUDE_KERNEL = 5
    COMM = 9
    SAMPLE_ID_ALL = 18
    USE_CLOCKID = 25


class Abi(IntEnum):
    """Bits of the word before a sample's registers, which is 0 if it has none."""

    BITS_32 = 1
    BITS_64 = 2
    SIMD = 4
    """The number and words of vectors follow the registers, then of predicates, and then both."""


MOST_SIMD = 64
"""No processor has more such registers, or more words in one."""
KNOWN_BITS = {"sample_type": 25, "read_format": 5, "branch_sample_type": 20}
"""How many bits of these fields Linux 7.3 defines. A later one may move a sample's other parts."""
