"""Tells from paired functions which files were edited, and how far down a file is as it was."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from jitinject.profile.comparing.pairing.functions import SampledFunction


class Edits:
    """A function whose name has no line shows by its sampled lines whether it has moved.

    Other input can make it run other lines too. So a function further down that has kept its lines
    outweighs it, since an edit would have moved that one as well.
    """

    def __init__(self, pairs: Mapping[SampledFunction, SampledFunction]) -> None:
        self._kept_until: dict[Hashable, int] = defaultdict(int)
        for old, new in pairs.items():
            if _has_kept_lines(old, new):
                file = _file(old)
                self._kept_until[file] = max(self._kept_until[file], *old.hot_lines)
        self._edited = {_file(old) for old, new in pairs.items() if self._has_moved(old, new)}

    def spare(self, function: SampledFunction) -> bool:
        """Says whether the function's file is known to be unedited down to its last line."""
        return bool(function.lines) and max(function.lines) < self._kept_until[_file(function)]

    def touch_file_of(self, function: SampledFunction) -> bool:
        return _file(function) in self._edited

    def _has_moved(self, old: SampledFunction, new: SampledFunction) -> bool:
        if old.parts.place != new.parts.place:
            return True
        return _has_own_lines(old, new) and _has_own_lines(new, old) and not self.spare(old)


def _has_kept_lines(old: SampledFunction, new: SampledFunction) -> bool:
    if not old.hot_lines or not new.hot_lines or _hottest_line(old) != _hottest_line(new):
        return False
    return not _has_own_lines(old, new) and not _has_own_lines(new, old)


def _has_own_lines(function: SampledFunction, other: SampledFunction) -> bool:
    return any(line not in other.lines for line in function.hot_lines)


def _hottest_line(function: SampledFunction) -> int:
    return max(function.lines, key=function.lines.__getitem__)


def _file(function: SampledFunction) -> Hashable:
    if function.parts.path:
        return function.family.file
    return function.source or function.family
