"""Search and folding go by the parts of names, and the panel keeps the reader's place."""

import os

import pytest
from playwright.sync_api import expect

from tests.harness.builders.shop import MILLISECOND, Shop, deep_shop, shop
from tests.outputs.page import stories
from tests.outputs.page.reader import (
    frame,
    graph,
    listed,
    matched,
    methods,
    panel,
    point_in,
    resize,
    table,
)

pytestmark = pytest.mark.slow

WRITERS = {
    "ours": ["a.Javac.compile(java.util.List)", "java.util.HashMap.<init>(int)"],
    "perf's": ["La/Javac;compile(Ljava/util/List;)V", "Ljava/util/HashMap;<init>(I)V"],
    "slashes": ["void a/Javac.compile(java/util/List)", "void java/util/HashMap.<init>(int)"],
}


def compiling(writer):
    story = Shop()
    inner, outer = story.addresses([[name] for name in WRITERS[writer]])
    for ip, callers in [(inner, [outer]), *[(outer, [])] * 3]:
        story.sample(ip, callers=callers, period=MILLISECOND)
    return story


@pytest.mark.parametrize("writer", WRITERS)
def test_parameters_are_no_part_of_a_package(visit, writer):
    page = visit(compiling(writer))
    shown = [row[-1] for row in methods(page)]
    assert shown == ["Javac.compile(List)  a", "HashMap.<init>(int)  java.util"]
    for text in ("java.util", "java.*", shown[1], "HashMap.<init>(int)", "/^HashMap.<init>$/"):
        page.get_by_role("searchbox").fill(text)
        expect(matched(page)).to_have_text("25.0% in 1 method")
    page = visit(compiling(writer), view="fold=java.*")
    assert methods(page) == [["100.0%", "100.0%", shown[0]]]


def test_methods_are_sorted_as_they_are_shown(visit):
    page = visit(stories.with_libraries(), view="sort=name")
    shown = [row[-1].lower() for row in methods(page)]
    assert shown == sorted(shown) and len(shown) == 6


def test_the_zoom_stays_on_its_frame_or_says_why_not(visit):
    page = visit(stories.with_libraries())
    frame(page, "shop.Cart.add").click()
    zoomed = graph(page).locator('.frame[tabindex="0"]')
    page.get_by_label("Fold").press_sequentially("shop.Cart.addition java.*")
    expect(frame(page, "java.util.List.forEach")).to_have_count(0)
    expect(zoomed).to_contain_text("Cart.add")
    page.get_by_label("Fold").fill("Cart.add")
    expect(graph(page)).to_contain_text(
        "Cart.add is not shown there now, so the zoom is on List.forEach"
    )


def test_the_first_click_after_typing_in_fold_counts(visit):
    page = visit(stories.with_libraries())
    page.get_by_label("Fold").press_sequentially("java.*")
    page.mouse.click(*point_in(frame(page, "shop.Cart.add")))
    expect(panel(page).get_by_role("heading")).to_have_text("Cart.add")


def test_a_zoom_during_a_search_stays_in_sight(visit):
    page = visit(deep_shop(), view="search=needle")
    page.locator("#graph").evaluate("pane => pane.scrollTop = 0")
    frame(page, "left").first.click()
    expect(graph(page).locator('.frame[tabindex="0"]')).to_be_in_viewport()


def test_folded_neighbours_are_not_said_to_be_missing(visit):
    page = visit(stories.with_libraries(), view="fold=java.* Cart.total&method=shop.Cart.add")
    expect(panel(page)).to_contain_text("CallersThey are all hidden or folded")
    page = visit(stories.with_libraries(), view="fold=java.lang&method=java.util.HashMap.get")
    expect(panel(page)).to_contain_text("CalleesThey are all hidden or folded")


def test_callers_are_in_sight_and_a_new_method_starts_at_the_top(visit):
    story = shop()
    for line in range(1, 60):
        story.run(f"main:3 handle:10 price:16 tax:{line}", 5 if line < 20 else 1)
    page = visit(story)
    resize(page, 1920, 950)
    callers = page.get_by_role("table", name="Callers")
    expect(callers.get_by_role("button", name="price")).to_be_in_viewport(ratio=1)
    resize(page, 1400, 600)
    page.locator("#method").evaluate("one => one.scrollTop = 100")
    frame(page, "handle").click()
    assert page.locator("#method").evaluate("one => one.scrollTop") == 0


def test_the_panel_is_one_tab_from_the_table(page):
    table(page).get_by_role("button", name="tax").focus()
    page.keyboard.press("Tab")
    expect(panel(page).locator(":focus")).to_have_count(1)


def test_the_panel_has_the_text_beside_the_figures_or_says_how_to_get_it(visit, tmp_path):
    text = [
        "const key = 'secret';",
        "",
        "function tax() {",
        "  a('</script><img src=x>');",
        "  b();",
        "}",
    ]
    (file := tmp_path / "src/tax.js").parent.mkdir()
    file.write_text("\n".join(text))
    os.utime(file, (1e9, 1e9))
    expect(panel(visit(shop()))).to_contain_text("draw the page with --source")
    page = visit(shop(), source_dirs=(str(tmp_path),))
    assert listed(page, "Source in tax.js") == [
        ["", "", "3", text[2]],
        ["40.0%", "40.0%", "4", text[3]],
        ["10.0%", "10.0%", "5", text[4]],
        ["", "", "6", "}"],
    ]
    frame(page, "log").click()
    expect(panel(page)).to_contain_text("log.js is not shown: it was not found")
