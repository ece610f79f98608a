"""The script works out again what `jitinject/profile/` does for the terminal. Both must agree."""

import json
import random
from collections import Counter
from dataclasses import astuple

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from jitinject.profile.comparing.comparison import compare
from jitinject.profile.comparing.statistics import FALSE_ALARMS, Side, yardstick_for
from jitinject.profile.study import FrameChoice
from jitinject.profile.sums import Amounts
from tests.harness.builders.shop import MILLISECOND, Shop
from tests.outputs.page.reader import changed_frames, table
from tests.outputs.page.stories import node, unfinished, waiting

pytestmark = [
    pytest.mark.slow,
    # Arithmetic is the same in every browser.
    pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="package"),
]


FIGURES = """async (changes) => {
    const [{ view }, { profile }, { sceneOf }] =
        await Promise.all(["address", "main", "scene"].map((name) => import(name)));
    const { sums, figures } = sceneOf(profile, { ...view, ...changes });
    const rows = sums.methods.map(({ key, self, total }) => ({
        group: key,
        self: self.weight,
        total: total.weight,
        trend: figures.trend?.(self),
        change: figures.change?.(self),
    }));
    return JSON.stringify({ rows, factor: figures.factor, scaledBy: figures.scaledBy });
}"""


def figures(page, **view):
    return json.loads(page.evaluate(FIGURES, view))


def sums_on(page, **view):
    return {row["group"]: (row["self"], row["total"]) for row in figures(page, **view)["rows"]}


def sums_in(study, frames):
    (sums,) = study.sums(frames)
    totals = sums.totals(np.ones(len(study.groups.methods), bool)).weights
    return {group: (sums.own.weights[group], totals[group]) for group in np.flatnonzero(totals)}


@pytest.fixture(scope="module")
def library_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("library")


@pytest.mark.parametrize("story", [node, unfinished, lambda _: waiting()])
def test_self_and_total_agree_in_both_kinds_of_frames(visit, story, library_folder):
    page = visit(story(library_folder))
    for frames in FrameChoice:
        assert sums_on(page, frames=frames.value) == sums_in(page.study, frames)


def test_a_range_on_the_page_agrees_with_the_option(visit, draw):
    page = visit(waiting())
    for start, end in [(0.05, 0.25), (0.3, 0.41)]:
        _, study = draw(waiting(), time_range=(start, end))
        shown = sums_on(page, time=f"{start},{end}")
        assert by_name(shown, page.study) == by_name(sums_in(study, FrameChoice.SOURCE), study)


def by_name(sums, study):
    return {study.groups.methods[group].name: figures for group, figures in sums.items()}


def noisy_run(dice, weights, samples):
    """Each method varies from run to run by more than sampling does, as under a JIT."""
    names = list(weights)
    varied = [weight * dice.uniform(0.8, 1.2) for weight in weights.values()]
    story = Shop()
    period = dice.choice([1, 2]) * MILLISECOND
    for name, count in Counter(dice.choices(names, varied, k=samples)).items():
        story.run(f"main {name}", count, period=period)
    return story


@pytest.mark.parametrize(
    ("methods", "inputs", "bases", "edited"),
    [(40, 1, 1, 2), (6, 1, 1, 1), (30, 3, 2, 2), (20, 1, 3, 3), (3, 1, 1, 3)],
)
def test_the_scale_and_the_verdicts_agree(visit, methods, inputs, bases, edited):
    dice = random.Random(methods)
    before = {f"f{rank}": 1 / (rank + 5) for rank in range(methods)}
    after = before | {f"f{rank}": before[f"f{rank}"] * (4, 0.1, 1)[rank] for rank in range(edited)}
    page = visit(
        [noisy_run(dice, after, dice.randint(1500, 2500)) for _ in range(inputs)],
        base=[noisy_run(dice, before, dice.randint(1000, 2000)) for _ in range(bases)],
    )
    shown = figures(page)
    expected = compare(page.study, FrameChoice.SOURCE, None)
    names = [method.name for method in page.study.groups.methods]
    changed = [row for row in shown["rows"] if row["trend"] != "same"]
    assert changed
    assert (shown["scaledBy"], shown["factor"]) == (expected.scaled_by, approx(expected.factor))
    assert {names[row["group"]]: 100 * row["change"] for row in changed} == approx(
        {one.name: one.points for one in expected.differences}
    )


@pytest.mark.parametrize(
    ("starting", "expected"), [(300, {}), (2000, {"[callers unknown]": "grew"})]
)
def test_overhead_that_costs_the_same_in_a_longer_run_has_not_changed(visit, starting, expected):
    def run(rounds, starting):
        story = Shop()
        work = {f"JS:{name} /app.js:1:1": rounds for name in ("read", "parse", "write")}
        for name, samples in {"Builtin:JSEntry": starting, **work}.items():
            (ip,) = story.addresses([[name]])
            for _ in range(samples):
                story.sample(ip, period=MILLISECOND)
        return story

    page = visit(run(600, starting), base=run(200, 300))
    differences = compare(page.study, FrameChoice.SOURCE, None).differences
    shown = {name: trend for name, trend in changed_frames(page).items() if name != "All"}
    assert shown == {one.name: one.verdict for one in differences} == expected
    expect(table(page).locator(".change-grew, .change-shrank")).to_have_count(2 * len(expected))


YARDSTICKS = """async (cases) => {
    const [{ profile }, { isBeyondChance, sideOf, yardstickFor }] =
        await Promise.all([import("main"), import("statistics")]);
    const side = (runs, method) => sideOf(
        runs.map((run) => run[method] / run.reduce((a, b) => a + b)),
        runs.reduce((sum, run) => sum + run[method], 0),
        runs.map((run) => run.reduce((a, b) => a + b)),
    );
    return JSON.stringify(JSON.parse(cases).map(([now, base]) => {
        const pairs = now[0].map((_, at) =>
            ({ now: side(now, at), base: side(base, at), hasASay: at > 0 }));
        const found = yardstickFor(pairs, profile.rules);
        return [found, pairs.map((pair) => isBeyondChance(pair, found))];
    }));
}"""


def test_the_yardstick_agrees_in_many_cases(page):
    dice = np.random.default_rng(7)

    def runs(means):
        noise = dice.lognormal(0, dice.choice([0.01, 0.3]), (dice.choice([1, 1, 3]), len(means)))
        return dice.poisson(means * noise * dice.uniform(0.3, 3)) + (np.arange(len(means)) == 0)

    def side(counts):
        return Side.of([Amounts(run, run) for run in counts], [(run.sum(),) * 2 for run in counts])

    cases = []
    for _ in range(300):
        means = dice.pareto(1, dice.choice([2, 5, 15, 60])) * dice.choice([2, 30, 500])
        edits = dice.choice([1, 1, 1, 1, 0, 0.3, 3], (2, len(means)))
        cases.append([runs(means * edit) for edit in edits])
    sent = json.dumps([[one.tolist() for one in case] for case in cases])
    for case, (shown, beyond) in zip(
        cases, json.loads(page.evaluate(YARDSTICKS, sent)), strict=True
    ):
        now, base = map(side, case)
        expected = yardstick_for(now, base, np.arange(len(beyond)) > 0, {})
        assert list(shown.values()) == approx([*astuple(expected), FALSE_ALARMS])
        assert beyond == expected.beyond_chance(now, base).tolist()
