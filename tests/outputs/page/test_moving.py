"""Moving about: zooms, the keyboard, the address and the back button."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.builders import shop as stories
from tests.harness.builders.story import PID
from tests.outputs.page.reader import (
    frame,
    go_back,
    listed,
    matched,
    paint,
    panel,
    point_in,
    resize,
    table,
    view_of,
    wheel_down_to,
    width,
)

pytestmark = pytest.mark.slow


def test_zoom_and_the_ways_back(page):
    frame(page, "price").click()
    assert width(page, "tax") == 1
    expect(frame(page, "log")).to_have_count(0)
    page.get_by_role("button", name="Zoom out").click()
    assert width(page, "log") == 2 / 7
    go_back(page)
    expect(frame(page, "log")).to_have_count(0)
    page.get_by_role("button", name="Show all").click()
    assert width(page, "log") == 0.2


def test_a_deep_stack_scrolls(visit):
    page = visit(stories.Shop().run("down:1 " * 100 + "bottom:1", 1))
    frame(page, "All").hover()
    wheel_down_to(page, frame(page, "bottom"))
    expect(frame(page, "bottom")).to_be_in_viewport()


def test_the_keyboard_reaches_everything(page):
    for key in ("g", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(frame(page, "log")).to_be_focused()
    expect(page.get_by_role("tooltip")).to_contain_text("src/log.js:2")
    page.keyboard.press("Enter")
    assert width(page, "log") == 1
    page.keyboard.press("Backspace")
    expect(frame(page, "handle")).to_be_focused()
    for key in ("Escape", "i", "t", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert width(page, "tax") == 0.5 and listed(page, "Callers") == [["20.0%", "handle"]]
    expect(
        page.get_by_role("region", name="Methods").get_by_role("button", name="log")
    ).to_be_focused()
    page.keyboard.type("/price")
    expect(matched(page)).to_have_text("40.0% in 1 method")


def test_the_address_holds_the_view(page, visit):
    page.get_by_label("Process").select_option(f"shop ({PID})")
    page.get_by_label("Inverted").check()
    frame(page, "tax").click()
    page.get_by_role("searchbox").fill("a")
    page.get_by_role("button", name="Total").click()
    before = page.get_by_role("main").aria_snapshot()
    visit(stories.shop(), view=view_of(page))
    assert page.get_by_role("main").aria_snapshot() == before
    assert width(page, "price") == 0.8


def test_a_garbled_address_shows_the_whole(visit):
    fields = (
        "process thread event state time against frames fold compare view widths table sort"
        " method theme zoom skip"
    )
    page = visit(stories.shop(), view="&".join(f"{name}=-9.%zz<" for name in fields.split()))
    assert width(page, "main") == 0.7


def test_an_address_means_the_same_method_on_another_page(page, visit):
    frame(page, "log").click()
    log = view_of(page)
    table(page).get_by_role("button", name="tax").click()
    tax = view_of(page)
    visit(stories.fixed_shop(), view=log)
    assert width(page, "log") == 1
    expect(panel(page).get_by_role("heading")).to_have_text("log")
    visit(stories.fixed_shop(), view=tax)
    expect(panel(page)).to_contain_text(re.compile("tax.* is not in this profile"))


def test_back_undoes_an_edit_of_the_search_but_not_the_zoom(page):
    search = page.get_by_role("searchbox")
    search.press_sequentially("ta")
    frame(page, "price").click()
    search.press("End")
    search.press_sequentially("x.js")
    go_back(page)
    expect(search).to_have_value("ta")
    assert width(page, "price") == 1


def test_back_returns_to_the_same_place_and_keeps_the_theme(visit):
    page = visit(stories.deep_shop())
    page.locator("#graph").evaluate("pane => { pane.scrollTop = 900 }")
    page.mouse.click(*point_in(frame(page, "needle", "60.0%")))
    page.get_by_role("button", name="Light / dark").click()
    dark = paint(page.locator("body"))
    go_back(page)
    assert page.locator("#graph").evaluate("pane => pane.scrollTop") == 900
    assert width(page, "needle", "60.0%") == 0.6
    assert paint(page.locator("body")) == dark and "theme=dark" in view_of(page)


SECOND_CLICK = """point => document.elementFromPoint(...point)
    .dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 2 }))"""
"""Firefox's driver does not count clicks as a mouse does."""


def test_a_double_click_zooms_into_the_frame(visit):
    page = visit(stories.deep_shop())
    point = point_in(frame(page, "left").nth(10))
    page.mouse.click(*point)
    page.evaluate(SECOND_CLICK, point)
    expect(page.locator(".frame[tabindex='0']")).to_have_accessible_name(re.compile("^left"))
    assert view_of(page).partition("zoom=")[2].count(".") == 10


@pytest.mark.parametrize("across", [1400, 400])
def test_a_row_far_down_keeps_its_place_and_the_panel_follows_a_search(visit, across):
    story = stories.Shop()
    for number in range(150):
        story.run(f"step{number}", 1, period=1000 - number)
    page = visit(story)
    resize(page, across, 900)
    page.get_by_role("button", name="Show more").click()
    row = table(page).get_by_role("button", name="step120")
    row.click()
    expect(panel(page).get_by_role("heading", name="step120")).to_be_in_viewport()
    expect(row).to_be_in_viewport()
    page.get_by_role("searchbox").fill("step77")
    expect(panel(page).get_by_role("heading")).to_have_text("step77")


def test_enter_after_enter_walks_up_the_callers(page):
    page.get_by_role("table", name="Callers").get_by_role("button", name="price").focus()
    for name in ("price", "handle", "main"):
        page.keyboard.press("Enter")
        expect(panel(page).get_by_role("heading")).to_have_text(name)
    expect(panel(page).get_by_role("heading")).to_be_focused()
