"""`--diff` and `--fail-above`: what is a change, and what is chance."""

import json
import random

import pytest

from jitinject.commands.flamegraph import flamegraph
from tests.commands.test_flamegraph import has_perf  # noqa: F401
from tests.harness.builders.shop import MILLISECOND, Shop
from tests.harness.builders.story import write_files

pytestmark = pytest.mark.slow

STEPS = {"read": 200, "parse": 400, "check": 100, "plan": 200, "write": 100}


def recorded(folder, name, samples, period=MILLISECOND):
    """`samples` has a number for each stack, which `main` calls."""
    story = Shop()
    for stack, count in samples.items():
        story.run(f"main {stack}", count, period=period)
    write_files(folder / name, story.files())
    return str(folder / name / "perf.data")


def compared(folder, inputs, bases, **how):
    inputs = [recorded(folder, f"input{n}", one) for n, one in enumerate(inputs)]
    bases = [
        one if isinstance(one, str) else recorded(folder, f"base{n}", one)
        for n, one in enumerate(bases)
    ]
    return flamegraph(inputs, str(folder / "page.html"), bases=bases, **how).drawn


def verdicts(differences):
    return {one.name: (one.verdict, round(one.points)) for one in differences}


def test_the_base_is_scaled_by_what_did_not_change(tmp_path):
    fixed = {"read": 600, "parse": 120, "plan": 600, "write": 300}
    found = compared(tmp_path, [fixed], [STEPS]).comparison
    assert (found.scaled_by, found.factor) == ("unchanged", pytest.approx(3))
    assert verdicts(found.differences) == {"parse": ("shrank", -36), "check": ("gone", -10)}


def test_without_a_majority_shares_are_compared(tmp_path):
    found = compared(tmp_path, [{"a": 1800, "b": 200}], [{"a": 500, "b": 500}]).comparison
    assert (found.scaled_by, found.factor) == ("shares", pytest.approx(2))
    assert verdicts(found.differences) == {"a": ("grew", 40), "b": ("shrank", -40)}


def test_a_lower_rate_makes_nothing_new(tmp_path):
    dice = random.Random(1)
    names = [f"f{number}" for number in range(150)]
    weights = [1 / rank for rank in range(1, 151)]

    def run(samples):
        drawn = dice.choices(names, weights, k=samples)
        return {name: drawn.count(name) for name in dict.fromkeys(drawn)}

    coarse = run(100)
    assert len(coarse) < 75
    base = recorded(tmp_path, "base", coarse, period=40 * MILLISECOND)
    assert compared(tmp_path, [run(4000)], [base]).comparison.differences == ()


def test_repeats_show_how_much_a_method_varies(tmp_path):
    def run(parse):
        return STEPS | {"parse": parse}

    assert compared(tmp_path / "one", [run(700)], [run(400)]).comparison.differences
    noisy = compared(
        tmp_path / "noisy", [run(700), run(300), run(900)], [run(400), run(800), run(200)]
    )
    assert noisy.comparison.differences == ()
    steady = compared(
        tmp_path / "steady", [run(700), run(690), run(710)], [run(400), run(410), run(390)]
    )
    assert verdicts(steady.comparison.differences) == {"parse": ("grew", 30)}
    assert steady.samples == 3900 and len(steady.inputs) == len(steady.bases) == 3


def test_growth_that_is_spread_over_callees_is_charged_to_their_caller(tmp_path):
    large = {name: 4 * count for name, count in STEPS.items()}
    spread = {f"export library{number}": 60 for number in range(10)}
    found = compared(tmp_path, [large | spread], [large], fail_above=5).comparison
    assert [(one.name, one.measure, round(one.points)) for one in found.regressions] == [
        ("export", "total", 15)
    ]


@pytest.mark.parametrize(("limit", "code"), [("5", 3), ("25", 0)])
def test_a_regression_fails_the_command_and_is_named(bench, limit, code):
    base = recorded(bench.folder, "base", STEPS)
    slower = recorded(bench.folder, "slower", STEPS | {"check": 300})
    done = bench.command(
        "flamegraph", "-q", "--json", "-i", slower, "--diff", base, "--fail-above", limit
    )
    regressions = json.loads(done.stdout)["comparison"]["regressions"]
    assert done.returncode == code and (bench.folder / "flamegraph.html").exists()
    assert [one["name"] for one in regressions] == ["check"] * bool(code)
    assert (b"check grew by 20.0 points" in done.stderr) == bool(code)


def test_too_few_samples_are_owned_up_to(tmp_path):
    few = {name: count // 10 for name, count in STEPS.items()}
    assert [
        one.kind for one in compared(tmp_path / "few", [few], [few], fail_above=5).warnings
    ] == ["too-few-samples"]
    assert compared(tmp_path / "enough", [STEPS], [STEPS], fail_above=15).warnings == ()


@pytest.mark.parametrize(
    "words",
    ["--fail-above 5", "--diff a --fail-above -1", "--diff a --fail-above nan", "-i a -i a"],
)
def test_a_comparison_that_cannot_be_made_gets_one_line(bench, words):
    done = bench.command("flamegraph", *words.split())
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1


def test_in_a_flat_profile_the_many_small_methods_set_the_scale(tmp_path):
    flat = {f"small{number}": 5 for number in range(180)}
    found = compared(tmp_path, [flat | {"audit": 300}], [flat | {"audit": 100}]).comparison
    assert (found.scaled_by, found.factor) == ("unchanged", pytest.approx(1))
    assert verdicts(found.differences) == {"audit": ("grew", 20)}


def test_a_fix_of_one_of_two_hot_methods_leaves_the_other_grey(tmp_path):
    """The median is `log`, which has too few samples to give a scale that `price` agrees with."""
    before = {"price": 1400, "bucket": 1100, "list": 80, "log": 130}
    after = {"price": 4200, "bucket": 90, "list": 30, "log": 300}
    found = compared(tmp_path, [after], [before]).comparison
    assert (found.scaled_by, found.factor) == ("unchanged", pytest.approx(3, rel=0.05))
    assert set(verdicts(found.differences)) == {"bucket", "list"}
