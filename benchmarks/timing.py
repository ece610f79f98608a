"""Runs commands in turn as whole processes, and measures what each costs and leaves behind."""

import os
import shutil
import time
from dataclasses import dataclass
from statistics import median

from fixtures.workloads import call


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    files: int
    disk_bytes: int


def tree(folder):
    return set(folder.rglob("*"))


def once(words, folder):
    """Runs in `folder`, and then removes whatever appeared there."""
    before = tree(folder)
    os.sync()
    began = time.perf_counter()
    call(
        "time",
        "-f",
        "%M",
        "-o",
        "peak",
        *words,
        cwd=folder,
        env={**os.environ, "HOME": str(folder)},
    )
    seconds = time.perf_counter() - began
    peak = 1024 * int((folder / "peak").read_text())
    (folder / "peak").unlink()
    new = tree(folder) - before
    # perf's build-id cache holds hard links, which take no further space.
    blocks = {status.st_ino: status.st_blocks for status in (path.lstat() for path in new)}
    files = sum(path.is_symlink() or not path.is_dir() for path in new)
    for path in (path for path in new if path.parent == folder):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return Cost(seconds, peak, files, 512 * sum(blocks.values()))


def paired(commands, folder, rounds):
    """For each command its costs, one per round; the commands take turns within a round."""
    costs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, words in commands.items():
            costs[name].append(once(words, folder))
    return costs


def typical(costs):
    return Cost(*(median(vars(cost)[field] for cost in costs) for field in vars(costs[0])))


def ratio(ours, theirs):
    """The median of the rounds' time ratios."""
    return median(one.seconds / other.seconds for one, other in zip(ours, theirs, strict=True))
