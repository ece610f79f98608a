"""Finds the native code whose source is at hand. That is the reader's own, as a method is."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from jitinject.profile.profile import Profile
from jitinject.sources.shelf import Shelf

OF_THE_SYSTEM = ("/usr/include/", "/usr/lib/", "/usr/share/", "/usr/local/include/")
"""Functions from the headers there are inlined into any program."""


def own_native_lines(profile: Profile, folders: Sequence[Path]) -> frozenset[tuple[str, str]]:
    """Returns pairs of a binary and a source file. No file is read for that."""
    frames = profile.frames
    may_be_own = np.array([one.binary in profile.setting.built for one in frames.methods])
    rows = frames.rows[may_be_own[frames.rows["method"]] & (frames.rows["line"] > 0)]
    places = set(rows[["method", "file"]].tolist())
    pairs = {(frames.methods[method].binary, frames.files[file]) for method, file in places}
    with ExitStack() as cleanup:
        shelf = Shelf(folders, cleanup)

        def is_at_hand(path: str) -> bool:
            is_named = bool(folders and shelf.files_named(os.path.basename(path)))
            return not path.startswith(OF_THE_SYSTEM) and (is_named or os.path.isfile(path))

        return frozenset(pair for pair in pairs if is_at_hand(pair[1]))
