"""Searching, and finding the frames of a method."""

import pytest
from playwright.sync_api import expect

from tests.harness.builders import shop as stories
from tests.outputs.page.reader import (
    frame,
    go_back,
    graph,
    matched,
    methods,
    paint,
    resize,
    table,
    width,
)

pytestmark = pytest.mark.slow


def test_search_counts_a_sample_once(page):
    search = page.get_by_role("searchbox")
    before = paint(frame(page, "log"))
    search.press_sequentially("WALK")
    expect(matched(page)).to_have_text("20.0% in 1 method")
    assert paint(frame(page, "log")) != before == paint(frame(page, "walk").first)
    assert [row[-1] for row in methods(page)] == ["walk"]
    search.fill("/^(tax|walk)$/")
    expect(matched(page)).to_have_text("60.0% in 2 methods")
    search.fill("nothing")
    expect(matched(page)).to_have_text("No match")
    for earlier in ("/^(tax|walk)$/", "WALK", ""):
        go_back(page)
        expect(search).to_have_value(earlier)


def test_search_finds_files_and_lines(page):
    search = page.get_by_role("searchbox")
    for text, share in [("src/tax.js", 50), ("tax.js:5", 10), (r"/tax\.js:[45]$/", 50)]:
        search.fill(text)
        expect(matched(page)).to_have_text(f"{share}.0% in 1 method")
    search.fill("handle.js:1")
    expect(matched(page)).to_have_text("No match")
    search.fill("tax.js:5")
    expect(page.locator(".frame.found")).to_have_count(1)
    table(page).get_by_label("Hot lines").check()
    assert methods(page) == [["10.0%", "10.0%", "tax.js:5  tax"]]


def test_an_invalid_expression_is_told_what_is_wrong(page):
    page.get_by_role("searchbox").fill("/(/")
    expect(matched(page)).to_contain_text("Invalid regular expression: unterminated")
    expect(page.locator(".not-found")).to_have_count(0)


def test_matches_in_a_deep_graph_come_into_sight_one_by_one(visit):
    page = visit(stories.deep_shop())
    page.get_by_role("searchbox").fill("needle")
    expect(frame(page, "needle", "60.0%")).to_be_in_viewport()
    expect(graph(page)).to_contain_text("1 of 2")
    page.get_by_role("button", name="Next match").click()
    expect(frame(page, "needle", "40.0%")).to_be_in_viewport()
    page.keyboard.press("n")
    expect(frame(page, "needle", "60.0%")).to_be_focused()


def test_the_frame_of_a_chosen_row_comes_into_sight(visit):
    page = visit(stories.deep_shop())
    table(page).get_by_role("button", name="needle").click()
    expect(frame(page, "needle", "60.0%")).to_be_in_viewport()


def test_a_block_that_hides_a_match_is_marked(visit):
    story = stories.Shop().run("main:1 wide:1", 1, period=10**6).run("main:1", 1, period=10**5)
    page = visit(story.run("main:1 thin:1 thinner:1 needle:1", 1, period=10))
    for view in ("Top down", "Inverted"):
        page.get_by_label(view).check()
        page.get_by_role("searchbox").fill("thinner")
        block = graph(page).get_by_role("button", name="1 narrow frame, with a match")
        expect(block).to_be_in_viewport()
    block.click()
    assert width(page, "thinner") == 1


def test_a_match_outside_the_zoom_is_said_to_be(page):
    frame(page, "price").click()
    page.get_by_role("searchbox").fill("walk")
    expect(graph(page)).to_contain_text("Not in this view")


def test_the_keyboard_enters_and_leaves_the_box(page):
    resize(page, 1200, 300)
    search = page.get_by_role("searchbox")
    for leave, text in [("Enter", "log"), ("Escape", "")]:
        page.evaluate("scrollTo(0, 5000)")
        page.keyboard.press("/")
        expect(search).to_be_in_viewport(ratio=0.99)
        page.keyboard.type("log")
        page.keyboard.press(leave)
        expect(search).to_have_value(text)
        expect(frame(page, text or "All")).to_be_focused()
