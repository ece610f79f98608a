"""The profile of `--frames source`, in which only the frames of the program's language are left.

The time of all other frames goes to the nearest source frame above them. A stack that has none
goes under a heading, so the total stays the same.
"""

from dataclasses import replace

import numpy as np

from jitinject.profile.profile import Profile
from jitinject.profile.roles import HEADINGS, Heading
from jitinject.symbols.frames import FRAME, Code, FrameTable, Method


def source_view(profile: Profile) -> Profile:
    """Methods keep their numbers, and the headings follow them. Equal paths are not merged."""
    frames = profile.frames
    roles = profile.roles
    headings = np.zeros(len(HEADINGS), FRAME)
    headings["method"] = len(frames.methods) + np.arange(len(HEADINGS))
    headings["code"] = Code.NATIVE
    methods = [*frames.methods, *map(Method, HEADINGS)]

    tree, numbers = profile.tree.only(roles.is_source[profile.tree.labels])
    nodes = np.where(
        roles.headings == Heading.NONE,
        numbers[roles.source_nodes],
        len(tree) + roles.headings.astype(np.int32),
    )
    return replace(
        profile,
        frames=FrameTable(np.append(frames.rows, headings), methods, frames.files),
        tree=tree.with_roots(len(frames.rows) + np.arange(len(HEADINGS))),
        samples=profile.samples._replace(node=nodes),
    )
