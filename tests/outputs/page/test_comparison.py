"""The page of a comparison."""

import re

import pytest
from playwright.sync_api import expect

from jitinject.profile import study
from tests.harness.builders import shop as stories
from tests.outputs.page.reader import (
    MINUS,
    changed_frames,
    frame,
    graph,
    is_cut,
    matched,
    methods,
    paint,
    panel,
    resize,
    table,
    width,
)

pytestmark = pytest.mark.slow


def test_a_diff_shows_what_grew_shrank_and_went(visit):
    page = visit(stories.fixed_shop(), base=stories.shop())
    rows = {row[-1]: row[:-1] for row in methods(page)}
    assert rows["taxgone"] == ["0.0%", f"{MINUS}50.0 pt", "0.0%", f"{MINUS}50.0 pt"]
    assert rows["lookupnew"][:2] == ["20.0%", "+20.0 pt"] and rows["handle"][:2] == ["10.0%", "0"]
    assert set(list(rows)[:2]) == {"taxgone", "log"}
    expect(frame(page, "log")).to_contain_text("▲")
    expect(frame(page, "price")).to_contain_text("▼")
    assert len({paint(frame(page, name)) for name in ("All", "log", "price")}) == 3
    page.get_by_label("Base", exact=True).check()
    assert width(page, "tax", "40.0%") == 0.4
    page.get_by_label("Compare").select_option("amounts")
    assert ["350 ms", "+150 ms", "350 ms", "+150 ms", "log"] in methods(page)


def test_a_diff_does_not_colour_chance(visit):
    now, base = (stories.Shop().run("a:1", 100 + more).run("b:1", 100) for more in (6, 0))
    expect(
        graph(visit(now, base=base)).locator("button", has_text=re.compile("[▲▼]"))
    ).to_have_count(0)


STEPS = {"read": 200, "parse": 400, "check": 100, "plan": 200, "write": 100}


def steps(samples):
    story = stories.Shop()
    for name, count in samples.items():
        story.run(f"main {name}", count)
    return story


def test_a_fix_is_blue_and_the_rest_is_grey_however_long_the_runs(visit):
    page = visit(steps({"read": 600, "parse": 120, "plan": 600, "write": 300}), base=steps(STEPS))
    expect(graph(page)).to_contain_text("The base is scaled by 3, so that the methods that did not")
    assert [(row[-1], row[1]) for row in methods(page)[:2]] == [
        ("parse", f"{MINUS}36.0 pt"),
        ("checkgone", f"{MINUS}10.0 pt"),
    ]
    assert changed_frames(page) == {"All": "shrank", "main": "shrank", "parse": "shrank"}
    page.get_by_label("Compare").select_option("shares")
    assert changed_frames(page)["read"] == "grew"


def test_without_a_majority_the_page_says_that_it_compares_shares(visit):
    page = visit(steps({"a": 1800, "b": 200}), base=steps({"a": 500, "b": 500}))
    expect(graph(page)).to_contain_text("No majority of the methods stayed the same")
    assert changed_frames(page) == {"a": "grew", "b": "shrank"}


def test_repeats_are_named_and_tell_the_noise(visit):
    def runs(*parses):
        return [steps(STEPS | {"parse": parse}) for parse in parses]

    assert "parse" not in changed_frames(visit(runs(700, 300, 900), base=runs(400, 800, 200)))
    page = visit(runs(700, 690, 710), base=runs(400, 410, 390))
    assert changed_frames(page)["parse"] == "grew"
    expect(page.locator(".run")).to_have_text([f"{s} {n}" for s in ("Run", "Base") for n in "123"])


def test_a_few_samples_make_nothing_new_or_gone(visit):
    page = visit(steps(STEPS | {"rare": 3}), base=steps(STEPS | {"seldom": 3}))
    assert {"rare", "seldom"} <= {row[-1] for row in methods(page)}


def test_functions_that_are_compared_as_one_are_marked(visit, monkeypatch):
    def all_ambiguous(*given, groups_of=study.groups_of):
        groups = groups_of(*given)
        return groups._replace(ambiguous=~groups.is_heading)

    monkeypatch.setattr(study, "groups_of", all_ambiguous)
    page = visit(steps({"twin": 7}), base=steps({"twin": 8}), view="method=twin")
    assert "twinseveral" in [row[-1] for row in methods(page)]
    expect(panel(page)).to_contain_text("Several functions could not be told apart")


@pytest.fixture
def compared(visit):
    return visit(stories.fixed_shop(), base=stories.shop())


def test_a_screen_reader_hears_what_grew_and_shrank(compared):
    expect(frame(compared, "log")).to_have_accessible_name("log, 70.0%, grew")
    expect(frame(compared, "price")).to_have_accessible_name("price, 20.0%, shrank")


def test_labels_and_the_search_follow_the_choice_of_amounts(compared):
    compared.get_by_label("Compare").select_option("amounts")
    expect(frame(compared, "log")).to_contain_text("350 ms")
    compared.get_by_role("searchbox").fill("log")
    expect(matched(compared)).to_have_text("350 ms in 1 method, 200 ms in the base")


def test_a_method_that_is_gone_shows_what_it_was(compared):
    table(compared).get_by_role("button", name="tax").click()
    expect(panel(compared)).to_contain_text("Self 0.0% (0 samples), 50.0% in the base")


def test_with_the_bases_widths_a_block_has_the_bases_share(visit):
    base = stories.Shop().run("main:1 wide:1", 1, period=960_000)
    for number in range(40):
        base.run(f"main:1 thin{number}:1", 1, period=1000)
    page = visit(stories.Shop().run("main:1 wide:1", 1), base=base, view="widths=base")
    graph(page).get_by_role("button", name="40 narrow frames").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("40 narrow frames · 4.0% of the base")


@pytest.mark.parametrize("across", [880, 320])
def test_figures_and_names_are_whole_in_a_narrow_window(visit, across):
    now = stories.Shop().run("main:1 calculatePrices:2", 100, period=123_456)
    base = stories.Shop().run("main:1 lookUpTheTaxes:2", 100, period=123_456)
    page = visit(now, base=base, view="compare=amounts")
    resize(page, across, 700)
    assert f"{MINUS}12.3 ms" in [row[1] for row in methods(page)]
    assert not is_cut(page.locator("th, td.number, .run, td .main"))
    assert page.evaluate("document.documentElement.scrollWidth") <= across


BRIGHTNESS = """name => {
    const swatch = document.body.appendChild(document.createElement("i"));
    swatch.className = name;
    const [red, green, blue] = getComputedStyle(swatch).backgroundColor.match(/\\d+/g);
    return 0.3 * red + 0.6 * green + 0.1 * blue;
}"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_larger_change_stands_out_more(visit, theme):
    page = visit(stories.fixed_shop(), base=stories.shop(), view=f"theme={theme}")
    for trend in ("grew", "shrank"):
        steps = [page.evaluate(BRIGHTNESS, f"{trend}-{step}") for step in (1, 2, 3)]
        assert steps == sorted(steps, reverse=theme == "light")
