"""The tree of paths and the numbering of keys, against plain Python."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jitinject.support.arrays.numbering import KeyNumbering
from jitinject.support.arrays.tree import NO_NODE, Outline, merged_in_turns

LABELS = st.integers(0, 3)
PATHS = st.lists(st.lists(LABELS, min_size=1, max_size=6).map(tuple), min_size=1, max_size=12)


def tree_of(paths):
    labels = np.array([label for path in paths for label in path], np.int32)
    outline, last = Outline.of_paths(labels, np.array(list(map(len, paths))))
    tree, numbers = outline.merged()
    return tree, numbers[last]


def paths_in(tree):
    paths = []
    for label, parent in zip(tree.labels.tolist(), tree.parents.tolist(), strict=True):
        paths.append((*(paths[parent] if parent != NO_NODE else ()), label))
    return paths


def beginnings(paths):
    return sorted({path[: end + 1] for path in paths for end in range(len(path))})


@given(PATHS)
def test_each_path_stands_once_and_in_order(paths):
    tree, nodes = tree_of(paths)
    found = paths_in(tree)
    assert found == beginnings(paths)
    assert [found[node] for node in nodes] == paths
    assert tree.depths.tolist() == [len(path) - 1 for path in found]
    below = [sum(other[: len(path)] == path for other in found) for path in found]
    assert tree.subtree_sums(np.arange(len(tree))).tolist() == below
    of_samples = [sum(other[: len(path)] == path for other in paths) for path in found]
    odd = np.arange(1, len(tree), 2)
    assert tree.subtree_sums(nodes, np.full(len(nodes), 3), odd).tolist() == [
        3 * count for count in of_samples[1::2]
    ]
    assert tree.path_sums(tree.labels).tolist() == list(map(sum, found))


@given(st.lists(PATHS, min_size=1, max_size=6))
def test_merging_in_turns_gives_the_tree_of_all_paths(parts):
    with patch("jitinject.support.arrays.tree.FEWEST_IN_A_TURN", 1):
        tree, nodes = merged_in_turns((one.outline(), own) for one, own in map(tree_of, parts))
    paths = [path for part in parts for path in part]
    found = paths_in(tree)
    assert found == beginnings(paths)
    assert [found[node] for node in nodes] == paths


def test_paths_may_be_deeper_than_a_byte_counts():
    paths = [(1,) * 300, (1,) * 257 + (0,), (0,)]
    assert paths_in(tree_of(paths)[0]) == beginnings(paths)


@given(PATHS, LABELS)
def test_the_nearest_and_the_outermost_nodes(paths, label):
    tree, _ = tree_of(paths)
    found = paths_in(tree)
    ending = [[one for one in beginnings([path]) if one[-1] == label] for path in found]
    expected = [found.index(own[-1]) if own else NO_NODE for own in ending]
    assert tree.nearest(tree.labels == label).tolist() == expected
    outermost = tree.outermost(np.arange(len(tree)), tree.labels)
    assert sorted(outermost) == [n for n, path in enumerate(found) if path[-1] not in path[:-1]]


@given(PATHS, st.lists(st.lists(LABELS, min_size=1, max_size=3), min_size=4, max_size=4))
def test_nodes_are_replaced_by_paths(paths, replacements):
    tree, nodes = tree_of(paths)
    labels = np.array([label for own in replacements for label in own])
    outline, last = tree.expanded(labels, np.array(list(map(len, replacements))))
    new_tree, numbers = outline.merged()
    expected = [tuple(new for label in path for new in replacements[label]) for path in paths]
    assert [paths_in(new_tree)[node] for node in numbers[last[nodes]]] == expected


@given(PATHS)
def test_a_part_of_the_paths_gives_the_tree_of_that_part(paths):
    tree, nodes = tree_of(paths)
    part, part_nodes = tree.holding(nodes[::2])
    expected, expected_nodes = tree_of(paths[::2])
    assert all(np.array_equal(vars(part)[name], column) for name, column in vars(expected).items())
    assert part_nodes.tolist() == expected_nodes.tolist()


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 40)), max_size=5))
def test_keys_keep_their_numbers(batches):
    numbering = KeyNumbering()
    expected = {}
    for batch in batches:
        for key in sorted(batch):
            expected.setdefault(key, len(expected))
        assert numbering.of(np.array(batch, np.int64)).tolist() == [expected[one] for one in batch]
    assert numbering.keys.tolist() == list(expected)
