"""The page of a comparison."""

import re

import pytest
from playwright.sync_api import expect

from tests.flamegraph import stories
from tests.page.reader import (
    MINUS,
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
    assert rows["taxgone"] == ["0.0%", f"{MINUS}50.0%", "0.0%", f"{MINUS}50.0%"]
    assert rows["lookupnew"][:2] == ["20.0%", "+20.0%"] and rows["handle"][:2] == ["10.0%", "0"]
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
