"""Code is mapped at few times, since each of them can cost hotspot all its modules."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitinject.cli.summary import MOST_FILES_FOR_HOTSPOT
from jitinject.rewriting.layouts.earliest import last_covered
from jitinject.support.arrays.stabbing import fewest_points
from tests.harness.builders.recording import Event, Has
from tests.harness.builders.story import ARENA, SECOND, Story
from tests.harness.judges import agreed_by_hotspots, hotspot_names, hotspot_samples
from tests.harness.viewer import mappings_in


def mapping_times(bench):
    return sorted({mapping.time for mapping in mappings_in(bench.output, "jitted-")})


def fill(story, generation, size=0x100):
    """Each method runs before the next is put directly behind it. Returns the first one's time."""
    first = story.now + SECOND // 1000
    for number in range(10):
        story.load(f"{generation}{number}", ARENA + 0x100 * number, size)
        story.sample(ARENA + 0x100 * number + 8, f"{generation}{number}")
    return first


def test_only_the_reuse_of_an_address_takes_a_further_time(bench, story, perf):
    times = [fill(story, generation) for generation in ("old", "new")]
    assert bench.names(story, perf) == story.expected
    assert mapping_times(bench) == times
    assert hotspot_names(bench.output) == story.expected


def test_code_does_not_name_a_hit_from_before_its_time(bench, story):
    story.load("first", ARENA + 0x1000)
    story.sample(ARENA + 0x1000, "first")
    story.sample(ARENA + 8)
    story.tick(SECOND)
    fill(story, "later")
    assert bench.names(story) == story.expected
    assert len(mapping_times(bench)) == 2


def test_all_code_is_mapped_at_its_own_time(bench, story):
    fill(story, "f", size=0x80)
    bench.inject(story, all_code=True)
    assert len(mapping_times(bench)) == 10


@pytest.mark.parametrize("all_code", [False, True])
@pytest.mark.parametrize("gap", [0, 8, 64, 65])
def test_code_that_lies_close_together_keeps_its_names_and_callers(bench, story, gap, all_code):
    starts = [ARENA + (0x20 + gap) * number for number in range(40)]
    for number, start in enumerate(starts):
        story.load(f"f{number}", start, 0x20)
    for callee, caller in pairwise(starts):
        story.sample(callee + 0x1F, callers=[caller + 0x1F])
    bench.inject(story, all_code=all_code)
    stacks = agreed_by_hotspots(bench.output, lambda one: [frame.name for frame in one.frames])
    assert stacks == [[f"f{number}", f"f{number + 1}"] for number in range(39)]


def test_new_code_amid_such_code_costs_it_no_name(bench, story, hotspot):
    fill(story, "f")
    story.load("new", ARENA + 0x440, 0x80)
    for offset, name in [(0x448, "new"), (0x308, "f3"), (0x708, "f7"), (0x908, "f9")]:
        story.sample(ARENA + offset, name)
    bench.inject(story)
    assert [one.name for one in hotspot_samples(bench.output, hotspot)[-4:]] == story.expected[-4:]


def test_code_that_a_binary_names_is_left_to_it(bench, story, library, pack):
    story.map(ARENA + 0x1000, 0x1000, **library)
    story.load("Builtin:native", ARENA + 0x1000, 0x1000)
    story.load("method", ARENA)
    story.sample(ARENA + 0x1008, "native")
    story.sample(ARENA, "method")
    assert bench.names(story, pack=pack) == hotspot_names(bench.output) == story.expected
    assert bench.names(story, methods=True) == ["Builtin:native", "method"]


@pytest.mark.parametrize(
    ("also", "advice"), [(0, "--methods or --pack"), (Has.REGS_USER | Has.STACK_USER, "--pack")]
)
def test_the_summary_leads_hotspot_to_a_layout_with_few_files(bench, also, advice):
    story = Story(Event(Event().has | also))
    story.start()
    for number in range(MOST_FILES_FOR_HOTSPOT + 1):
        story.load(f"f{number}", ARENA + 0x200 * number)
        story.sample(ARENA + 0x200 * number)
    bench.write(story)
    said = bench.command().stderr.decode()
    assert f"For hotspot, rewrite with {advice}:" in said and "hotspot perf.jit.data" not in said
    for option in advice.split(" or "):
        said = bench.command(option).stderr.decode()
        assert "hotspot perf.jit.data" in said and "For hotspot" not in said


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(1, 5)), max_size=8))
def test_no_fewer_points_serve_all_intervals(ends_and_lengths):
    intervals = [(until - length, until) for until, length in sorted(ends_and_lengths)]

    def serve(points):
        return all(any(after < one <= until for one in points) for after, until in intervals)

    points = fewest_points(*np.array(intervals, np.int64).reshape(-1, 2).T).tolist()
    assert serve(points) and points == sorted(points)
    assert not points or not any(map(serve, combinations(range(9), len(points) - 1)))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6), st.integers(0, 40)), min_size=1))
def test_last_covered_equals_painting_each_address(rows):
    table = [(at, at + size, 10 * n, 10 * n + life) for n, (at, size, life) in enumerate(rows)]
    needed_until, expected = [-1] * 16, []
    for start, end, since, last in table:
        expected.append(min(max(needed_until[start:end]), since - 1))
        needed_until[start:end] = [last] * (end - start)
    assert last_covered(*np.array(table).T).tolist() == expected
