"""What a recording says about dumps: the markers, and whether it has been injected already."""

import os
import re
from dataclasses import dataclass

from jitinject.perfdata.processes import Process
from jitinject.perfdata.sideband import Mapping

DUMP_NAME = re.compile(rb"jit-(?:\d{1,10}-)?(\d{1,10})\.dump")
"""JavaScriptCore puts a tid before the pid."""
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


def is_dump_path(path: bytes) -> bool:
    return bool(DUMP_NAME.fullmatch(path.rpartition(b"/")[2]))


def markers(mappings: list[Mapping]) -> list[Mapping]:
    """The first marker of each dump."""
    found: dict[bytes, Mapping] = {}
    for mapping in mappings:
        if is_dump_path(mapping.path):
            found.setdefault(mapping.path, mapping)
    return list(found.values())


def claims_of(process: Process) -> list[Claim]:
    """A marker that a fork maps again adds nothing: the fork inherits the dump."""
    own = markers(process.mappings)
    if not own:
        return [Claim(process)]
    inherited = {
        (marker.path, marker.device, marker.inode)
        for forebear, _ in list(process.lineage())[1:]
        for marker in markers(forebear.mappings)
    }
    return [
        Claim(process, one) for one in own if (one.path, one.device, one.inode) not in inherited
    ]


def is_injected(mapping: Mapping) -> bool:
    """Whether it maps an ELF file that jitinject or perf inject wrote."""
    return bool(_INJECTED.search(mapping.name))


def injected_files(process: Process) -> list[bytes]:
    return [one.name for one in process.mappings if is_injected(one)]


def has_arena(process: Process) -> bool:
    return any(one.anonymous and one.executable for one in process.mappings)


def label(process: Process) -> str:
    return f"{os.fsdecode(process.name) or 'process'} (pid {process.pid})"
