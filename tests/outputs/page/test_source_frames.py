"""Source frames, folding, pools of threads, and stacks without an end."""

import pytest
from playwright.sync_api import expect

from tests.outputs.page import stories
from tests.outputs.page.reader import (
    frame,
    graph,
    listed,
    matched,
    methods,
    paint,
    panel,
    table,
    width,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return stories.node(tmp_path_factory.mktemp("node"))


def test_it_opens_on_source_frames_and_the_panel_divides_their_time(visit, node):
    page = visit(node)
    assert [(row[0], row[-1].split("  ")[0]) for row in methods(page)] == [
        ("50.0%", "parse"),
        ("25.0%", "main"),
        ("12.0%", "[JIT compilation]"),
        ("8.0%", "[garbage collection]"),
        ("5.0%", "[runtime and start-up]"),
    ]
    inside = "Where its self time went"
    assert listed(page, inside) == [["30.0%", "Its own code"], ["20.0%", "memcpy"]]
    table(page).get_by_role("button", name="main").click()
    assert listed(page, inside)[1] == ["10.0%", "memcpykernel"]
    page.get_by_role("table", name=inside).get_by_role("button", name="memcpy").click()
    expect(page.get_by_label("All frames")).to_be_checked()
    expect(panel(page)).to_contain_text("Self 28.0%")
    page.keyboard.press("s")
    expect(page.get_by_label("Source")).to_be_checked()


def test_the_option_chooses_the_first_frames(visit, node):
    page = visit(node, frames="all")
    assert width(page, "_start") == 1
    page.get_by_label("Source").check()
    assert width(page, "[JIT compilation]") == 0.12


def test_a_search_for_a_hidden_frame_offers_to_show_it(visit, node):
    page = visit(node, view="search=memcpy")
    matched(page).get_by_role("button", name="Show all frames").click()
    expect(matched(page)).to_have_text("38.0% in 1 method")


def test_a_package_is_folded_into_its_callers(visit):
    page = visit(stories.with_libraries())
    page.get_by_label("Fold").press_sequentially("java.*")
    page.keyboard.press("Enter")
    assert width(page, "[folded code]") == 0.4 and width(page, "shop.Cart.add") == 0.3
    table(page).get_by_role("button", name="Cart.total").click()
    assert listed(page, "Where its self time went") == [
        ["20.0%", "HashMap.get  java.util"],
        ["10.0%", "Its own code"],
    ]
    panel(page).get_by_role("button", name="Fold shop.*").click()
    assert methods(page) == [["100.0%", "100.0%", "[folded code]"]]


def test_a_folder_is_folded_by_whole_names(page):
    fold = page.get_by_label("Fold")
    fold.press_sequentially("ta")
    fold.press("Enter")
    expect(page.get_by_text("matches nothing")).to_be_visible()
    fold.press_sequentially("x.js, src/price.js")
    fold.press("Enter")
    assert methods(page)[0] == ["50.0%", "70.0%", "handle"]


def test_a_pool_is_one_choice(visit):
    page = visit(stories.pool())
    page.get_by_label("Thread").select_option(label="exec-* (3 threads) · 75.0%")
    assert width(page, "serve") == 1 and width(page, "request10") == 1 / 3


def test_an_unfinished_stack_says_so(visit, tmp_path):
    page = visit(stories.unfinished(tmp_path))
    key = graph(page).get_by_role("listitem").filter(has_text="Callers unknown")
    assert width(page, stories.CUT) == 0.3
    assert paint(frame(page, stories.CUT)) == paint(key.locator("i")) != paint(frame(page, "main"))
    frame(page, stories.CUT).hover()
    expect(page.get_by_role("tooltip")).to_contain_text("The callers are not known")
