"""What identifies a binary, the running kernel and its vDSO."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jitinject.formats.elf import LONGEST_BUILD_ID, ElfFile, build_id_in
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source, write_all
from jitinject.support.store.scratch import nameless_file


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


def vdso_as_file() -> Iterator[tuple[bytes, Source]]:
    """Yields `own_vdso` once, after its build id. It is open until the loop goes on."""
    with open(nameless_file(), "wb") as copy, suppress(Unavailable):
        write_all(copy.fileno(), image := own_vdso())
        content = Source("[vdso]", copy.fileno(), len(image))
        yield build_id_of(content), content
