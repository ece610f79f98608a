"""Warm-up, and the large parts of a flat profile, on built recordings."""

import pytest

from tests.commands.test_flamegraph import (
    drawn,
    has_perf,  # noqa: F401
    report,
)
from tests.harness.builders.shop import Shop, shop

pytestmark = pytest.mark.slow

INTERPRETED = "JS:~work /app.js:1:1"
OPTIMIZED = "JS:*work /app.js:1:1"


def warming(optimized_in_ten):
    """Each number stands for 100 ms, in which that many of ten samples are in optimized code."""
    story = Shop()
    story.addresses([["Builtin:JSEntry"]])
    slow, fast = story.addresses([[OPTIMIZED], [INTERPRETED]])
    for number in optimized_in_ten:
        for step in range(100):
            story.sample(fast if step % 10 < number else slow)
    return story


@pytest.mark.parametrize(
    ("optimized_in_ten", "expected"),
    [
        ([0] * 5 + [10] * 15, [("warm-up", 0.5)]),
        (list(range(10)), [("still-warming-up", None)]),
        ([10] * 20, []),
        ([0] + [10] * 39, []),
    ],
    ids=["settles", "still rises", "warm throughout", "too short to matter"],
)
def test_the_end_of_warm_up(bench, optimized_in_ten, expected):
    bench.write(warming(optimized_in_ten))
    assert [(one["kind"], one["seconds"]) for one in report(bench)["findings"]] == expected


def test_the_advised_range_leaves_warm_up_out(bench):
    bench.write(warming([0] * 5 + [10] * 15))
    assert b"--time 0.5,\n" in drawn(bench).stderr
    after = report(bench, "--time", "0.5,")
    assert (after["samples"], after["findings"]) == (1500, [])


def test_a_flat_profile_is_summed_up_by_its_parts(bench):
    story = Shop()
    for part, leaves in {"compile check": 45, "compile parse": 30, "compile emit": 15}.items():
        for number in range(leaves):
            story.run(f"main:{1 + number % 2} {part} leaf{number}", 1)
    bench.write(story.run("main:3 load", 7).run("main:4 quit", 3))
    said = drawn(bench).stderr.decode().partition("largest parts of the program:\n")[2]
    assert [line.split() for line in said.splitlines()[:-1]] == [
        ["45.0%", "check"], ["30.0%", "parse"], ["15.0%", "emit"], ["7.0%", "load"],
    ]  # fmt: skip


def test_a_profile_with_hot_methods_needs_no_parts(bench):
    bench.write(shop())
    assert b"largest parts" not in drawn(bench).stderr
