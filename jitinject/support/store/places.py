"""Where a path that a recorded process used may lead, from here."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from jitinject.support.store.files import FileLayer

TIDY = ".dumps"
"""The suffix of the folder in which `record` gathers dumps."""

_THROUGH_PROC = re.compile(rb"/proc/(\d{1,10})/root(/.*)", re.DOTALL)


class Place(NamedTuple):
    path: str | bytes | Path
    pid: int | None = None
    """The process in whose root the path is meant."""

    def __str__(self) -> str:
        return ("" if self.pid is None else f"/proc/{self.pid}/root") + os.fsdecode(self.path)


def places_of(path: bytes, pid: int, files: FileLayer) -> list[Place]:
    """Lists the places to which a path that a process used may lead."""
    if through := _THROUGH_PROC.fullmatch(path):
        return [Place(through[2], int(through[1]))]
    return [Place(path, pid), Place(path)] if files.in_container(pid) else [Place(path)]
