"""Reads the mappings that announce dumps, and those that show an earlier injection."""

import os
import re
from dataclasses import dataclass

from jitinject.formats.jitdump.code import DUMP_NAME, is_dump_path
from jitinject.formats.perfdata.memory import could_be_arena
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.sideband import Mapping

_INJECTED = re.compile(rb"/(jitted-\d+-[^/]*|jit-methods\.so)$")


@dataclass(frozen=True, eq=False)
class Claim:
    """A process that may have a dump."""

    process: Process
    marker: Mapping | None = None
    """Some runtimes map none."""

    @property
    def inner_pid(self) -> int:
        """The pid in the dump's name, which in a container is not the recording's."""
        named = self.marker and DUMP_NAME.fullmatch(os.path.basename(self.marker.path))
        return int(named[1]) if named else self.process.pid

    @property
    def file_name(self) -> str:
        if self.marker:
            return os.fsdecode(os.path.basename(self.marker.path))
        return f"jit-{self.inner_pid}.dump"

    @property
    def time(self) -> int:
        """When the marker was mapped; 0 if that was not seen."""
        return self.marker.time if self.marker else 0


def is_marker(mapping: Mapping) -> bool:
    return is_dump_path(mapping.path)


def claims_of(process: Process) -> list[Claim]:
    """Makes a claim for the first marker of each dump.

    A dump that a fork maps again is inherited, and gets no claim of its own.
    """
    own: dict[bytes, Mapping] = {}
    for marker in process.table.of(is_marker):
        own.setdefault(marker.path, marker)
    if not own:
        return [Claim(process)]
    inherited = {
        (marker.path, marker.device, marker.inode)
        for forebear, _ in process.forebears()
        for marker in forebear.table.of(is_marker)
    }
    new = (one for one in own.values() if (one.path, one.device, one.inode) not in inherited)
    return [Claim(process, marker) for marker in new]


def is_injected(mapping: Mapping) -> bool:
    """Whether it maps an ELF file that jitinject or perf inject wrote."""
    return bool(_INJECTED.search(mapping.name))


def injected_files(process: Process) -> list[bytes]:
    return [one.name for one in process.mappings if is_injected(one)]


def has_arena(process: Process) -> bool:
    """Whether it mapped any memory that could hold a JIT's code."""
    return bool(process.table.of(could_be_arena))


def label(process: Process) -> str:
    return f"{os.fsdecode(process.name) or 'process'} (pid {process.pid})"
