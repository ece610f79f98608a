"""Four times the input may cost six times the memory and the output, where a square costs 16."""

import tracemalloc

import pytest

from tests.harness.bench import Bench
from tests.harness.builders.story import ARENA, PID, Story

pytestmark = pytest.mark.slow

WIDE = 1 << 30


def with_methods(count):
    story = Story()
    story.start()
    story.map(ARENA, WIDE)
    for number in range(count):
        story.load(f"method{number}", ARENA + 0x100 * number, 0x20)
    return story


def forks_of_a_parent_with_many_mappings(size):
    story = with_methods(size)
    for number in range(size):
        story.map(ARENA + 0x1000 * number, 0x1000)
    for fork in range(PID + 1, PID + 1 + size // 10):
        story.fork(fork)
        story.sample(ARENA, "method0", fork)
    return story


def arena_under_changing_names(size):
    story = with_methods(size)
    for number in range(size):
        story.sample(ARENA + 0x100 * number, f"method{number}")
    for number in range(size):
        story.map(ARENA, WIDE, f"[anon:jit {number}]")
        story.sample(ARENA, "method0")
    return story


def perf_map_entries_within_each_other(size):
    story = Story()
    story.exec()
    story.map(ARENA, WIDE)
    lines = (f"{ARENA + 16 * n:x} {32 * (size - n):x} entry{n}\n" for n in range(size))
    story.beside[f"perf-{PID}.map"] = "".join(lines).encode()
    for number in range(size):
        story.sample(ARENA + 16 * number, f"entry{number}")
    return story


def inherited_loads_within_each_other(size):
    story = with_methods(0)
    for number in range(size):
        story.load(f"load{number}", ARENA + 16 * number, 32 * (size - number), code=b"")
    story.fork(PID + 1)
    for number in range(size):
        story.sample(ARENA + 16 * number, f"load{number}", PID + 1)
    return story


def costs(folder, story, layout):
    bench = Bench(folder)
    bench.write(story)
    tracemalloc.start()
    try:
        bench.inject(**layout)
        memory = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert bench.names() == story.expected
    return memory, bench.output.stat().st_size + bench.report.elf_bytes


@pytest.mark.parametrize("layout", [{}, {"pack": True}, {"methods": True}], ids=str)
@pytest.mark.parametrize(
    "axis",
    [
        forks_of_a_parent_with_many_mappings,
        arena_under_changing_names,
        perf_map_entries_within_each_other,
        inherited_loads_within_each_other,
    ],
)
def test_growth_is_linear(tmp_path, axis, layout):
    small, large = (costs(tmp_path / str(size), axis(size), layout) for size in (250, 1000))
    assert large[0] <= 6 * small[0] and large[1] <= 6 * small[1]
