"""A tree of paths, such as call stacks, in which each path from a root is kept once.

Nodes stand in depth-first order, so a node's label and its depth say all. The nodes below a node
follow it directly, which turns sums over subtrees and over paths into running sums.

    paths       node    0  1  2  3  4  5
    a b c       label   a  b  c  d  e  f
    a b d e     depth   0  1  2  2  3  1
    a f         end     6  5  3  5  5  6
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jitinject.support.arrays import Array, Ints, Mask, heads, joined, runs, stable_order
from jitinject.support.arrays.overlaps import common_ends

NO_NODE = -1
DEPTH = np.uint16
NUMBER = np.int32
"""The type of labels and of the numbers of nodes."""
FEWEST_IN_A_TURN = 1 << 21
ALL = slice(None)
_COLUMNS = (NUMBER, DEPTH, NUMBER, NUMBER)


class Outline(NamedTuple):
    """Nodes in depth-first order, where the same path may still stand many times."""

    labels: Array
    depths: Array

    @classmethod
    def of_paths(cls, labels: Array, lengths: Ints) -> tuple["Outline", Ints]:
        """Takes paths that lie end to end. Returns their outline, and the last node of each.

        A path shares the nodes with which the one before it begins too.
        """
        starts = np.cumsum(lengths) - lengths
        shared = common_ends(labels[::-1].copy(), len(labels) - starts, lengths - 1)
        added = lengths - shared
        outline = cls(labels[runs(starts + shared, added)], runs(shared, added).astype(DEPTH))
        return outline, np.cumsum(added) - 1

    @classmethod
    def joined(cls, parts: Sequence["Outline"]) -> "Outline":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def merged(self) -> tuple["Tree", Array]:
        """Returns the tree of these paths, and the number that each node has in it.

        Siblings are in the order of their labels.
        """
        counts = np.bincount(self.depths)
        # Bytes are sorted twice as fast.
        depths = self.depths.astype(np.min_scalar_type(len(counts)), copy=False)
        by_depth = np.argsort(depths, kind="stable")
        # A first child follows its parent. Other nodes have the parent of the last in their level.
        is_first = np.ones(len(depths) + 1, np.bool_)
        np.greater(depths[1:], depths[:-1], out=is_first[1:-1])
        is_first[-1] = False
        own_labels = self.labels.take(by_depth)
        is_parent = is_first[1:].take(by_depth)
        is_first = is_first.take(by_depth)
        own_levels = [slice(*bounds) for bounds in pairwise([0, *np.cumsum(counts).tolist()])]
        levels = []
        own_numbers = own_labels  # Each level's numbers take the place of its labels.
        parents = np.zeros(1, NUMBER)
        for nodes in own_levels:
            own_parents = parents.take(np.cumsum(is_first[nodes]) - 1)
            level, own_numbers[nodes] = _Level.of_pairs(own_parents, own_labels[nodes])
            parents = own_numbers[nodes][is_parent[nodes]]
            levels.append(level)
        tree, places = _depth_first(levels)
        for nodes, own in zip(own_levels, places, strict=True):
            own_numbers[nodes] = own.take(own_numbers[nodes])
        numbers = np.empty(len(self.labels), NUMBER)
        numbers[by_depth] = own_numbers
        return tree, numbers


@dataclass(frozen=True)
class Tree:
    labels: Array
    depths: Array
    parents: Array
    """`NO_NODE` for a root."""
    ends: Array
    """The nodes below a node are those after it, and before its end."""

    def __len__(self) -> int:
        return len(self.labels)

    def outline(self, new_labels: Array | None = None) -> Outline:
        """Returns the nodes for merging, with `new_labels[label]` in place of each label."""
        labels = self.labels if new_labels is None else new_labels.astype(NUMBER)[self.labels]
        return Outline(labels, self.depths)

    def subtree_sums(self, at: Array, values: Array | int = 1, of: Ints | slice = ALL) -> Array:
        """Adds up, for each of the nodes `of`, the values that lie `at` it or below it."""
        running = np.zeros(len(self) + 1, np.result_type(values))
        np.add.at(running[1:], at, values)
        np.cumsum(running, out=running)
        sums: Array = running[self.ends[of]]
        sums -= running[:-1][of]
        return sums

    def path_sums(self, values: Array) -> Array:
        """Adds up the small whole values of each node and of all above it."""
        changes = np.zeros(len(self) + 1, NUMBER)
        changes[:-1] = values
        nodes = np.flatnonzero(values) if 2 * np.count_nonzero(values) < len(self) else ALL
        np.subtract.at(changes, self.ends[nodes], values[nodes].astype(NUMBER, copy=False))
        return np.cumsum(changes, out=changes)[:-1]

    def nearest(self, wanted: Mask) -> Array:
        """Returns for each node the deepest wanted one on its path, or `NO_NODE`."""
        found = np.where(wanted, np.arange(len(self), dtype=NUMBER), self.parents)
        found = np.append(found, NUMBER(NO_NODE))
        moving = np.flatnonzero(~wanted)
        while len(moving):
            reached = found[moving]
            found[moving] = further = found[reached]
            moving = moving[further != reached]
        return found[:-1]

    def outermost(self, nodes: Ints, keys: Array) -> Ints:
        """Returns those of the ascending `nodes` that lie below none with the same key."""
        order = stable_order(keys)
        nodes = nodes[order]
        sections = keys[order].astype(np.int64) << 32
        reach = np.maximum.accumulate(sections + self.ends[nodes])
        outer: Ints = nodes[sections + nodes >= np.append(0, reach)[:-1]]
        return outer

    def expanded(self, labels: Array, lengths: Array) -> tuple[Outline, Array]:
        """Replaces each node by a path. Returns the outline, and the last node of each path.

        The path for label `i` has `lengths[i]` labels, and the paths lie end to end in `labels`.
        """
        firsts = (np.cumsum(lengths) - lengths).astype(NUMBER)[self.labels]
        counts = lengths.astype(NUMBER)[self.labels]
        ends = np.cumsum(counts, dtype=NUMBER)
        within = np.arange(counts.sum(), dtype=NUMBER) - np.repeat(ends - counts, counts)
        depths = np.repeat((self.path_sums(counts) - counts).astype(DEPTH), counts)
        depths += within.astype(DEPTH)
        within += np.repeat(firsts, counts)
        return Outline(labels.astype(NUMBER)[within], depths), ends - 1

    def only(self, kept: Mask) -> tuple["Tree", Array]:
        """Returns the tree of these nodes, and the number that each of them has there.

        The children of a node that is left out go to its parent, and are not merged with others.
        """
        before = np.zeros(len(self) + 1, NUMBER)
        np.cumsum(kept, out=before[1:])
        above = np.append(self.nearest(kept), NUMBER(NO_NODE))[self.parents[kept]]
        parents = np.where(above == NO_NODE, above, before[above])
        depths = (self.path_sums(kept)[kept] - 1).astype(DEPTH)
        return Tree(self.labels[kept], depths, parents, before[self.ends[kept]]), before[:-1]

    def holding(self, nodes: Array) -> tuple["Tree", Array]:
        """Returns the tree of only the paths to `nodes`, and the new number of each of them."""
        tree, numbers = self.only(self.subtree_sums(nodes) > 0)
        return tree, numbers[nodes]

    def with_root(self, label: int, above: "Tree") -> "Tree":
        """Returns the tree with a further root at its end, which stands above another tree."""
        first = len(self) + 1
        root = label, 0, NO_NODE, first + len(above)
        below = above.labels, above.depths + 1, above.parents + first, above.ends + first
        columns = zip((self.labels, self.depths, self.parents, self.ends), root, below, strict=True)
        return Tree(*(np.concatenate([a, np.array([b], a.dtype), c]) for a, b, c in columns))

    def with_roots(self, labels: Array) -> "Tree":
        """Returns the tree with further roots at its end, which have no children."""
        return Tree(
            labels=np.append(self.labels, labels.astype(NUMBER)),
            depths=np.append(self.depths, np.zeros(len(labels), DEPTH)),
            parents=np.append(self.parents, np.full(len(labels), NO_NODE, NUMBER)),
            ends=np.append(self.ends, len(self) + 1 + np.arange(len(labels), dtype=NUMBER)),
        )


def merged_in_turns(parts: Iterable[tuple[Outline, Array]]) -> tuple[Tree, Array]:
    """Merges outlines a few at a time, so that memory follows the result and not their sum.

    Each comes with some of its nodes. Returns the tree, and the numbers of all those nodes in it.
    """
    tree = Tree(*(np.empty(0, kind) for kind in _COLUMNS))
    turns = []
    remaining = iter(parts)
    while turn := _taken(remaining, max(2 * len(tree), FEWEST_IN_A_TURN)):
        outlines = [tree.outline(), *(outline for outline, _ in turn)]
        firsts = np.cumsum([len(outline.labels) for outline in outlines]).tolist()
        nodes = joined([own + first for (_, own), first in zip(turn, firsts, strict=False)])
        whole = Outline.joined(outlines)
        del turn, outlines, tree  # They make room for the merge.
        tree, numbers = whole.merged()
        turns.append((numbers[: firsts[0]].copy(), numbers[nodes]))
    # From the last turn back to the first, `final` says what became of each node of its tree.
    final = np.arange(len(tree), dtype=NUMBER)
    found = []
    for of_earlier_tree, nodes in reversed(turns):
        found.append(final[nodes])
        final = final[of_earlier_tree]
    return tree, joined(found[::-1])


def _taken(parts: Iterator[tuple[Outline, Array]], nodes: int) -> list[tuple[Outline, Array]]:
    """Takes parts until they have so many nodes."""
    taken = []
    while nodes > 0 and (part := next(parts, None)):
        taken.append(part)
        nodes -= len(part[0].labels)
    return taken


class _Level(NamedTuple):
    """The distinct nodes of one depth, sorted by parent and then by label."""

    parents: Array
    """Their numbers in the level above."""
    labels: Array

    @classmethod
    def of_pairs(cls, parents: Array, labels: Array) -> tuple["_Level", Array]:
        """Returns the level, and each pair's number in it."""
        keys = parents.astype(np.int64) * (int(labels.max()) + 1) + labels
        order = stable_order(keys)
        keys = keys.take(order)
        is_new = np.append(True, keys[1:] != keys[:-1])
        numbers = np.empty(len(keys), NUMBER)
        numbers[order] = np.cumsum(is_new, dtype=NUMBER) - 1
        examples = order[is_new]
        return cls(parents.take(examples), labels.take(examples)), numbers


