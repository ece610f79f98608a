"""Marks the call chains in which the kernel lost its way, as it does without frame pointers.

A chain that reaches a thread's start ends in the C library. One that ends elsewhere, and has met no
JIT code, lacks the method that it worked for. Beyond the break a chain may go on with words that
are no code, even in a circle. Those are dropped.
"""

import re
from dataclasses import replace

import numpy as np

from jitinject.profile.profile import Profile
from jitinject.profile.roles import Heading
from jitinject.samples.quality import FEWEST, MISLEADING
from jitinject.support.arrays import Array, Mask
from jitinject.support.arrays.tree import DEPTH, NUMBER, Outline
from jitinject.support.report import Kind, notice
from jitinject.symbols.frames import FRAME, NOWHERE, Code, Method

BROKEN = Method("[stack unfinished: no frame pointer]")
_STARTS_THREADS = re.compile(r"lib(c|pthread)[-.]|ld-")
_STARTS_PROGRAMS = re.compile(r"_start$|main$|runtime\.goexit")


def with_endings(profile: Profile) -> Profile:
    """For a profile of chains that the kernel took. Returns it with a warning, if many broke."""
    profile = _without_garbage(profile)
    is_in_doubt = profile.roles.headings == Heading.RUNTIME
    roots = np.flatnonzero(profile.tree.depths == 0)
    roots = roots[roots.searchsorted(profile.samples.node, "right") - 1]
    is_broken = is_in_doubt & ~_are_whole(profile, roots)
    if not (count := int(is_broken.sum())):
        return profile
    warnings = profile.warnings
    if count >= max(MISLEADING * len(roots), FEWEST):
        method = profile.frames.methods[
            np.bincount(profile.method_of_node[roots[is_broken]]).argmax()
        ]
        place = f"{method.name} in {method.binary}" if method.name[0] != "[" else method.name
        detail = f"{count:,} of {len(roots):,} stacks ({count / len(roots):.0%}) break off in code"
        advice = (
            f"Most end at {place}. They count for none of your methods, whose totals are too "
            "low. `jitinject record` needs no frame pointers, unless you give it -g."
        )
        warnings += (notice(Kind.UNFINISHED_STACKS, f"{detail} without frame pointers", advice),)
    return replace(_below_a_note(profile, is_broken), warnings=warnings)


def _without_garbage(profile: Profile) -> Profile:
    """Drops the outermost frames that lie in no code, except where a sample has nothing else."""
    tree = profile.tree
    is_nowhere = profile.frames.of_method(NOWHERE)[tree.labels]
    is_garbage = tree.path_sums(~is_nowhere) == 0
    is_garbage[profile.samples.node] = False
    if not is_garbage.any():
        return profile
    is_kept = ~is_garbage
    depths = (tree.path_sums(is_kept)[is_kept] - 1).astype(DEPTH)
    tree, numbers = Outline(tree.labels[is_kept], depths).merged()
    nodes = numbers[np.cumsum(is_kept, dtype=NUMBER)[profile.samples.node] - 1]
    is_held = np.zeros(len(profile.frames.rows), np.bool_)
    is_held[tree.labels] = True
    return replace(
        profile,
        frames=profile.frames.only(np.flatnonzero(is_held)),
        tree=replace(tree, labels=(np.cumsum(is_held, dtype=NUMBER) - 1)[tree.labels]),
        samples=profile.samples._replace(node=nodes),
    )


def _are_whole(profile: Profile, roots: Array) -> Mask:
    methods = profile.frames.methods
    in_library = np.array([bool(_STARTS_THREADS.match(one.binary)) for one in methods])
    is_loader = np.array([one.binary.startswith("ld-") for one in methods])
    is_main = np.array([bool(_STARTS_PROGRAMS.match(one.name)) for one in methods])
    outside_kernel = profile.frames.rows["code"][profile.tree.labels] != Code.KERNEL
    has_callers = profile.tree.path_sums(outside_kernel)[profile.samples.node] > 1
    own = profile.frames.rows["method"][profile.tree.labels[roots]]
    whole: Mask = is_main[own] | is_loader[own] | (in_library[own] & has_callers)
    return whole


def _below_a_note(profile: Profile, wanted: Mask) -> Profile:
    frames = profile.frames
    note = np.zeros(1, FRAME)
    note["method"], note["code"] = len(frames.methods), Code.JIT
    note["file"] = len(frames.files)
    frames = replace(
        frames,
        rows=np.append(frames.rows, note),
        methods=[*frames.methods, BROKEN],
        files=[*frames.files, ""],
    )
    nodes = profile.samples.node.copy()
    others, nodes[~wanted] = profile.tree.holding(nodes[~wanted])
    moved, own = profile.tree.holding(nodes[wanted])
    nodes[wanted] = len(others) + 1 + own
    tree = others.with_root(len(frames.rows) - 1, above=moved)
    return replace(profile, frames=frames, tree=tree, samples=profile.samples._replace(node=nodes))
