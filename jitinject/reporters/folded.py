"""Folded stacks, as speedscope and inferno read them: `thread;caller;callee weight` on a line."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from jitinject.stacks.profile import NUMBER, Numbering, Profile

_LOOKS_LIKE_A_WEIGHT = re.compile(r" (?=[\d.]+$)")


def folded(profile: Profile, base: Profile | None, event: str) -> Iterator[bytes]:
    """With a base, lines have two weights: the base's, scaled to the same sum, and the other."""
    names = Numbering[str]()
    weights = _weights(profile, event, names)
    before = _weights(base, event, names) if base else Counter()
    whole, whole_before = weights.total(), before.total() or 1
    texts = np.array([harmless(name).encode() for name in names], object)
    for stack in sorted(weights.keys() | before.keys()):
        frames = b";".join(texts[np.frombuffer(stack, NUMBER)])
        if base:
            scaled = round(before[stack] * whole / whole_before)
            yield b"%s %d %d\n" % (frames, scaled, weights[stack])
        else:
            yield b"%s %d\n" % (frames, weights[stack])


def _weights(profile: Profile, event: str, names: Numbering[str]) -> Counter[bytes]:
    """By stacks of names, which begin with the thread's."""
    threads = [NUMBER.type(names[thread.name]).tobytes() for thread in profile.threads]
    stacks = profile.stacks.translated(names.of(one.method.name for one in profile.frames)).each()
    rows, weights = profile.tallies_of(event), Counter[bytes]()
    for thread, stack, weight in np.column_stack([rows.thread, rows.stack, rows.weight]).tolist():
        weights[threads[thread] + stacks[stack]] += weight
    return weights


def harmless(name: str) -> str:
    """A name that no reader takes for two frames, two lines, a comment or a weight."""
    name = "".join(char if char.isprintable() else " " for char in name).replace(";", ":").strip()
    return _LOOKS_LIKE_A_WEIGHT.sub("_", re.sub("^# ", "#_", name)) or "[no name]"
