"""Two ranges of one recording, and a range of two recordings."""

import re

import pytest
from playwright.sync_api import expect

from jitinject.profile.comparing.comparison import compare
from jitinject.profile.study import FrameChoice
from tests.harness.builders.shop import Shop
from tests.outputs.page import stories
from tests.outputs.page.reader import changed_frames, drag, graph, methods, paint, panel, timeline

pytestmark = pytest.mark.slow


def test_a_spike_is_charged_to_the_new_caller_of_a_shared_helper(visit):
    page = visit(stories.spike(), view="time=2.2,")
    page.get_by_role("button", name="Compare with another range").click()
    expect(timeline(page)).to_contain_text("2.20 to 3.30 s against the base, 0.00 to 2.20 s")
    expect(graph(page)).to_contain_text(re.compile(r"the range has 4\.4\d? times as much"))
    changed = changed_frames(page)
    assert changed["export"] == "grew" and not {"browse", "buy"} & changed.keys()
    assert [row[-1] for row in methods(page)[:2]] == ["exportnew", "digest"]


def test_the_sides_are_labelled_dragged_and_swapped(visit):
    page = visit(stories.phases(), view="time=0.3,")
    page.get_by_role("button", name="Compare with another range").click()
    drag(page, 0.25, 0.5)
    expect(timeline(page)).to_contain_text("0.300 to 0.400 s against the base, 0.100 to 0.200 s")
    for label in ("Judged", "Base"):
        expect(timeline(page).get_by_text(label, exact=True)).to_be_visible()
    assert changed_frames(page)["flush"] == "grew"
    page.get_by_role("button", name="Swap").click()
    expect(timeline(page)).to_contain_text("0.100 to 0.200 s against the base, 0.300 to 0.400 s")
    assert "flushgone" in [row[-1] for row in methods(page)[:2]]
    page.get_by_role("button", name="Stop comparing").click()
    assert not changed_frames(page)


def test_a_range_inside_a_long_wait_has_grown(visit):
    page = visit(stories.contended_pool(), view="time=1.5,2&against=0.2,0.7")
    assert changed_frames(page)["shop.Stock.reserve"] == "grew"
    wait = graph(page).get_by_role("button", name=re.compile("waiting for a lock"))
    assert paint(wait) == paint(graph(page).locator("i.grew-3"))
    assert (
        "500 ms" in panel(page).text_content()
        and "sample" not in panel(page).locator("header").text_content()
    )


@pytest.mark.parametrize("time", ["0.25,", "0.19,"])
def test_nothing_is_new_where_the_base_has_ended(visit, time):
    base = Shop().run("main parse", 195).run("exit", 5)
    page = visit(Shop().run("main parse", 400), base=base, view=f"time={time}")
    expect(graph(page)).to_contain_text("The base has ended at 0.2")
    assert not changed_frames(page) and not any(row[-1].endswith("new") for row in methods(page))


def test_a_shared_helper_does_not_fool_two_recordings(visit):
    page = visit(stories.serving(Shop(), 2200, True), base=stories.serving(Shop(), 4400, False))
    found = compare(page.study, FrameChoice.SOURCE, None)
    assert (found.scaled_by, found.factor) == ("unchanged", pytest.approx(0.5))
    assert [(one.name, round(one.points)) for one in found.callers] == [("export", 340)]
    expect(graph(page)).to_contain_text("The base is scaled by 0.5,")
    assert [row[-1] for row in methods(page)[:2]] == ["exportnew", "digest"]
    assert not {"browse", "buy"} & changed_frames(page).keys()
