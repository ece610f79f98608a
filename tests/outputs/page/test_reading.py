"""What the page says of one recording, and how it looks."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.builders import shop as stories
from tests.harness.builders.story import ARENA, OTHER, PID, Story
from tests.outputs.page.reader import (
    frame,
    graph,
    listed,
    methods,
    paint,
    panel,
    resize,
    table,
    width,
)

pytestmark = pytest.mark.slow


def test_it_says_what_was_recorded(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("shop --port 80")
    for fact in ("900 samples of cpu-clock:ppp", "5 samples of page-faults", "builder"):
        expect(page.get_by_text(fact, exact=True)).to_be_visible()
    expect(page.get_by_role("region", name="Warnings")).to_be_hidden()


def test_whoever_gets_an_incomplete_page_sees_that(visit):
    story = stories.shop()
    del story.beside[f"jit-{OTHER}.dump"]
    warnings = visit(story).get_by_role("region", name="Warnings")
    said = warnings.get_by_text(re.compile(f"^11% of the samples .* no name: .*jit-{OTHER}.dump"))
    expect(said).to_be_in_viewport()
    said.click()
    expect(warnings).to_contain_text("--dump")
    assert warnings.locator("summary").count() == 1 and "`" not in warnings.text_content()


def test_a_warning_of_few_samples_is_a_note(visit):
    story = stories.shop().run("main", 3000)
    del story.beside[f"jit-{OTHER}.dump"]
    page = visit(story)
    expect(page.get_by_role("region", name="Warnings")).to_be_hidden()
    page.get_by_role("button", name="1 note").click()
    expect(
        page.get_by_role("region", name="Notes").get_by_text("3% of the samples")
    ).to_be_visible()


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


def test_the_inverted_view_begins_with_what_ran(page):
    page.get_by_label("Inverted").check()
    assert width(page, "tax") == 0.5
    frame(page, "tax").click()
    assert width(page, "price") == 0.8 and width(page, "poll") == 0.2


def test_process_thread_and_event_can_be_chosen(page):
    page.get_by_label("Process").select_option(f"shop ({PID})")
    assert width(page, "main") == 7 / 9
    page.get_by_label("Thread").select_option(f"worker ({stories.WORKER})")
    assert methods(page)[:2] == [["50.0%", "100.0%", "walk"], ["50.0%", "50.0%", "tax"]]
    page.get_by_label("Process").select_option("")
    page.get_by_label("Event").select_option("page-faults")
    assert methods(page) == [["100.0%", "100.0%", "grow"], ["0.0%", "100.0%", "main"]]


def test_the_table_sorts(page):
    assert methods(page)[:2] == [["50.0%", "50.0%", "tax"], ["20.0%", "20.0%", "log"]]
    assert ["10.0%", "20.0%", "walk"] in methods(page)
    table(page).get_by_role("button", name="Total").click()
    assert [row[1] for row in methods(page)[:3]] == ["70.0%", "70.0%", "50.0%"]
    table(page).get_by_role("button", name="Total").click()
    assert methods(page)[0] == ["10.0%", "10.0%", "copy"]
    table(page).get_by_role("button", name="Method").click()
    assert [row[-1] for row in methods(page)[:3]] == ["copy", "handle", "log"]


def test_a_chosen_method_shows_its_lines_callers_and_callees(page):
    assert listed(page, "Callers") == [["40.0%", "price"], ["10.0%", "walk"]]
    page.get_by_role("table", name="Callers").get_by_role("button", name="walk").click()
    assert listed(page, "Hot lines") == [
        ["10.0%", "10.0%", "src/walk.js:8"],
        ["0.0%", "20.0%", "src/walk.js:7"],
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
    expect(frame(page, "thin7")).to_contain_text("thin7")
    expect(frame(page, "thin12")).to_have_count(0)
    graph(page).get_by_role("button", name="narrow frames, not to scale").click()
    expect(frame(page, "thin12")).to_contain_text("thin12")
    page.get_by_role("button", name="Zoom out").click()
    expect(frame(page, "wide")).to_be_visible()


def test_kinds_of_code_look_as_the_legend_says(visit, library):
    story = Story()
    story.start()
    story.map(0x5000_0000, 0x1000, **library)
    story.load("outer", ARENA, inlined={0: [("inner", "I.java", 4), ("outer", "O.java", 16)]})
    story.sample(ARENA + 8, callers=[0x99, 0x5000_0008])
    page = visit(story, view="frames=all")
    keys = graph(page).get_by_role("listitem")
    shown = {"JIT": "outer", "Inlined": "inner", "Native": "native", "No name": "[unknown]"}
    looks = {kind: paint(keys.filter(has_text=kind).locator("i")) for kind in shown}
    assert len(set(looks.values())) == 4
    assert all(paint(frame(page, name)) == looks[kind] for kind, name in shown.items())


def test_a_narrow_window_needs_no_sideways_scrolling(visit, tmp_path):
    page = visit(stories.fixed_shop(), base=stories.hostile_shop(tmp_path))
    resize(page, 360, 700)
    expect(frame(page, "All")).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert width(page, "log") == 0.7
    name = page.get_by_role("region", name="Methods").get_by_role("button", name="lookup")
    assert name.bounding_box()["width"] > 130


def test_names_stay_text(visit, tmp_path):
    page = visit(stories.hostile_shop(tmp_path), view="frames=all")
    assert sorted(row[-1] for row in methods(page)) == sorted(stories.HOSTILE)
    page.get_by_label("Thread").select_option(f"{stories.HOSTILE_THREAD} ({stories.WORKER})")
    frame(page, stories.HOSTILE[0], "100.0%").hover()
    expect(page.get_by_role("tooltip")).to_contain_text(
        f"{stories.HOSTILE[0]}JIT codeTotal100.0% · 3 samples"
    )
    expect(page.locator("img, option *")).to_have_count(0)


def test_it_follows_the_systems_theme_unless_told(page):
    def scheme():
        return page.evaluate("getComputedStyle(document.body).colorScheme")

    light = paint(page.locator("body"))
    assert scheme() == "light dark"
    page.get_by_role("button", name="Light / dark").click()
    assert scheme() == "dark" and paint(page.locator("body")) != light


def test_the_first_row_of_an_inverted_graph_is_self(page):
    page.get_by_label("Inverted").check()
    frame(page, "handle", "10.0%").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("Self10.0%")
    expect(page.get_by_role("tooltip")).not_to_contain_text("Total")


def test_a_method_that_is_nearly_always_inlined_is_called_so(visit):
    story = Story()
    story.start()
    story.load("outer", ARENA, inlined={0: [("inner", "I.java", 4), ("outer", "O.java", 16)]})
    story.load("inner", ARENA + 0x1000)
    for address in [ARENA + 0x1008] + [ARENA + 8] * 999:
        story.sample(address)
    page = visit(story)
    expect(panel(page)).to_contain_text("Inlined JIT code 99.9%")
    row = table(page).get_by_role("button", name="inner")
    expect(row.get_by_role("img")).to_have_accessible_name("Inlined JIT code")


def test_the_line_with_the_self_time_comes_first(visit):
    story = stories.Shop().run("main:20", 5)
    for line in range(1, 10):
        story.run(f"main:{line} work:1", 10)
    lines = listed(visit(story, view="method=main"), "Hot lines")
    assert lines[0] == ["5.3%", "5.3%", "src/main.js:20"]


def test_hot_lines_are_summed_across_methods(visit):
    story = Story()
    story.start()
    for number, caller in enumerate(["total", "average", "largest"]):
        address = ARENA + 0x1000 * number
        story.load(caller, address, lines=[(0, 9, "helper.js"), (16, number + 1, "shop.js")])
        for offset in [4] * (3 + number) + [20] * (5 - 2 * number):
            story.sample(address + offset)
    page = visit(story)
    table(page).get_by_label("Hot lines").check()
    assert methods(page)[:2] == [
        ["57.1%", "57.1%", "helper.js:9  largest"],
        ["23.8%", "23.8%", "shop.js:1  total"],
    ]
    table(page).get_by_role("button", name="shop.js:2").click()
    expect(panel(page).get_by_role("heading")).to_have_text("average")


SPELLINGS = [
    "com.sun.tools.javac.comp.Attribution.first",
    "com/sun/tools/javac/comp/Attribution.second",
    "Lcom/sun/tools/javac/comp/Attribution;third(Ljava/lang/Object;)V",
    "Lcom/sun/tools/javac/comp/Attribution;::fourth",
    "java.lang.Object com.sun.tools.javac.comp.Attribution.fifth(java.lang.Object)",
    "com/sun/tools/javac/comp/Attribution::sixth",
    "JS:seventh /srv/shop/node_modules/tax/index.js:10:15",
    "py::Lexer.eighth:/usr/lib/python3/dist-packages/lexer.py",
]


def test_a_narrow_frame_has_its_methods_name_however_that_is_spelled(visit):
    story = stories.Shop().run("wide", 8)
    for name in SPELLINGS:
        story.sample(story.addresses([[name]])[0], period=stories.MILLISECOND)
    labels = visit(story, view="frames=all").locator(".frame").all_text_contents()
    wanted = {"first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"}
    assert wanted <= set(labels)


def test_a_wider_frame_has_the_start_of_its_class_too(visit):
    story = stories.Shop().run("wide", 5).run("org.shop.StandardEngineValve.invoke", 1)
    expect(frame(visit(story), "org.shop.StandardEngineValve.invoke")).to_have_text(
        re.compile("^Standard.*…invoke$")
    )


LEFT_EDGE = """(one, text) => {
    const walker = document.createTreeWalker(one, NodeFilter.SHOW_TEXT);
    while (!walker.nextNode().data.includes(text));
    const range = new Range();
    range.setStart(walker.currentNode, walker.currentNode.data.indexOf(text));
    range.setEnd(walker.currentNode, range.startOffset + text.length);
    return range.getBoundingClientRect().left;
}"""


@pytest.mark.parametrize("word", ["\u05e9\u05dc\u05d5\u05dd", "\u202eabc"])
def test_right_to_left_text_leaves_line_and_column_in_place(visit, word):
    story = stories.Shop()
    story.sample(story.addresses([[f"greet /srv/{word}:31:47"]])[0], period=1)
    page = visit(story)
    for name in (page.locator(".frame").last, table(page).locator(".name")):
        edges = [name.evaluate(LEFT_EDGE, part) for part in ("srv", word[-1], "31", "47")]
        assert edges == sorted(edges)


@pytest.mark.parametrize("window", [(320, 480), (600, 340)], ids=["phone", "zoomed"])
def test_the_help_scrolls_and_closes_in_a_small_window(page, window):
    resize(page, *window)
    page.get_by_role("button", name="Help").click()
    help = page.get_by_role("region", name="Help")
    expect(help).to_be_in_viewport(ratio=0.99)
    help.locator("> :last-child").scroll_into_view_if_needed()
    expect(help.locator("> :last-child")).to_be_in_viewport()
    expect(help.get_by_role("button", name="Close")).to_be_in_viewport()
    help.get_by_role("button", name="Close").click()
    expect(help).to_be_hidden()
