"""What all stages of one command share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jitinject.support.report import Notices, Progress, no_progress
from jitinject.support.store.files import FileLayer
from jitinject.support.store.scratch import Scratch


@dataclass(frozen=True)
class Run:
    files: FileLayer
    scratch: Scratch
    notices: Notices
    progress: Progress = no_progress
    workers: int = 0
    """The number of processes that may be forked at a time."""
    caches: Sequence[Path] = ()
    """Folders in perf's layout, for binaries that are not at their paths."""
