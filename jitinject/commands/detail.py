"""The options that `flamegraph` and `record` share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jitinject.support.errors import JitinjectError


@dataclass(frozen=True)
class Detail:
    """How far the user wants to look into the code."""

    with_source: bool = False
    source_folders: Sequence[Path] = ()
    with_all_lines: bool = False
    """Whether even the runtime's own native code gets lines, which can take seconds."""

    @classmethod
    def of(cls, source: bool, folders: Sequence[str], frames: str | None = None) -> "Detail":
        for folder in folders:
            if not os.path.exists(folder):
                raise JitinjectError(
                    f"--source-dir {folder} does not exist. Name a folder or a jar of sources."
                )
        return cls(source or bool(folders), tuple(map(Path, folders)), frames == "all")