def _depth_first(levels: Sequence[_Level]) -> tuple[Tree, list[Array]]:
    """Returns the tree, and for each level the numbers that its nodes have there."""
    sizes = [np.ones(len(level.labels), NUMBER) for level in levels]
    for depth in reversed(range(1, len(levels))):
        np.add.at(sizes[depth - 1], levels[depth].parents, sizes[depth])
    count = sum(map(len, sizes))
    tree = Tree(*(np.empty(count, kind) for kind in _COLUMNS))
    places = [np.array([NO_NODE], NUMBER)]
    for depth, (level, size) in enumerate(zip(levels, sizes, strict=True)):
        before = np.cumsum(size, dtype=NUMBER) - size
        firsts = heads(level.parents)
        before -= np.repeat(before[firsts], np.diff(firsts, append=len(size)))
        parents = places[-1].take(level.parents)
        places.append(own := parents + 1 + before)
        own = own.astype(np.intp)  # or each of the next steps would do that
        tree.labels[own] = level.labels
        tree.depths[own] = depth
        tree.parents[own] = parents
        tree.ends[own] = own + size
    return tree, places[1:]


def paths_upwards(nodes: Array, above: Array, lengths: Array) -> Array:
    """Returns, end to end, the `lengths[i]` nodes from each `nodes[i]` upwards."""
    paths = np.empty(lengths.sum(), NUMBER)
    longest_first = np.argsort(-lengths)
    places = (np.cumsum(lengths) - lengths)[longest_first]
    nodes = nodes[longest_first]
    longer = len(lengths) - np.cumsum(np.bincount(lengths))
    for step, count in enumerate(longer[:-1].tolist()):
        nodes = nodes[:count]
        paths[places[:count] + step] = nodes
        nodes = above[nodes]
    return paths
