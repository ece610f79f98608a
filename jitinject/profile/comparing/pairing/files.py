"""Gives a source file one number in all runs, also if its folder or its name has changed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

MOST_MOVES = 64
"""So many folders can have moved. Each move is tried on all files."""


@dataclass
class File:
    """What one run shows of a source file."""

    names: set[str] = field(default_factory=set)
    """The stems of its functions, except for anonymous ones."""
    hot_names: set[str] = field(default_factory=set)
    is_hot: bool = False
    """Whether it has so many samples that a run without any cannot have used it."""


Files = Mapping[str, File]


class FileNumbers:
    """Only a hot file is taken to have moved. A cold one may just have had no sample elsewhere."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._files: dict[str, File] = {}
        """Each file once, under the first path that it had."""

    def of_run(self, files: Files) -> dict[str, int]:
        """Returns the number of each path. Two paths of one run never get the same."""
        same = {self._numbers[path]: path for path in files if path in self._numbers}
        numbers = {path: number for number, path in same.items()}
        old = {path: file for path, file in self._files.items() if self._numbers[path] not in same}
        new = {path: file for path, file in files.items() if path not in numbers}
        for find in (_moved, _renamed):
            for old_path, new_path in find(dict(old), dict(new)):
                if old_path in old and new_path in new:
                    numbers[new_path] = self._numbers[old_path]
                    del old[old_path], new[new_path]
        for path, file in new.items():
            numbers[path] = self._numbers[path] = len(self._files)
            self._files[path] = file
        self._numbers |= numbers
        return numbers


def _moved(old: Files, new: Files) -> Iterator[tuple[str, str]]:
    """Hot files show which folders have moved, and the other files move with those."""
    endings = sorted(_backwards(path) for path, file in old.items() if file.is_hot)
    moves: Counter[tuple[str, str]] = Counter()
    for path, file in new.items():
        if file.is_hot and (found := _with_longest_ending(endings, path)):
            old_path, ending = found
            names = old[old_path].names
            if names & file.names or not (names and file.names):
                moves[old_path.removesuffix(ending), path.removesuffix(ending)] += 1
    for (old_folder, new_folder), _ in moves.most_common(MOST_MOVES):
        for path in new:
            if path.startswith(new_folder):
                yield old_folder + path.removeprefix(new_folder), path


def _backwards(path: str) -> list[str]:
    return path.split("/")[::-1]


def _with_longest_ending(endings: list[list[str]], path: str) -> tuple[str, str] | None:
    """Returns the one path that ends most like `path`, and that ending."""
    wanted = _backwards(path)
    at = bisect_left(endings, wanted)
    nearby = [(_common_length(one, wanted), one) for one in endings[max(at - 2, 0) : at + 2]]
    length, best = max(nearby, default=(0, []))
    if not length or [other for other, _ in nearby].count(length) > 1:
        return None
    return "/".join(best[::-1]), "/".join(wanted[:length][::-1])


def _common_length(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _renamed(old: Files, new: Files) -> Iterator[tuple[str, str]]:
    """Finds hot files with mostly the same hot functions, such as bundles named after a hash."""
    hot_old = [path for path, file in old.items() if file.is_hot]
    hot_new = [path for path, file in new.items() if file.is_hot]
    holders: dict[str, list[str]] = {}
    for path in hot_old:
        for name in old[path].hot_names:
            holders.setdefault(name, []).append(path)
    for path in hot_new:
        names = new[path].hot_names
        votes = Counter(holders[name][0] for name in names if len(holders.get(name, ())) == 1)
        for old_path, count in sorted(votes.items()):
            if 2 * count > max(len(names), len(old[old_path].hot_names)):
                yield old_path, path
    if len(hot_old) == len(hot_new) == 1 and not (old[hot_old[0]].names or new[hot_new[0]].names):
        yield hot_old[0], hot_new[0]
