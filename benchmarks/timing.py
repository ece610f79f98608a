"""Runs commands in turn as whole processes, and measures what each costs and leaves behind."""

import os
import time
from dataclasses import dataclass
from statistics import median

from fixtures.workloads import call

ONLY_ONCE = 60
"""A command that takes more seconds than this is not run again."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    files: int
    disk_bytes: int


def once(words, folder):
    """Runs in `folder`, and then removes whatever appeared there."""
    before = set(folder.iterdir())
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
    new = [path.name for path in set(folder.iterdir()) - before]
    listing = folder.with_name("new")
    listing.write_text("\0".join(new))
    # perf's build-id cache holds hard links, which take no further space.
    rows = (
        call("find", "-files0-from", listing, "-printf", "%y %i %b\n", cwd=folder) if new else b""
    )
    entries = [row.split() for row in rows.splitlines()]
    blocks = {inode: int(count) for _, inode, count in entries}
    call("xargs", "-0", "-a", listing, "rm", "-rf", "--", cwd=folder)
    return Cost(
        seconds, peak, sum(kind != b"d" for kind, *_ in entries), 512 * sum(blocks.values())
    )


def paired(commands, folder, rounds):
    """For each command its costs, one per round; the commands take turns within a round."""
    costs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, words in commands.items():
            if not costs[name] or costs[name][0].seconds < ONLY_ONCE:
                costs[name].append(once(words, folder))
    return costs


def typical(costs):
    return Cost(*(median(vars(cost)[field] for cost in costs) for field in vars(costs[0])))


def ratio(ours, theirs):
    """The median of the rounds' time ratios."""
    return median(one.seconds / other.seconds for one, other in zip(ours, theirs, strict=False))
