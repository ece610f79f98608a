"""Folded stacks, as speedscope and inferno read them: `thread;caller;callee weight` on a line."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from jitinject.arrays import Array, heads
from jitinject.arrays.numbering import Numbering
from jitinject.arrays.tree import Outline, Tree
from jitinject.profile.profile import Profile

_LOOKS_LIKE_A_WEIGHT = re.compile(r" (?=[\d.]+$)")


def folded(profile: Profile, base: Profile | None, event: str) -> Iterator[bytes]:
    """With a base, lines have two weights: the base's, scaled to the same sum, and the other."""
    names = Numbering[str]()
    tree, nodes, threads, weights = _by_names([profile, base] if base else [profile], event, names)
    whole, whole_before = weights[0].sum(), weights[-1].sum() or 1
    texts = [harmless(name).encode() for name in names]
    path: list[bytes] = []
    done = 0
    for node, thread, (weight, *before) in zip(nodes, threads, weights.T.tolist(), strict=True):
        if node >= done:
            for depth, label in zip(
                tree.depths[done : node + 1].tolist(),
                tree.labels[done : node + 1].tolist(),
                strict=True,
            ):
                path[depth:] = [texts[label]]
            done = node + 1
        scaled = [b"%d" % round(one * int(whole) / int(whole_before)) for one in before]
        yield b" ".join([b";".join([texts[thread], *path]), *scaled, b"%d\n" % weight])


def _by_names(
    profiles: Sequence[Profile], event: str, names: Numbering[str]
) -> tuple[Tree, list[int], list[int], Array]:
    """Returns a tree of names, its sampled pairs of node and thread, and each run's weights."""
    outlines: list[Outline] = []
    keys = []
    weights = []
    for profile in profiles:
        of_methods = names.of(method.name for method in profile.frames.methods)
        samples = profile.samples_of(event)
        nodes = samples.node.astype(np.int64) + sum(len(one.labels) for one in outlines)
        keys.append((nodes, names.of(thread.name for thread in profile.threads)[samples.thread]))
        weights.append(samples.weight)
        outlines.append(profile.tree.outline(of_methods[profile.frames.rows["method"]]))
    tree, numbers = Outline.joined(outlines).merged()
    pairs = [numbers[nodes].astype(np.int64) << 32 | threads for nodes, threads in keys]
    different = np.sort(np.concatenate(pairs))
    different = different[heads(different)]
    sums = np.zeros((len(profiles), len(different)), np.int64)
    for row, own, own_weights in zip(sums, pairs, weights, strict=True):
        np.add.at(row, different.searchsorted(own), own_weights)
    return tree, (different >> 32).tolist(), (different & 0xFFFF_FFFF).tolist(), sums


def harmless(name: str) -> str:
    """Returns a name that no reader takes for two frames, two lines, a comment or a weight."""
    name = "".join(char if char.isprintable() else " " for char in name).replace(";", ":").strip()
    return _LOOKS_LIKE_A_WEIGHT.sub("_", re.sub("^# ", "#_", name)) or "[no name]"
