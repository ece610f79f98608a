"""The timeline, waits, and what the JIT did."""

import re

import pytest
from playwright.sync_api import expect

from tests.outputs.page import stories
from tests.outputs.page.reader import (
    changed_frames,
    frame,
    go_back,
    graph,
    listed,
    matched,
    methods,
    paint,
    panel,
    timeline,
    view_of,
    width,
)

pytestmark = pytest.mark.slow

FILLED = """(path, parts) => parts.map(part =>
    path.isPointInFill(new DOMPoint(part * path.ownerSVGElement.viewBox.baseVal.width, 0.99)))"""


def is_filled(path, *parts):
    """Whether an area of the timeline has any height, at these parts of the run."""
    return path.evaluate(FILLED, parts)


def drag(page, start, end):
    """From one part of the run to another."""
    box = page.locator("#lanes").bounding_box()
    for part, then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + part * box["width"], box["y"] + 20, steps=2)
        then()


def test_a_drag_chooses_a_range_and_all_else_follows(visit):
    page = visit(stories.phases(), view="search=load")
    expect(matched(page)).to_have_text("12.5% in 1 method")
    drag(page, 0.5, 0.125)
    expect(matched(page)).to_have_text("16.7% in 1 method")
    expect(timeline(page)).to_contain_text("0.050 to 0.200 s in steps of 1 ms")
    assert width(page, "load") == 1 / 6 and methods(page) == [["16.7%", "16.7%", "load"]]
    assert "time=0.050,0.200" in view_of(page)
    go_back(page)
    expect(matched(page)).to_have_text("12.5% in 1 method")


def test_a_large_profile_follows_a_drag_with_an_estimate_and_ends_exactly(visit):
    page = visit(stories.many_stacks())
    box = page.locator("#lanes").bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + 20)
    expect(timeline(page)).to_contain_text("estimated until you let go")
    assert width(page, "heavy") == 0.75
    page.mouse.up()
    expect(timeline(page)).to_contain_text("2.50 to 12.50 s in steps of 50 ms")
    frame(page, "heavy").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("75.0% · 100 samples · 29.7 s")


def test_the_keyboard_chooses_a_range(visit):
    page = visit(stories.phases())
    for key in ("r", "PageUp", "ArrowRight", "Tab", "ArrowDown", "Shift+ArrowLeft"):
        page.keyboard.press(key)
    assert view_of(page) == "time=0.040,0.395"
    page.keyboard.press("Escape")
    expect(frame(page, "load", "12.5%")).to_be_visible()


def test_a_range_between_steps_is_said_to_be_rounded(visit):
    page = visit(stories.phases(), view="time=0.3005,")
    expect(timeline(page)).to_contain_text("0.300 to 0.400 s rounded to steps of 1 ms")
    assert width(page, "flush") == 0.5


def test_the_timeline_covers_what_the_option_has_kept(visit):
    page = visit(stories.phases(), time_range=(0.28, 0.32), view="time=0.3,")
    expect(page.get_by_text("from 0.28 to 0.32 s")).to_be_visible()
    expect(timeline(page)).to_contain_text("0.3000 to 0.3200 s in steps of 100 µs")
    assert width(page, "flush") == 0.5


def test_the_strip_shows_when_a_match_or_the_chosen_method_ran(visit):
    page = visit(stories.phases(), view="method=flush")
    strip = page.locator("#strip path")
    assert is_filled(strip, 0.1, 0.5, 0.9) == [False, False, True]
    page.get_by_role("searchbox").fill("load")
    assert is_filled(strip, 0.1, 0.5, 0.9) == [True, False, False]


def test_the_lanes_tell_the_program_from_the_runtime(visit, tmp_path):
    page = visit(stories.node(tmp_path))
    expect(page.locator("#lane-names span")).to_have_text(
        ["Program", "Garbage collection", "JIT compilation", "Kernel"]
    )
    assert is_filled(page.locator("#lanes .program"), 0.2, 0.57) == [True, False]
    assert is_filled(page.locator("#lanes .garbage-collection"), 0.57, 0.81) == [True, False]


def test_one_range_is_compared_with_another(visit):
    page = visit(stories.phases(), view="time=0.1,0.2")
    page.get_by_role("button", name="Compare with another range").click()
    drag(page, 0.75, 1)
    expect(timeline(page)).to_contain_text("0.300 to 0.400 s against 0.100 to 0.200 s")
    expect(graph(page)).to_contain_text("The base is scaled by 0.5,")
    assert changed_frames(page)["flush"] == "grew" and "parse" not in changed_frames(page)
    assert methods(page)[0][-1] == "flushnew"
    page.get_by_role("button", name="Stop comparing").click()
    assert not changed_frames(page)


def test_waits_open_on_the_threads_that_worked(visit):
    page = visit(stories.waiting())
    assert width(page, "main") == 1 and width(page, "lock") == 150 / 400
    expect(graph(page).get_by_role("button", name=re.compile(r"^blocked\s+150 ms"))).to_be_visible()
    expect(panel(page)).to_contain_text("200 ms running50 ms preempted")
    for state, share in [("waiting", 0.75), ("blocked", 1)]:
        page.get_by_label("Time", exact=True).select_option(state)
        assert width(page, "lock") == share
    page.get_by_label("Thread").select_option(label="All threads")
    assert width(page, "park") == 1200 / 1350
    page.get_by_label("Time", exact=True).select_option("running")
    assert methods(page)[0] == ["200 ms", "200 ms", "compute"]


def test_a_method_has_its_tiers_and_compilations(visit):
    page = visit(stories.warming_up())
    page.get_by_role("region", name="Findings").get_by_role("button", name="price").click()
    assert [row[1:] for row in listed(page, "Tiers")] == [
        ["20.0%", "Interpreted"],
        ["10.0%", "Baseline code, compiled at 0.20 s"],
        ["70.0%", "Optimized code, compiled 7 times, from 0.30 s to 0.91 s"],
    ]
    expect(page.locator("#moments .compiled")).to_have_count(8)


def test_one_click_leaves_the_warm_up_out(visit):
    page = visit(stories.warming_up(), view="time=,0.2")
    interpreted = paint(frame(page, stories.HOT))
    key = graph(page).get_by_role("listitem").filter(has_text="Interpreted")
    assert interpreted == paint(key.locator("i"))
    page.get_by_role("button", name="Leave out the warm-up").click()
    assert view_of(page) == "time=0.300," and paint(frame(page, stories.HOT)) != interpreted
