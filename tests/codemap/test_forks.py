"""Whose code it is, where forks go on with their parent's dump."""

import pytest

from tests.harness.builders.dump import Dump
from tests.harness.builders.story import ARENA, ARENA_SIZE, CHILD, MARKER, OTHER, PID, SECOND, Story

A, B, C = ARENA + 0x1000, ARENA + 0x2000, ARENA + 0x3000


@pytest.fixture
def container():
    story = Story()
    story.start(inner=1)
    story.load("common", A)
    return story


def write(story, name, address, pid, **how):
    story.dumps[PID].load(story.stamp(), name, address, 0x100, pid=pid, **how)


@pytest.mark.parametrize("inner_pids", [(2, 3), (40, 90)])
def test_in_a_container_forks_are_known_by_their_order(bench, container, pack, inner_pids):
    container.fork(CHILD)
    container.fork(OTHER)
    write(container, "of the second", A, inner_pids[1])
    write(container, "of the first", A, inner_pids[0])
    for pid, name in [(PID, "common"), (CHILD, "of the first"), (OTHER, "of the second")]:
        container.sample(A, name, pid)
    assert bench.names(container, pack=pack) == container.expected
    assert bench.report.exact


def test_a_fork_that_cannot_be_told_names_only_what_nothing_else_claims(bench, container, pack):
    first, second = PID + 100, PID + 200
    container.fork(first)
    container.fork(second)
    write(container, "alone", B, 7)
    write(container, "old", C, 7)
    write(container, "new", C, 7)
    write(container, "not the parent's", A, 7)
    container.sample(B, "alone", second)
    container.sample(C, None, second)
    container.sample(A, "common")
    assert bench.names(container, pack=pack) == container.expected
    assert "(7)" in bench.warnings["ambiguous-dump"]


def test_a_fork_and_its_parent_move_each_their_own_load_of_one_index(bench, story):
    story.fork()
    write(story, "of the parent", A, PID, index=5)
    write(story, "of the child", A, CHILD, index=5)
    for pid in (PID, CHILD):
        story.dumps[PID].move(story.stamp(), 5, A, B, 0x100, pid)
    story.sample(B, "of the parent")
    story.sample(B, "of the child", CHILD)
    story.sample(A)
    story.sample(A, None, CHILD)
    assert bench.names(story) == story.expected


def test_a_fork_may_begin_its_dump_with_a_copy(bench, story):
    story.load("inherited", A)
    story.tick(5 * SECOND)
    story.fork()
    copy = story.announce(CHILD)
    copy.records += story.dumps[PID].records
    story.tick(SECOND)
    story.sample(A, "inherited", CHILD)
    story.load("own", A, pid=CHILD, index=9)
    story.sample(A, "own", CHILD)
    assert bench.names(story) == story.expected
    assert bench.report.exact


def test_a_worker_from_before_the_attach_does_not_get_its_parents_later_code(bench, pack):
    story = Story()
    story.dumps[PID] = story.beside[f"jit-{PID}.dump"] = Dump(PID, story.stamp())
    write(story, "common", A, PID)
    write(story, "of the worker", B, CHILD)
    write(story, "of the parent", B, PID)
    for pid in (PID, CHILD, OTHER):
        story.recording.comm(0, pid, "jit")
        story.recording.mmap(0, pid, MARKER, 4096, f"/gone/jit-{PID}.dump", inode=9)
        story.recording.mmap(0, pid, ARENA, ARENA_SIZE)
    story.sample(B, "of the parent")
    story.sample(B, "of the worker", CHILD)
    write(story, "later", A, PID)
    for pid, name in [(PID, "later"), (CHILD, "common"), (OTHER, "common")]:
        story.sample(A, name, pid)
    assert bench.names(story, pack=pack) == story.expected
    assert bench.names(story, pids=[CHILD]) == ["of the worker", "common"]
    assert bench.report.exact


def test_a_forks_samples_without_a_name_are_counted(bench, story):
    story.load("method", A)
    story.sample(A, "method")
    story.fork()
    story.sample(B, None, CHILD)
    report = bench.inject(story)
    assert (report.named_samples, report.jit_samples) == (1, 2)
