"""The page in Chromium, by what a reader does. An error or a request fails any test."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from jitinject.flamegraph import flamegraph
from tests.builders.story import ARENA, OTHER, PID, Story, write_files
from tests.flamegraph import stories
from tests.judges import need

pytestmark = pytest.mark.slow

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 60_000
"""Milliseconds; only a failing test waits that long."""
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Draws a story, and opens the page far from all that it was made of."""
    need("perf")
    context, faults = browser.new_context(viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(PATIENCE)
    context.on("console", lambda message: faults.append(message.text))
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    address = (tmp_path / "page.html").as_uri()
    context.on(
        "request", lambda one: one.url.startswith((address, "data:")) or faults.append(one.url)
    )

    def visit(story, base=None):
        folder = tmp_path / "work"
        write_files(folder, story.files())
        if base:
            write_files(folder / "base", base.files())
        base = base and str(folder / "base" / "perf.data")
        flamegraph(str(folder / "perf.data"), str(tmp_path / "page.html"), base=base)
        shutil.rmtree(folder)
        page = context.new_page()
        page.goto(address)
        expect(frame(page, "All")).to_be_visible()
        return page

    yield visit
    context.close()
    assert not faults


@pytest.fixture
def page(visit):
    return visit(stories.shop())


def graph(page):
    return page.get_by_role("region", name="Flame graph")


def frame(page, name, share=None):
    label = f"{name}, {share}" if share else re.compile(f"^{re.escape(name)}, ")
    return graph(page).get_by_role("button", name=label, exact=True)


def width(page, name, share=None):
    """As a part of the whole graph's."""
    whole = frame(page, "All").bounding_box()["width"]
    return pytest.approx(frame(page, name, share).bounding_box()["width"] / whole, abs=0.002)


def cells(table):
    return [row.get_by_role("cell").all_text_contents() for row in table.locator("tbody tr").all()]


def methods(page):
    return cells(page.get_by_role("region", name="Methods"))


def listed(page, title):
    return cells(page.get_by_role("table", name=title))


def paint(locator):
    return locator.evaluate("one => getComputedStyle(one).background")


def test_it_says_what_was_recorded(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("shop --port 80")
    for fact in ("900 samples of cpu-clock:ppp", "5 samples of page-faults", "builder"):
        expect(page.get_by_text(fact, exact=True)).to_be_visible()
    expect(page.get_by_role("region", name="Warnings")).to_be_hidden()


def test_whoever_gets_an_incomplete_page_sees_that(visit):
    story = stories.shop()
    del story.beside[f"jit-{OTHER}.dump"]
    warnings = visit(story).get_by_role("region", name="Warnings")
    expect(warnings.get_by_text("may be incomplete")).to_be_in_viewport()
    expect(warnings.get_by_text(f"jit-{OTHER}.dump").first).to_be_visible()
    warnings.get_by_text("has no name").click()
    expect(warnings.get_by_text("jitinject inspect` says why")).to_be_visible()


def test_frames_of_one_method_merge_and_are_as_wide_as_their_weight(page):
    assert (
        width(page, "handle") == 0.7 and width(page, "price") == 0.4 and width(page, "log") == 0.2
    )


def test_the_tooltip_has_share_samples_and_lines(page):
    frame(page, "tax", "40.0%").hover()
    for text in ("40.0% · 400 samples · 400 ms", "src/tax.js:4 · 75.0%", "src/tax.js:5 · 25.0%"):
        expect(page.get_by_role("tooltip")).to_contain_text(text)
    page.mouse.move(0, 0)
    expect(page.get_by_role("tooltip")).to_be_hidden()


def test_zoom_and_the_ways_back(page):
    frame(page, "price").click()
    assert width(page, "tax") == 1
    expect(frame(page, "log")).to_have_count(0)
    page.get_by_role("button", name="Zoom out").click()
    assert width(page, "log") == 2 / 7
    page.go_back()
    expect(frame(page, "log")).to_have_count(0)
    page.get_by_role("button", name="Show all").click()
    assert width(page, "log") == 0.2


def test_the_inverted_view_begins_with_what_ran(page):
    page.get_by_label("Inverted").check()
    assert width(page, "tax") == 0.5
    frame(page, "tax").click()
    assert width(page, "price") == 0.8 and width(page, "poll") == 0.2


def test_search_counts_a_sample_once(page):
    search, matched = page.get_by_role("searchbox"), page.get_by_role("status")
    before = paint(frame(page, "log"))
    search.press_sequentially("WALK")
    expect(matched).to_have_text("20.0% in 1 method")
    assert paint(frame(page, "log")) != before == paint(frame(page, "walk").first)
    assert [row[-1] for row in methods(page)] == ["walk"]
    search.fill("/^(tax|walk)$/")
    expect(matched).to_have_text("60.0% in 2 methods")
    search.fill("/(/")
    expect(matched).to_have_text("No match")
    page.go_back()
    expect(search).to_have_value("")


def test_process_thread_and_event_can_be_chosen(page):
    page.get_by_label("Process").select_option(f"shop ({PID})")
    assert width(page, "main") == 7 / 9
    page.get_by_label("Thread").select_option(f"worker ({stories.WORKER})")
    assert methods(page)[:2] == [["50.0%", "100.0%", "walk"], ["50.0%", "50.0%", "tax"]]
    page.get_by_label("Process").select_option("")
    page.get_by_label("Event").select_option("page-faults")
    assert methods(page) == [["100.0%", "100.0%", "grow"], ["0.0%", "100.0%", "main"]]


def test_the_table_sorts(page):
    table = page.get_by_role("region", name="Methods")
    assert methods(page)[:2] == [["50.0%", "50.0%", "tax"], ["20.0%", "20.0%", "log"]]
    assert ["10.0%", "20.0%", "walk"] in methods(page)
    table.get_by_role("button", name="Total").click()
    assert [row[1] for row in methods(page)[:3]] == ["70.0%", "70.0%", "50.0%"]
    table.get_by_role("button", name="Total").click()
    assert methods(page)[0] == ["10.0%", "10.0%", "copy"]
    table.get_by_role("button", name="Method").click()
    assert [row[-1] for row in methods(page)[:3]] == ["copy", "handle", "log"]


def test_a_chosen_method_shows_its_lines_callers_and_callees(page):
    assert listed(page, "Callers") == [["40.0%", "price"], ["10.0%", "walk"]]
    page.get_by_role("table", name="Callers").get_by_role("button", name="walk").click()
    assert listed(page, "Hot lines") == [
        ["0.0%", "20.0%", "src/walk.js:7"],
        ["10.0%", "10.0%", "src/walk.js:8"],
        ["0.0%", "10.0%", "src/walk.js:9"],
    ]
    assert sorted(listed(page, "Callers")) == [["20.0%", "poll"], ["20.0%", "walk"]]
    assert listed(page, "Callees") == [["20.0%", "walk"], ["10.0%", "tax"]]


def test_narrow_frames_are_in_the_table_and_a_zoom_away(visit):
    story = stories.Shop().run("main:1 wide:1", 1, period=10**6)
    for number in range(40):
        story.run(f"main:1 thin{number}:1", 1, period=1000)
    page = visit(story)
    expect(frame(page, "thin7")).to_have_count(0)
    page.get_by_role("button", name="Show more").click()
    assert len(methods(page)) == 42 and methods(page)[-2][0] == "0.10%"
    graph(page).get_by_role("button", name="40 narrow frames").click()
    assert width(page, "thin7") == 1 / 40
    page.get_by_role("button", name="Zoom out").click()
    expect(frame(page, "wide")).to_be_visible()


def test_a_deep_stack_scrolls(visit):
    page = visit(stories.Shop().run("down:1 " * 100 + "bottom:1", 1))
    frame(page, "All").hover()
    page.mouse.wheel(0, 5000)
    expect(frame(page, "bottom")).to_be_in_viewport()


def test_a_diff_shows_what_grew_shrank_and_went(visit):
    page = visit(stories.fixed_shop(), base=stories.shop())
    rows = {row[-1]: row[:-1] for row in methods(page)}
    assert rows["taxgone"] == ["0.0%", "−50.0%", "0.0%", "−50.0%"]  # noqa: RUF001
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


def test_kinds_of_code_look_as_the_legend_says(visit, library):
    story = Story()
    story.start()
    story.map(0x5000_0000, 0x1000, **library)
    story.load("outer", ARENA, inlined={0: [("inner", "I.java", 4), ("outer", "O.java", 16)]})
    story.sample(ARENA + 8, callers=[0x5000_0008, 0x99])
    page = visit(story)
    keys = graph(page).get_by_role("listitem")
    shown = {"JIT": "outer", "Inlined": "inner", "Native": "native", "No name": "[unknown]"}
    looks = {kind: paint(keys.filter(has_text=kind).locator("i")) for kind in (*shown, "Kernel")}
    assert len(set(looks.values())) == 5
    assert all(paint(frame(page, name)) == looks[kind] for kind, name in shown.items())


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
    expect(page.get_by_role("status")).to_have_text("40.0% in 1 method")


def test_the_address_holds_the_view(page):
    page.get_by_label("Process").select_option(f"shop ({PID})")
    page.get_by_label("Inverted").check()
    frame(page, "tax").click()
    page.get_by_role("searchbox").fill("a")
    page.get_by_role("button", name="Total").click()
    other = page.context.new_page()
    other.goto(page.url)
    expect(frame(other, "All")).to_be_visible()
    assert other.get_by_role("main").aria_snapshot() == page.get_by_role("main").aria_snapshot()
    assert width(other, "price") == 0.8


def test_a_garbled_address_shows_the_whole(page):
    fields = [
        "process",
        "thread",
        "event",
        "compare",
        "view",
        "widths",
        "sort",
        "method",
        "theme",
        "zoom",
        "skip",
    ]
    page.goto(page.url + "#" + "&".join(f"{name}=-9.%zz<" for name in fields))
    page.reload()
    assert width(page, "main") == 0.7


def test_it_follows_the_systems_theme_unless_told(page):
    light = paint(page.locator("body"))
    page.emulate_media(color_scheme="dark")
    assert paint(page.locator("body")) != light
    page.get_by_role("button", name="Light / dark").click()
    assert paint(page.locator("body")) == light


def test_a_narrow_window_needs_no_sideways_scrolling(visit, tmp_path):
    page = visit(stories.fixed_shop(), base=stories.hostile_shop(tmp_path))
    page.set_viewport_size({"width": 360, "height": 700})
    expect(frame(page, "All")).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert width(page, "log") == 0.7
    name = page.get_by_role("region", name="Methods").get_by_role("button", name="lookup")
    assert name.bounding_box()["width"] > 130


def test_names_stay_text(visit, tmp_path):
    page = visit(stories.hostile_shop(tmp_path))
    assert sorted(row[-1] for row in methods(page)) == sorted(stories.HOSTILE)
    page.get_by_label("Thread").select_option(f"{stories.HOSTILE_THREAD} ({stories.WORKER})")
    frame(page, stories.HOSTILE[0], "100.0%").hover()
    expect(page.get_by_role("tooltip")).to_contain_text(
        f"{stories.HOSTILE[0]}JIT codeTotal100.0% · 3 samples"
    )
    expect(page.locator("img, option *")).to_have_count(0)
