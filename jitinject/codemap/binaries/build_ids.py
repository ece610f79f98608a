"""What identifies a binary, the running kernel and its vDSO."""

import os
from contextlib import suppress
from pathlib import Path

from jitinject.formats.elf import LONGEST_BUILD_ID, ElfFile, build_id_in
from jitinject.support.source import Source


def build_id_of(file: Source) -> bytes:
    """Empty for an ELF file without one. Raises `Unavailable` for anything but an ELF file."""
    return ElfFile(file).build_id()


def same_build_id(recorded: bytes, actual: bytes) -> bool:
    """Old versions of perf pad a short id with zeroes."""
    return recorded.ljust(LONGEST_BUILD_ID, b"\0") == actual.ljust(LONGEST_BUILD_ID, b"\0")


def kernel_build_id() -> bytes:
    with suppress(OSError):
        return build_id_in(Path("/sys/kernel/notes").read_bytes())
    return b""


def own_vdso() -> bytes:
    """The kernel's library as this process has it; empty if that cannot be read."""
    with suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            if line.endswith(b"[vdso]"):
                start, end = (int(bound, 16) for bound in line.split()[0].split(b"-"))
                return os.pread(memory.fileno(), end - start, start)
    return b""
