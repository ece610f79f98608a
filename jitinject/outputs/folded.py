"""Folded stacks, as speedscope and inferno read them: `thread;caller;callee weight` on a line."""

import re
from collections.abc import Iterator

import numpy as np

from jitinject.profile.study import Study
from jitinject.support.arrays import Array, distinct
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.tree import Outline, Tree

_LOOKS_LIKE_A_WEIGHT = re.compile(r" (?=[\d.]+$)")


def folded(study: Study) -> Iterator[bytes]:
    """With a base, lines have two weights: the base's, scaled to the same sum, and the input's.

    Repeats are added up. A method of the base has the name of its counterpart in the input.
    """
    names = Numbering[str]()
    tree, stacks, weights = _by_names(study, names)
    whole, whole_before = map(int, weights.sum(axis=0))
    texts = [harmless(name).encode() for name in names]
    path: list[bytes] = []
    done = 0
    for stack, (weight, before) in zip(stacks.tolist(), weights.tolist(), strict=True):
        node, thread = divmod(stack, len(names))
        new = slice(done, node + 1)
        for depth, label in zip(tree.depths[new].tolist(), tree.labels[new].tolist(), strict=True):
            path[depth:] = [texts[label]]
        done = node + 1
        scaled = b" %d" % round(before * whole / (whole_before or 1)) if study.bases else b""
        yield b"%s;%s%s %d\n" % (texts[thread], b";".join(path), scaled, weight)


def _by_names(study: Study, names: Numbering[str]) -> tuple[Tree, Array, Array]:
    """Returns one tree of names, its sampled stacks in order, and the two weights of each.

    A stack is a node times the number of names, plus the name of its thread.
    """
    name_of_group = names.of(method.name for method in study.groups.methods)
    outlines: list[Outline] = []
    parts = []
    for number, run in enumerate(study.shown(study.frames_for_programs)):
        samples = run.samples_of(study.event)
        nodes = samples.node + sum(len(one.labels) for one in outlines)
        threads = names.of(thread.name for thread in run.threads)[samples.thread]
        parts.append((nodes, threads, samples.weight, int(number >= len(study.inputs))))
        groups = study.groups.of_methods[number][run.frames.rows["method"]]
        outlines.append(run.tree.outline(name_of_group[groups]))
    tree, numbers = Outline.joined(outlines).merged()
    keys = [numbers[nodes].astype(np.int64) * len(names) + threads for nodes, threads, *_ in parts]
    stacks = distinct(np.concatenate(keys))
    weights = np.zeros((len(stacks), 2), np.int64)
    for own, (*_, own_weights, side) in zip(keys, parts, strict=True):
        np.add.at(weights[:, side], stacks.searchsorted(own), own_weights)
    return tree, stacks, weights


def harmless(name: str) -> str:
    """Returns a name that no reader takes for two frames, two lines, a comment or a weight."""
    name = "".join(char if char.isprintable() else " " for char in name).replace(";", ":").strip()
    return _LOOKS_LIKE_A_WEIGHT.sub("_", re.sub("^# ", "#_", name)) or "[no name]"
