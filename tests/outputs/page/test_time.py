"""The timeline, waits, and what the JIT did."""

import re

import pytest
from playwright.sync_api import expect

from tests.outputs.page import stories
from tests.outputs.page.reader import (
    drag,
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


def test_a_drag_from_the_edge_chooses_what_it_crosses_and_escape_ends_that(visit):
    page = visit(stories.phases())
    for start, end, chosen in [(0.002, 0.25, "time=0.001,0.100"), (0.999, 0.75, "time=0.300,")]:
        drag(page, start, end)
        assert view_of(page) == chosen
        page.keyboard.press("Escape")
        assert view_of(page) == ""


@pytest.mark.parametrize(
    ("time", "said"),
    [("soon", "is no range"), ("0.2,0.2", "is no range"), ("7,9", "has nothing in")],
)
def test_a_bad_range_in_the_address_is_named(visit, time, said):
    expect(timeline(visit(stories.phases(), view=f"time={time}"))).to_contain_text(said)


def test_the_threads_shares_are_those_of_the_range(visit):
    threads = visit(stories.pool(), view="time=,0.01").get_by_label("Thread").locator("option")
    assert threads.nth(1).text_content().endswith("100.0%")


def test_a_page_of_waits_opens_on_the_problem_and_says_what_it_waits_for(visit):
    page = visit(stories.contended_pool())
    expect(panel(page).get_by_role("heading")).to_have_text("Stock.reserve")
    expect(panel(page)).to_contain_text("2 s waiting for a lock")
    expect(page.get_by_role("region", name="Findings")).to_contain_text("waited 2 s for a lock")
    expect(frame(page, stories.GET_TASK)).to_have_count(0)
    page.get_by_label("Time", exact=True).select_option("all")
    expect(frame(page, stories.GET_TASK, "12 s")).to_be_visible()


def test_compilations_before_the_first_sample_are_counted(visit):
    story = stories.Shop()
    story.addresses([["Builtin:JSEntry"]])
    story.tick(50 * stories.MILLISECOND)
    for number in (1, 2, 3):
        story.load(stories.HOT.replace("JS:", "JS:*"), stories.ARENA + 0x1000 * number)
    story.sample(stories.ARENA + 0x3008)
    assert listed(visit(story), "Tiers")[0][-1].endswith("3 times before the first sample")
